"""The units of work that a worker is given: clean one shard, or cut one recording."""

import heapq
import math
import time
from collections.abc import Callable, Collection
from dataclasses import replace
from operator import itemgetter

from catalogs.audio.decode import UnreadableAudio
from catalogs.clip import Clip
from catalogs.store import examples, ledger, rewriting, schema
from catalogs.store.folder import OutputFolder, in_parallel
from catalogs.store.lock import check_lease
from catalogs.store.run import PROGRESS
from catalogs.store.shards import Marker, ShardWriter, read_marker
from flows.cleaning import voices
from flows.cleaning.crashes import screened
from flows.cleaning.job import Job, models_for, uses_recogniser
from flows.cleaning.plan import cuts_path, long_note_path
from flows.cleaning.segmentation.segmenter import Segmenter

REPORT_SECONDS = 5.0


def clean_shard(job: Job, shard: str, shards_in_all: int = 1) -> Marker:
    """Clean the clips that the ledger gives this shard, and commit it.

    Rows of clips that have not changed since the shard was last committed are copied. A clip
    that turns out to be a long recording is left out, and noted for the next plan, which alone can
    give its pieces ids that no other clip has.
    """
    from flows.cleaning.clips import ClipCleaner, added_columns

    folder, models = OutputFolder(job.output), models_for(job)
    started = time.monotonic()
    entries = ledger.read_entries(folder, ledger.shard_path(shard))
    planned = [entry.fingerprint for entry in entries]
    old = read_marker(folder, shard)
    surviving = rewriting.surviving_rows(folder, old, set(planned)) if old else {}
    due = {index: entries[index].clip for index, key in enumerate(planned) if key not in surviving}
    # What is there now, not what was planned: a file that is away just now is tried again later.
    fingerprints = dict(enumerate(planned))
    fingerprints |= {index: ledger.clip_fingerprint(due[index], job.recipe) for index in due}
    uncut = {index for index in due if entries[index].recording is None}

    columns = schema.widen([job.columns, added_columns(job.settings)])
    writer = ShardWriter(folder, shard, "", columns)
    examples_per_kind = math.ceil(2 * examples.PER_KIND / shards_in_all)
    cleaner = ClipCleaner(job.settings, models, examples_per_kind, uncut)
    copied = [(index, row) for index, key in enumerate(planned) for row in surviving.get(key, ())]
    origins = {}
    with screened(folder, f"shard-{shard}", list(due.values())) as clips:
        cleaned = cleaner.clean(zip(due, clips, strict=True))
        for index, row in heapq.merge(copied, cleaned, key=itemgetter(0)):
            writer.add(row)
            origins[row.id] = fingerprints[index]
    for index in cleaner.found_long:
        folder.write(long_note_path(job.recipe, due[index]), b"")
        del fingerprints[index]
    writer.marker.fingerprint = ledger.digest_of(fingerprints.values())
    writer.marker.notes["found_long"] = len(cleaner.found_long)

    ranked, embeddings = cleaner.examples.ranked(), cleaner.voices
    if old and copied:
        ids = {row.id for _, row in copied}
        ranked += _of_clips(examples.stored_examples(folder, old), ids)
        embeddings |= {id_: v for id_, v in voices.stored(folder, old).items() if id_ in ids}
    check_lease(folder, job.lease)
    examples.store_examples(writer, ranked)
    voices.store(writer, embeddings)
    rewriting.store_origins(writer, origins)
    writer.marker.notes["seconds"] = time.monotonic() - started
    marker = writer.commit()
    rewriting.remove_replaced(folder, old.files if old else [], marker)
    return marker


def _of_clips(ranked: list[examples.Ranked], ids: Collection[str]) -> list[examples.Ranked]:
    return [entry for entry in ranked if entry[2].id in ids]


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
    lines = (ledger.Entry(piece, fingerprint).to_line() for piece in pieces)
    ledger.write_lines(folder, cuts_path(job.recipe, fingerprint), lines)


def _pieces(recording: Clip, job: Job, on_progress: Callable[[float], None]) -> list[Clip]:
    """One that cannot be read comes back itself, with its problem."""
    settings, models = job.settings, models_for(job)
    segmenter = Segmenter(
        settings.segment,
        lambda: models.guard.recogniser,
        uses_recogniser(settings),
        speaker_encoder=models.speaker_encoder if settings.speakers.cluster else None,
    )
    try:
        return list(segmenter.cut(recording, on_progress))
    except UnreadableAudio as error:
        return [replace(recording, problem=error.reason)]


def seconds_under_way(output: str) -> float:
    """How far the workers are, together, into the recordings that they are cutting."""
    folder = OutputFolder(output)
    return sum(seconds or 0 for seconds in in_parallel(folder.read_json, folder.sizes(PROGRESS)))


def revise_shard(job: Job, marker: Marker) -> Marker:
    """Give a committed shard the output's columns, and names for its unnamed speakers."""
    folder = OutputFolder(job.output)
    names = voices.names(folder, job.recipe, marker)
    revised = voices.without_embeddings(rewriting.revised(folder, marker, job.columns, names))
    check_lease(folder, job.lease)
    revised.commit(folder)
    rewriting.remove_replaced(folder, marker.files, revised)
    return revised
