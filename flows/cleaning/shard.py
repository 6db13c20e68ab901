"""The units of work that a worker is given: clean one shard, or cut one recording."""

import contextlib
import heapq
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from catalogs.audio.decode import UnreadableAudio, stream_audio
from catalogs.clip import Clip
from catalogs.store import examples, ledger, rewriting, schema
from catalogs.store.folder import OutputFolder, in_parallel
from catalogs.store.lock import check_lease
from catalogs.store.rewriting import ClipWriter, StoredClip
from catalogs.store.run import PROGRESS
from catalogs.store.shards import Marker, read_marker
from flows.cleaning import duplicates, voices
from flows.cleaning.crashes import screened
from flows.cleaning.job import Job, models_for
from flows.cleaning.models import (
    DIARISER,
    PUNCTUATOR,
    RECOGNISER,
    listens_for_sentences,
    uses_recogniser,
)
from flows.cleaning.plan import cuts_path
from flows.cleaning.running import ShardSteps
from flows.cleaning.segmentation.segmenter import Segmenter

REPORT_SECONDS = 5.0


def clean_shard(job: Job, shard: str, shards_in_all: int = 1) -> Marker:
    """Take the clips that the ledger gives this shard through the steps, and commit it.

    A clip that is stored already, and has not changed, gets only the measurements that it lacks.
    """
    folder, started = OutputFolder(job.output), time.monotonic()
    entries = ledger.read_entries(folder, ledger.shard_path(shard))
    planned = {entry.clip.id: entry.fingerprint for entry in entries}
    old = read_marker(folder, shard)
    stored = _standing_clips(folder, old, entries, job) if old else {}
    new = [entry.clip for entry in entries if entry.clip.id not in stored]
    has_new_voices = bool(new or (old and voices.are_waiting(old)))
    has_unnamed = job.settings.speakers.needs_voices and has_new_voices
    measured = duplicates.standing_measurements(folder, old) if old and stored else {}
    steps = ShardSteps(job, measured, has_unnamed)

    writer = ClipWriter(folder, shard, steps.columns)
    shortlist = examples.Shortlist(shards_in_all)
    embeddings = voices.stored(folder, old) if old else {}
    embeddings = {id_: voice for id_, voice in embeddings.items() if id_ in stored}
    lengths = {id_: clip.source_seconds for id_, clip in stored.items()}
    cut_out = {entry.clip.id: entry.cut_out if entry.recording else 0.0 for entry in entries}

    def cleaned(clips: Sequence[Clip]) -> Iterator[StoredClip]:
        for clip, result in steps.clean(clips):
            if clip.voice is not None:
                embeddings[clip.id] = voices.Voiceprint(clip.voice, clip.speaker)
            lengths[clip.id] = len(clip.original) / clip.original_rate or result.row.duration or 0.0
            if isinstance(result.row, schema.Kept) and job.settings.model != "none":
                takes = clip.waveform, clip.original, clip.enhanced
                shortlist.offer(result.row, *takes, clip.original_rate)
            yield result

    places = {id_: place for place, id_ in enumerate(planned)}
    kept: dict[str, str | None] = {}
    with screened(folder, f"shard-{shard}", new) as clips:
        updated = steps.update(
            [(e.clip, stored[e.clip.id]) for e in entries if e.clip.id in stored]
        )
        for result in heapq.merge(updated, cleaned(clips), key=lambda one: places[one.row.id]):
            with_length = replace(result, source_seconds=lengths[result.row.id])
            writer.add_clip(with_length, cut_out[result.row.id])
            if isinstance(result.row, schema.Kept):
                kept[result.row.id] = result.row.columns.get(schema.DUPLICATE_OF)

    ranked = shortlist.ranked()
    if old and stored:
        earlier = examples.stored_examples(folder, old)
        ranked += [entry for entry in earlier if entry[2].id in kept and entry[2].id in stored]
    check_lease(folder, job.lease)
    examples.store_examples(writer, ranked)
    voices.store(writer, embeddings)
    prints = {i: p for i, p in duplicates.stored(folder, old).items() if i in stored} if old else {}
    duplicates.store(writer, prints | steps.audio_fingerprints, planned, kept)
    writer.marker.measured = steps.measured()
    spent = old.notes.get("seconds", 0.0) if old and stored else 0.0
    writer.marker.notes["seconds"] = spent + time.monotonic() - started
    marker = writer.commit()
    rewriting.remove_replaced(folder, old.files if old else [], marker)
    return marker


