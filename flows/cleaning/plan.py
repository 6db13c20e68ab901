"""Offering a source's clips to the planner, with long recordings set aside to be cut."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from catalogs.audio.isolated import IsolatedDecoder
from catalogs.audio.storage import is_url
from catalogs.clip import Clip, Seconds
from catalogs.sources.ids import suffixed_id
from catalogs.store import ledger
from catalogs.store.folder import OutputFolder
from catalogs.store.ledger import Entry
from catalogs.store.planner import Planner
from catalogs.store.run import CACHE
from configs.shaping import SegmentSettings
from flows.cleaning.segmentation.segmenter import needs_cutting

TYPICAL: Seconds = 10.0
_LEAST: Seconds = 0.1  # Even a clip that is dropped at once is some work.
_PROBED_FIRST = 500
_ONE_IN = 100
_SURELY_A_CLIP: Seconds = 30.0


def cuts_path(recipe: str, fingerprint: str) -> str:
    return f"{CACHE}/{recipe}/cuts/{fingerprint}.jsonl.gz"


def long_note_path(recipe: str, clip: Clip) -> str:
    """A worker leaves this file for a clip that turned out to be a long recording."""
    return f"{CACHE}/{recipe}/long/{ledger.digest_of([clip.id, clip.source])}"


def offer_clips(
    planner: Planner, clips: Iterable[Clip], recipe: str, cutting: SegmentSettings
) -> list[Entry]:
    """Returns the long recordings, whose pieces are for `offer_pieces` once they are cut."""
    notes, recordings = planner.folder.sizes(f"{CACHE}/{recipe}/long"), []
    with contextlib.closing(IsolatedDecoder()) as decoder:
        lengths = _Lengths(decoder)
        for clip in clips:
            if planner.is_piece(clip.id):
                clip = replace(clip, id=suffixed_id(clip))
            fingerprint = ledger.clip_fingerprint(clip, recipe)
            found_long = bool(notes) and not clip.problem and long_note_path(recipe, clip) in notes
            handed_back = found_long and not planner.was_cut(clip.id)
            if not handed_back and planner.is_settled(Entry(clip, fingerprint)):
                continue
            entry = Entry(clip, fingerprint, max(_LEAST, lengths.estimate(clip)))
            if found_long or needs_cutting(clip, entry.seconds, cutting):
                planner.supersede(clip.id)
                recordings.append(entry)
            else:
                planner.add(entry)
    return recordings


def uncut(folder: OutputFolder, recordings: Iterable[Entry], recipe: str) -> list[Entry]:
    cut = folder.sizes(f"{CACHE}/{recipe}/cuts")
    return [entry for entry in recordings if cuts_path(recipe, entry.fingerprint) not in cut]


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
        entry = Entry(piece, ledger.clip_fingerprint(piece, recipe), seconds, whole.id)
        if not planner.is_settled(entry):
            planner.add(entry)


@dataclass
class _Probed:
    files: int = 0
    size: int = 0
    seconds: Seconds = 0.0


class _Lengths:
    """Opening a million files takes minutes, so most lengths are guessed from the file's size."""

    def __init__(self, decoder: IsolatedDecoder) -> None:
        self._decoder = decoder
        self._by_suffix: dict[str, _Probed] = defaultdict(_Probed)

    def estimate(self, clip: Clip) -> Seconds:
        audio = clip.audio
        if clip.problem:
            return 0.0
        if stated := audio.duration or clip.stated_duration:
            return stated
        if is_url(audio.path):
            return TYPICAL
        try:
            # Inside an archive a clip has no size at hand, and is taken to be like the others.
            size = 1 if audio.member else os.stat(audio.path).st_size  # noqa: PTH116
        except (OSError, ValueError):
            return 0.0  # The worker will find out why.
        probed = self._by_suffix[audio.path[-4:].lower()]
        probed.files += 1
        sampled = probed.files <= _PROBED_FIRST or not (audio.member or probed.files % _ONE_IN)
        if probed.size and not sampled:
            guess = size * probed.seconds / probed.size
            if guess < _SURELY_A_CLIP:
                return guess
        seconds = self._decoder.stated_duration(audio)
        if not seconds:
            return TYPICAL if seconds is None else 0.0
        probed.size, probed.seconds = probed.size + size, probed.seconds + seconds
        return seconds
