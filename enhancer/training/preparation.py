"""From the user's sources to pools of speech, noise and rooms, and their held-out parts."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from catalogs.audio.decode import UnreadableAudio, stream_audio
from catalogs.audio.resample import resample
from catalogs.audio.storage import without_secrets
from catalogs.clip import Clip
from catalogs.hash_sampling import hash_fraction
from configs.errors import SettingsError
from configs.process.limits import usable_cores
from configs.process.threads import in_threads
from configs.sources import ColumnRoles, SourceSettings
from configs.training import RATES, DataSettings
from enhancer.inference.chunking import overlapping_chunks
from enhancer.simulation.pool import Pool, Recording
from enhancer.simulation.rooms import ROOM_RATE, direct_path, has_direct_path, simulate_room
from enhancer.simulation.voices import remove_hiss
from enhancer.spectral.bandwidth import measure_bandwidth
from enhancer.training.loop import Report

PIECE_SECONDS = 30
SHORTEST_SECONDS = 0.25
LONGEST_ROOM_SECONDS = 2
LARGEST_HELD_OUT = 0.2


@dataclass(frozen=True)
class Pools:
    speech: Pool
    noise: Pool
    rooms: Pool


def prepare(folder: Path, data: DataSettings, report: Report) -> Pools:
    """Make the pools that are missing. Without sources, those in `folder` serve as they are."""
    if not data.speech and not (folder / "speech" / "pool.json").exists():
        raise SettingsError("There is no speech to train on. Name some with --speech SOURCE.")
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        return Pools(
            *(
                prepare_pool(folder / kind, kind, data, report)
                for kind in ("speech", "noise", "rooms")
            )
        )


def prepare_pool(folder: Path, kind: str, data: DataSettings, report: Report) -> Pool:
    specs = [
        str(Path(spec).resolve()) if Path(spec).exists() else without_secrets(spec)
        for spec in getattr(data, kind)
    ]
    origin: dict[str, Any] = {
        "sources": specs,
        "remove_hiss": kind == "speech" and data.remove_hiss,
    }
    if (folder / "pool.json").exists():
        pool = Pool.open(folder)
        if specs and origin != pool.origin:
            raise SettingsError(
                f"{folder} was prepared from other {kind}: {pool.origin}. Use a new run folder."
            )
        return pool
    each = [_recordings(kind, s, origin["remove_hiss"], report) for s in getattr(data, kind)]
    if kind == "rooms":
        if not each and not data.simulated_rooms:
            raise SettingsError("There are no rooms. Give --rooms, or raise data.simulated_rooms.")
        each.append(_simulated_rooms(data.simulated_rooms, report))
    return Pool.write(folder, itertools.chain.from_iterable(each), origin)


def _simulated_rooms(count: int, report: Report) -> Iterator[Recording]:
    for number in range(count):
        report(number / count, "Simulating rooms")
        response = simulate_room(np.random.default_rng(number))
        yield Recording(response, ROOM_RATE, ROOM_RATE / 2, f"room{number}", "simulated")


def _recordings(kind: str, spec: str, dehiss: bool, report: Report) -> Iterator[Recording]:
    from catalogs.sources.recognise import open_source

    audio_only = SourceSettings(columns=ColumnRoles(text=""))
    source, spec = open_source(spec, audio_only), without_secrets(spec)
    total, kept, skipped = sum(1 for _ in source.clips()), 0, Counter[str]()

    def pieces() -> Iterator[tuple[Clip, np.ndarray, int]]:
        for number, clip in enumerate(source.clips()):
            report(number / total, f"Reading {spec}")
            try:
                if clip.problem:
                    raise UnreadableAudio(clip.problem)
                rate, blocks = stream_audio(clip.audio)
                for piece in overlapping_chunks(blocks, PIECE_SECONDS * rate, 0):
                    yield clip, piece, rate
            except UnreadableAudio as error:
                skipped[error.reason] += 1

    made = in_threads(
        lambda piece: _recording(kind, spec, dehiss, *piece), pieces(), usable_cores()
    )
    for recording in made:
        if recording:
            kept += 1
            yield recording
        else:
            skipped[
                "without a clear direct path" if kind == "rooms" else "silent or very short"
            ] += 1
    reasons = ", ".join(f"{count} {reason}" for reason, count in skipped.most_common())
    if not kept:
        raise SettingsError(f"{spec} holds no usable {kind}: {reasons or 'no clips'}.")
    if skipped:
        print(f"Left out of {spec}: {reasons}.")


def _recording(
    kind: str, spec: str, dehiss: bool, clip: Clip, waveform: np.ndarray, rate: int
) -> Recording | None:
    if not waveform.any() or (kind != "rooms" and len(waveform) < SHORTEST_SECONDS * rate):
        return None
    if kind == "rooms":
        waveform = waveform[: direct_path(waveform) + LONGEST_ROOM_SECONDS * rate]
        room = clip.id.rpartition("/")[0] or clip.id
        usable = has_direct_path(waveform, rate)
        return Recording(waveform, rate, rate / 2, room, spec) if usable else None
    bandwidth = measure_bandwidth(waveform, rate)
    stored_rate = min(rate, next((r for r in RATES if r >= 2 * bandwidth), RATES[-1]))
    waveform = resample(waveform, rate, stored_rate)
    group = (clip.speaker if kind == "speech" else None) or clip.id
    source = f"{spec} ({clip.columns['corpus']})" if clip.columns.get("corpus") else spec
    waveform = remove_hiss(waveform, stored_rate) if dehiss else waveform
    return Recording(waveform, stored_rate, min(bandwidth, stored_rate / 2), group, source)


def held_out_mask(pool: Pool, data: DataSettings) -> np.ndarray:
    """Whole groups, by a hash of the name. Where that gives none, every twelfth clip."""
    draws = np.array(list(map(hash_fraction, pool.groups)))
    groups, seconds = pool.index["group"], pool.seconds
    # One of only a few speakers is too much to lose by chance.
    affordable = np.bincount(groups, seconds, len(draws)) <= LARGEST_HELD_OUT * seconds.sum()
    mask = ((draws < data.held_out_share) & affordable)[groups] | pool.named(data.held_out)
    return mask if mask.any() and not mask.all() else np.arange(len(pool)) % 12 == 1
