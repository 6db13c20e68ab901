"""Taking a shard's clips through the steps: new ones through all, stored ones through those due."""

import contextlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from catalogs.audio.decode import UnreadableAudio, read_audio
from catalogs.clip import Clip
from catalogs.store import schema
from catalogs.store.ledger import clip_fingerprint
from catalogs.store.rewriting import StoredClip
from catalogs.store.schema import Dropped, Kept
from catalogs.store.shards import Measured
from configs.process.threads import read_ahead
from flows.cleaning.job import Job, models_for
from flows.cleaning.models import ENHANCER
from flows.cleaning.sequence import our_columns
from flows.cleaning.step import AudioClip, Measurement, Step
from flows.cleaning.steps.decode import read_original
from flows.cleaning.steps.user import UserStep
from flows.cleaning.versions import due_measurements, made_by

# A batch is long enough to keep Whisper's rows busy, and short enough to hold.
BATCH_SECONDS = 240.0
BATCH_SAMPLES = 12_000_000


class ShardSteps:
    """`measured` is what the shard's stored rows have had.

    While it `has_unnamed` speakers, the user's steps wait, so that they see the names.
    """

    def __init__(self, job: Job, measured: Mapping[str, Measured], has_unnamed: bool) -> None:
        self._job, self._models, self._earlier = job, models_for(job), measured
        self._ours, steps = our_columns(), job.steps()
        self._measurements = [step for step in steps if isinstance(step, Measurement)]
        self._waiting = {step.name for step in steps if has_unnamed and isinstance(step, UserStep)}
        self._steps = [step for step in steps if step.name not in self._waiting]
        self._due = due_measurements(steps, measured) - self._waiting
        self._due |= {s.name for s in steps if s.name in measured and measured[s.name]["awaiting"]}
        self._away: list[str] = []
        self._dropped_by: dict[str, str] = {}
        self.audio_fingerprints: dict[str, bytes] = {}  # Those that were taken in this pass.
        declared = {name: kind for step in steps for name, kind in step.columns.items()}
        columns = schema.widen([job.columns, declared])
        self.columns = {n: kind for n, kind in columns.items() if n not in schema.FIXED.names}

    def clean(self, listed: Sequence[Clip]) -> Iterator[tuple[AudioClip, StoredClip]]:
        """Each clip after the last step, and what is stored of it, in order."""
        decode, *others = self._steps
        # What is there now, not what was planned: a file that is away now is tried again later.
        fingerprints = {clip.id: clip_fingerprint(clip, self._job.recipe) for clip in listed}
        maker = json.dumps(made_by(self._steps, self._job.weights))

        def decoded() -> Iterator[AudioClip]:
            for one in listed:
                clip = AudioClip.listed(one, self._columns_of(one, {}))
                self._run(decode, [clip])
                yield clip

        batches = _batches(decoded())
        # The next batch is decoded while the GPU works on this one.
        for batch in read_ahead(batches) if self._models[ENHANCER].on_gpu else batches:
            for step in others:
                self._run(step, batch)
            yield from ((clip, self._store(clip, fingerprints[clip.id], maker)) for clip in batch)

    def update(self, clips: Sequence[tuple[Clip, StoredClip]]) -> Iterator[StoredClip]:
        """The stored clips with the measurements that are due, and without those that have gone."""
        before = {listed.id: stored for listed, stored in clips}
        for batch in _batches(self._reopen(*clip) for clip in clips):
            for step in self._measurements:
                if step.name in self._due:
                    self._run(step, [c for c in batch if len(c.original) or not step.needs_source])
                    continue
                for clip in batch:
                    if not clip.problem and before[clip.id].dropped_by == step.name:
                        clip.problem = _problem_of(before[clip.id].row)
                        self._dropped_by[clip.id] = step.name
            for clip in batch:
                stored = before[clip.id]
                yield self._store(clip, stored.fingerprint, stored.made_by) if clip.flac else stored

    def measured(self) -> dict[str, Measured]:
        """What the shard has had, once all its clips are through."""
        records = {}
        for step in self._measurements:
            stands = step.name in self._earlier and step.name not in self._due
            columns = {*step.columns, *(self._earlier[step.name]["columns"] if stands else ())}
            records[step.name] = Measured(
                version="" if step.name in self._waiting else step.version,
                columns=sorted(columns),
                awaiting=self._away if step.needs_source and step.name in self._due else [],
            )
        return records

    def _run(self, step: Step, batch: Sequence[AudioClip]) -> None:
        if clips := [clip for clip in batch if not clip.problem]:
            step.run(clips, self._models)
        if isinstance(step, UserStep):
            self._dropped_by |= {clip.id: step.name for clip in clips if clip.problem}

    def _store(self, clip: AudioClip, fingerprint: str, maker: str) -> StoredClip:
        if clip.audio_fingerprint:
            self.audio_fingerprints[clip.id] = clip.audio_fingerprint
        if not clip.problem:
            return StoredClip(clip.kept(), fingerprint, maker)
        step = self._dropped_by.get(clip.id)
        return StoredClip(clip.dropped(), fingerprint, maker, step, clip.kept() if step else None)

    def _columns_of(self, listed: Clip, stored: Mapping[str, object]) -> dict[str, object]:
        """The source's come from the ledger, as a later release may have taken one's name."""
        given = schema.source_columns(listed.columns, self._ours)
        given = {name: schema.as_stored(v, self.columns.get(name, "")) for name, v in given.items()}
        return dict.fromkeys(self.columns) | given | dict(stored)

    def _reopen(self, listed: Clip, stored: StoredClip) -> AudioClip:
        row = stored.set_aside or stored.row
        if isinstance(row, Dropped):
            return AudioClip.listed(replace(listed, problem=_problem_of(row)), {})
        clip = AudioClip.listed(listed, {})
        clip.text, clip.speaker, clip.language = row.text, row.speaker, row.language
        clip.outcome, clip.reason, clip.guard = row.outcome, row.reason, row.guard
        clip.flac = row.audio
        clip.waveform, clip.sample_rate = read_audio(row.audio)
        if any(step.needs_source for step in self._measurements if step.name in self._due):
            self._read_source(clip, listed, stored.fingerprint)
        clip.columns = self._columns_of(
            listed, self._standing_columns(row, listed, len(clip.original) > 0)
        )
        return clip

    def _read_source(self, clip: AudioClip, listed: Clip, fingerprint: str) -> None:
        if clip_fingerprint(listed, self._job.recipe) != fingerprint:
            self._away.append(clip.id)
            return
        with contextlib.suppress(UnreadableAudio):
            read_original(clip, self._job.settings.output)

    def _standing_columns(self, row: Kept, listed: Clip, has_source: bool) -> dict[str, object]:
        """Without those of a measurement that has gone or is about to run, or the source's."""
        stale = self._job.columns.keys() - {schema.TEXT_ORIGIN}
        steps = {step.name: step for step in self._measurements}
        for name, earlier in self._earlier.items():
            will_run = name in self._due and (has_source or not steps[name].needs_source)
            if will_run or name not in steps:
                stale |= set(earlier["columns"])
        # A new measurement's column may hold what the source had under that name.
        for step in (steps[name] for name in steps.keys() - self._earlier.keys()):
            will_run = has_source or not step.needs_source
            stale |= {name for name in step.columns if will_run or name in listed.columns}
        columns = row.columns | {"bandwidth": row.bandwidth}
        return {name: v for name, v in columns.items() if v is not None and name not in stale}


def _problem_of(row: Kept | Dropped) -> str:
    assert isinstance(row, Dropped)
    return f"{row.reason}: {row.detail}" if row.detail else row.reason


def _batches(clips: Iterable[AudioClip]) -> Iterator[list[AudioClip]]:
    batch: list[AudioClip] = []
    seconds, samples = 0.0, 0
    for clip in clips:
        batch.append(clip)
        seconds, samples = seconds + clip.duration, samples + len(clip.waveform)
        if seconds >= BATCH_SECONDS or samples >= BATCH_SAMPLES:
            yield batch
            batch, seconds, samples = [], 0.0, 0
    if batch:
        yield batch
