"""Offering a source's clips to the planner, with long recordings set aside to be cut."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from catalogs.audio.decode import UnreadableAudio, measure_duration
from catalogs.audio.isolated import IsolatedDecoder
from catalogs.audio.storage import file_version, is_url
from catalogs.clip import LONGEST_CLIP, AudioRef, Clip, Seconds
from catalogs.sources.ids import suffixed_id
from catalogs.store import ledger
from catalogs.store.folder import OutputFolder
from catalogs.store.ledger import CACHE, Entry
from catalogs.store.planner import Planner
from configs.process.threads import in_threads
from configs.shaping import SegmentSettings
from flows.cleaning.segmentation.segmenter import needs_cutting

PROBED_AT_ONCE = 256
_LEAST: Seconds = 0.1  # Even a clip that is dropped at once is some work.

# Has a worker call `probe_lengths`.
Probe = Callable[[Sequence[AudioRef]], list[Seconds]]


def cuts_path(recipe: str, fingerprint: str) -> str:
    return f"{CACHE}/{recipe}/cuts/{fingerprint}.jsonl.gz"


def probe_lengths(refs: Sequence[AudioRef], isolated: bool = False) -> list[Seconds]:
    """0 for audio that cannot be read: the shard will find out why.

    `isolated` first tries each file in another process, after one has crashed this worker.
    """
    with contextlib.closing(IsolatedDecoder()) as decoder:
        return [0.0 if isolated and decoder.crashes_on(ref) else _length(ref) for ref in refs]


def _length(ref: AudioRef) -> Seconds:
    try:
        seconds = measure_duration(ref, LONGEST_CLIP)
    except UnreadableAudio:
        return 0.0
    return LONGEST_CLIP if seconds is None else seconds  # The segmenter counts its samples.


def offer_clips(
    planner: Planner,
    clips: Iterable[Clip],
    recipe: str,
    cutting: SegmentSettings,
    probe: Probe,
    workers: int = 1,
) -> list[Entry]:
    """Returns the long recordings, whose pieces are for `offer_pieces` once they are cut."""
    cut, recordings = planner.folder.sizes(f"{CACHE}/{recipe}/cuts"), []

    def is_cut(entry: Entry) -> bool:
        return bool(cut) and cuts_path(recipe, entry.fingerprint) in cut

    def with_lengths(batch: list[Entry]) -> list[tuple[Entry, Seconds | None]]:
        unsure = [entry.clip for entry in batch if _needs_probing(entry.clip) and not is_cut(entry)]
        lengths = probe([clip.audio for clip in unsure]) if unsure else []
        probed = {clip.id: seconds for clip, seconds in zip(unsure, lengths, strict=True)}
        return [(entry, probed.get(entry.clip.id)) for entry in batch]

    unsettled = _unsettled(planner, clips, recipe)
    batches = iter(lambda: list(islice(unsettled, PROBED_AT_ONCE)), [])
    for batch in in_threads(with_lengths, batches, workers, wait=False):  # A queue may take hours.
        for listed, length in batch:
            if length == 0 and planner.outlasts_its_file(listed):
                continue
            entry = replace(listed, seconds=max(_LEAST, _stated(listed.clip), length or 0))
            if is_cut(entry) or needs_cutting(entry.clip, entry.seconds, cutting):
                planner.supersede(entry.clip.id)
                recordings.append(entry)
            else:
                planner.add(entry)
    return recordings


def _unsettled(planner: Planner, clips: Iterable[Clip], recipe: str) -> Iterator[Entry]:
    for clip in clips:
        if planner.is_piece(clip.id):
            clip = replace(clip, id=suffixed_id(clip))
        entry = Entry(clip, ledger.clip_fingerprint(clip, recipe))
        if not planner.is_settled(entry):
            yield replace(entry, audio_version=file_version(clip.audio.path))


def _stated(clip: Clip) -> Seconds:
    return 0.0 if clip.problem else clip.audio.duration or clip.stated_duration or 0.0


def _needs_probing(clip: Clip) -> bool:
    """A manifest may be wrong. It is believed only where checking means a second download."""
    audio = clip.audio
    is_fetched_whole = audio.path.startswith("hf://") or (audio.member and is_url(audio.path))
    return not (clip.problem or audio.duration or (is_fetched_whole and clip.stated_duration))


def uncut(folder: OutputFolder, recordings: Iterable[Entry], recipe: str) -> list[Entry]:
    cut = folder.sizes(f"{CACHE}/{recipe}/cuts")
    paths = ((entry, cuts_path(recipe, entry.fingerprint)) for entry in recordings)
    return [
        e for e, path in paths if path not in cut or ledger.intact_entries(folder, path) is None
    ]


def offer_pieces(planner: Planner, folder: OutputFolder, recording: Entry, recipe: str) -> None:
    whole = recording.clip
    for stored in ledger.read_entries(folder, cuts_path(recipe, recording.fingerprint)):
        # The corpus may have moved since it was cut.
        piece = replace(stored.clip, audio=replace(stored.clip.audio, path=whole.audio.path))
        if piece.id != whole.id and (
            planner.is_taken(piece.id, whole.id) or planner.is_piece(suffixed_id(piece))
        ):
            piece = replace(piece, id=suffixed_id(piece))
        seconds = _LEAST if piece.problem else piece.audio.duration or recording.seconds
        fingerprint = ledger.clip_fingerprint(piece, recipe)
        entry = Entry(
            piece, fingerprint, seconds, whole.id, recording.audio_version, stored.cut_out
        )
        if not planner.is_settled(entry):
            planner.add(entry)