def _standing_clips(
    folder: OutputFolder, old: Marker, entries: Sequence[ledger.Entry], job: Job
) -> dict[str, StoredClip]:
    """The stored clips that are up to date, and those that cannot be made again just now."""
    planned = {entry.clip.id: entry.fingerprint for entry in entries}
    found = rewriting.stored_clips(folder, old, planned, job.first_model)
    has_lost_voices = voices.are_waiting(old) and not voices.stored(folder, old)
    standing = {}
    for entry in entries:
        if (clip := found.get(entry.clip.id)) is None:
            continue
        if has_lost_voices and job.settings.speakers.embeds(entry.clip.speaker):
            clip = replace(clip, fingerprint=rewriting.UNKNOWN)
        if clip.fingerprint == entry.fingerprint:
            standing[entry.clip.id] = clip
        elif not ledger.is_as_planned(entry, job.recipe):
            is_outdated = clip.fingerprint != rewriting.UNKNOWN
            maker = rewriting.UNKNOWN_MAKER if is_outdated else clip.made_by
            standing[entry.clip.id] = replace(clip, made_by=maker)
    return standing


def cut_recording(job: Job, recording: Clip, fingerprint: str) -> None:
    """Note the recording's pieces in the work folder, where the plan picks them up."""
    folder, reported = OutputFolder(job.output), time.monotonic()

    def report(seconds: float) -> None:
        nonlocal reported
        if time.monotonic() - reported > REPORT_SECONDS:
            reported = time.monotonic()
            folder.write_json(f"{PROGRESS}/{fingerprint}", seconds)

    try:
        with screened(folder, f"cut-{fingerprint}", [recording]) as (clip,):
            pieces = [clip] if clip.problem else _pieces(clip, job, report)
    finally:
        folder.remove(f"{PROGRESS}/{fingerprint}")
    if ledger.clip_fingerprint(recording, job.recipe) != fingerprint:
        raise OSError(f"{recording.source} changed or went away while it was being read.")
    entries = [ledger.Entry(piece, fingerprint, cut_out=0.0) for piece in pieces]
    entries[:1] = [replace(first, cut_out=_cut_out(recording, pieces)) for first in entries[:1]]
    lines = (entry.to_line() for entry in entries)
    ledger.write_lines(folder, cuts_path(job.recipe, fingerprint), lines)


def _cut_out(recording: Clip, pieces: Sequence[Clip]) -> float:
    """The seconds of the recording that lie in none of its pieces."""
    if pieces[0].audio == recording.audio:
        return 0.0
    last = pieces[-1].audio
    seconds = (
        recording.audio.duration or last.offset + (last.duration or 0) - recording.audio.offset
    )
    if not recording.audio.duration:
        # A header may lie, so what follows the last piece is decoded.
        with contextlib.suppress(UnreadableAudio):
            rate, blocks = stream_audio(replace(last, duration=None))
            seconds = last.offset + sum(map(len, blocks)) / rate - recording.audio.offset
    return max(0.0, seconds - sum(piece.audio.duration or 0 for piece in pieces))


def _pieces(recording: Clip, job: Job, on_progress: Callable[[float], None]) -> list[Clip]:
    """One that cannot be read comes back itself, with its problem."""
    settings, models = job.settings, models_for(job)
    segmenter = Segmenter(
        settings.segment,
        lambda: models[RECOGNISER],
        uses_recogniser(settings),
        diariser=(lambda: models[DIARISER]) if settings.speakers.needs_voices else None,
        punctuator=(lambda: models[PUNCTUATOR]) if listens_for_sentences(settings) else None,
    )
    try:
        return list(segmenter.cut(recording, on_progress))
    except UnreadableAudio as error:
        return [replace(recording, problem=error.reason)]


def seconds_under_way(output: str) -> float:
    """How far the workers are, together, into the recordings that they are cutting."""
    folder = OutputFolder(output)
    return sum(seconds or 0 for seconds in in_parallel(folder.read_json, folder.sizes(PROGRESS)))


def revise_shard(job: Job, marker: Marker, copies: duplicates.Copies) -> Marker:
    """Give a committed shard the output's columns, its speakers' names and `duplicate_of`."""
    folder = OutputFolder(job.output)
    names, checks = voices.labels(job, marker)
    revised = rewriting.revised(folder, marker, job.columns, names, copies, checks)
    revised = voices.without_embeddings(revised)
    revised.notes |= duplicates.note(copies)
    check_lease(folder, job.lease)
    revised.commit(folder)
    rewriting.remove_replaced(folder, marker.files, revised)
    return revised
