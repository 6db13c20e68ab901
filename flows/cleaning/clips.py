"""From clips to rows: decode, enhance, guard, finish and filter."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import starmap

import numpy as np

from catalogs.audio.decode import UnreadableAudio, read_audio
from catalogs.audio.encode import flac_bytes
from catalogs.audio.resample import resample
from catalogs.clip import Clip
from catalogs.store import examples, schema
from catalogs.store.schema import Dropped, Kept
from catalogs.store.shards import MAX_SECONDS
from configs.cleaning import CleanSettings
from configs.process.threads import read_ahead
from enhancer.spectral.bandwidth import measure_bandwidth
from flows.cleaning.guard.guard import SCORE_NAMES, Pair, Verdict
from flows.cleaning.job import Models, needs_transcripts
from flows.cleaning.segmentation.segmenter import needs_cutting
from flows.cleaning.steps import filters, finishing, speakers, transcribe

# A batch is long enough for Whisper to fill its windows, and short enough to hold.
BATCH_SECONDS = 240.0
BATCH_SAMPLES = 12_000_000

Row = Kept | Dropped


@dataclass
class _Take:
    """A clip on its way through a batch."""

    origin: int  # Which of the given clips it is.
    clip: Clip
    waveform: np.ndarray
    rate: int
    reading: transcribe.Reading | None = None

    @property
    def seconds(self) -> float:
        return len(self.waveform) / self.rate


def added_columns(settings: CleanSettings) -> schema.ColumnTypes:
    """Every shard has these, even one in which they stay empty."""
    scores = {f"{name}_{when}": "float64" for name in SCORE_NAMES for when in ("before", "after")}
    return scores | ({"text_origin": "string"} if settings.transcribe else {})


class ClipCleaner:
    """Cleans one shard's clips, and gathers their voices and a few examples on the way.

    `uncut` holds the numbers of the clips that the segmenter has not seen.
    """

    def __init__(
        self,
        settings: CleanSettings,
        models: Models,
        examples_per_kind: int,
        uncut: Container[int],
    ) -> None:
        self._settings, self._models, self._uncut = settings, models, uncut
        self.found_long: set[int] = set()
        self.voices: dict[str, np.ndarray] = {}
        self.examples = examples.Shortlist(examples_per_kind)

    def clean(self, clips: Iterable[tuple[int, Clip]]) -> Iterator[tuple[int, Row]]:
        """A row for each numbered clip, in order, but for those that go to `found_long`."""
        batches = self._batches(clips)
        # The next batch is decoded while the GPU works on this one.
        for batch in read_ahead(batches) if self._models.on_gpu else batches:
            yield from self._clean_batch(batch)

    def _batches(self, clips: Iterable[tuple[int, Clip]]) -> Iterator[list[_Take]]:
        batch: list[_Take] = []
        seconds, samples = 0.0, 0
        for take in filter(None, starmap(self._decode, clips)):
            batch.append(take)
            seconds, samples = seconds + take.seconds, samples + len(take.waveform)
            if seconds >= BATCH_SECONDS or samples >= BATCH_SAMPLES:
                yield batch
                batch, seconds, samples = [], 0.0, 0
        if batch:
            yield batch

    def _decode(self, origin: int, clip: Clip) -> _Take | None:
        """The plan went by stated lengths, so a long recording can still turn up here."""
        waveform, rate, problem = np.zeros(0, np.float32), 1, clip.problem
        seconds: float | None = None
        if not problem:
            try:
                waveform, rate = read_audio(clip.audio, MAX_SECONDS)
                seconds = len(waveform) / rate
            except UnreadableAudio as error:
                problem = error.reason
        may_be_long = not problem or problem.startswith("longer than")
        is_long = may_be_long and needs_cutting(clip, seconds, self._settings.segment)
        if is_long and origin in self._uncut:
            self.found_long.add(origin)
            return None
        if problem:
            return _Take(origin, replace(clip, problem=problem), waveform, rate)
        working = finishing.working_rate(rate, self._settings.output)
        return _Take(origin, clip, resample(waveform, rate, working), working)

    def _clean_batch(self, batch: Sequence[_Take]) -> Iterator[tuple[int, Row]]:
        if needs_transcripts(self._settings):
            self._read([take for take in batch if not take.clip.problem])
        sound = [take for take in batch if not take.clip.problem]
        enhanced = self._models.enhancer.enhance_many([(t.waveform, t.rate) for t in sound])
        pairs = [_pair(take, result) for take, result in zip(sound, enhanced, strict=True)]
        judged = zip(pairs, self._models.guard.review(pairs), strict=True)
        for take in batch:
            if take.clip.problem:
                yield take.origin, _dropped(take, take.clip.problem)
            else:
                yield take.origin, self._finish(take, *next(judged))

    def _read(self, takes: Sequence[_Take]) -> None:
        readings = transcribe.read_clips(
            self._models.guard.recogniser,
            [take.clip for take in takes],
            [take.waveform for take in takes],
            [take.rate for take in takes],
            transcribe=self._settings.transcribe,
            compare=self._settings.filters.max_mismatch is not None,
        )
        for take, reading in zip(takes, readings, strict=True):
            take.reading = reading
            take.clip = replace(
                take.clip, text=reading.text, language=reading.language, problem=reading.problem
            )

    def _finish(self, take: _Take, pair: Pair, verdict: Verdict) -> Row:
        settings, clip = self._settings, take.clip
        chosen = pair.enhanced if verdict.outcome == "enhanced" else pair.original
        waveform, rate = finishing.finish(chosen, pair.rate, settings.output)
        if not len(waveform):
            return _dropped(take, "too_short: no sample is left at the output's rate")
        after = (
            verdict.after if waveform is chosen else self._models.guard.scores(pair, waveform, rate)
        )
        duration, bandwidth = len(waveform) / rate, measure_bandwidth(waveform, rate)
        if reason := filters.drop_reason(
            settings.filters,
            duration=duration,
            bandwidth=bandwidth,
            text=clip.text,
            scores=after,
            mismatch=take.reading.mismatch if take.reading else None,
        ):
            return _dropped(take, reason)
        columns = schema.source_columns(clip.columns)
        columns |= {f"{name}_before": score for name, score in verdict.before.items()}
        columns |= {f"{name}_after": score for name, score in after.items()}
        if take.reading and settings.transcribe and clip.text:
            known = columns.get("text_origin") or "source"
            columns["text_origin"] = "machine" if take.reading.machine_made else known
        if settings.speakers.cluster:
            encoder = self._models.speaker_encoder
            self.voices |= speakers.embed_unnamed(encoder, [clip], [waveform], [rate])
        passed_through = settings.model == "none"
        row = Kept(
            id=clip.id,
            audio=flac_bytes(waveform, rate),
            duration=duration,
            sample_rate=rate,
            source=clip.source,
            text=clip.text,
            speaker=clip.speaker,
            language=clip.language,
            split=clip.split,
            bandwidth=bandwidth,
            outcome="original" if passed_through else verdict.outcome,
            reason="no_model" if passed_through else verdict.reason,
            guard=verdict.summary,
            columns=columns,
        )
        if not passed_through:
            self.examples.offer(row, pair.original, pair.enhanced, pair.rate)
        return row


def _pair(take: _Take, enhanced: np.ndarray) -> Pair:
    clip, heard = take.clip, take.reading.heard if take.reading else None
    return Pair(clip.id, take.waveform, enhanced, take.rate, clip.text, clip.language, heard)


def _dropped(take: _Take, reason: str) -> Dropped:
    clip = take.clip
    code, _, detail = reason.partition(": ")
    seconds = take.seconds or clip.audio.duration
    return Dropped(clip.id, clip.source, code, detail or None, clip.language, seconds)
