"""Train, validation and test sets that share no speaker, or else no sentence.

A speaker or a sentence falls in a split by its hash, which no growth of the corpus changes. Where
that would leave a split empty or swamp it, one is moved. A record in the output keeps such moves.
"""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from catalogs.hash_sampling import short_hash
from catalogs.selection.pool import Pool
from catalogs.selection.rules import has_own
from catalogs.store.checksums import verified, with_checksum
from catalogs.store.folder import OutputError, OutputFolder
from catalogs.store.schema import DUPLICATE_OF
from configs.selection import SelectionSettings

FORMAT_VERSION = 1
ENOUGH_SPEAKERS = 8  # To hold some out.
_MAIN_VOICE = 0.2  # A speaker with more of the speech than this is too much to hold out.
_NEAR = 3  # Times more or less speech.
_KEY_DIGITS = 12
_SENTENCE = (
    r"regexp_replace(replace(lower(nfc_normalize(text)), ' ', ''), '[^\pL\pN\pM]+', '', 'g')"
)


@dataclass(frozen=True)
class Splits:
    names: tuple[str, ...]
    numbers: np.ndarray  # For each row of the table, its split's place in `names`.
    method: str  # speaker or sentence.
    path: str  # Of the record.
    new_record: dict[str, Any] | None  # None: the stored one is up to date.

    def remember(self, folder: OutputFolder) -> None:
        if self.new_record:
            folder.write_json(self.path, with_checksum(self.new_record))


def draw_splits(pool: Pool, settings: SelectionSettings) -> Splits:
    shares = np.array(settings.split_shares) / 100
    names = ("train", "validation", "test") if len(shares) == 3 else ("train", "test")
    path = f"splits/{'-'.join(f'{share:g}' for share in settings.split_shares)}.json"
    record = _read_record(pool.table.corpus.folder, path)
    # A selection keeps its method when it comes to have enough speakers, or clips would move.
    selection = short_hash(json.dumps(settings.choices(), sort_keys=True))
    method = settings.split_by or record["methods"].get(selection) or _fitting_method(pool)
    settled = {int(key, 16): names.index(name) for key, name in record["groups"].items()}

    by_speaker = (pool.speakers >= 0) & (method == "speaker")
    keys = np.zeros(len(by_speaker), np.int64)
    if (~by_speaker & pool.meets("outcome != 'dropped'")).any():
        keys[:] = _sentence_keys(pool, only_unnamed=method == "speaker")
    if by_speaker.any():
        keys[by_speaker] = _speaker_keys(pool, settled)[pool.speakers[by_speaker]]
    groups, members = np.unique(keys, return_inverse=True)
    seconds = np.bincount(members, pool.seconds * pool.is_in)
    is_speaker = np.bincount(members, by_speaker & pool.is_in) > 0

    hashed = np.searchsorted(np.cumsum(shares)[:-1], groups / 16**_KEY_DIGITS, side="right")
    is_settled = np.isin(groups, list(settled))
    hashed[is_settled] = [settled[key] for key in groups[is_settled].tolist()]
    # Sentences are too many to record, so after their first use all of them count as settled.
    is_first = method == "sentence" and method not in record["methods"].values()
    numbers = _balanced(hashed, seconds, shares, ~is_settled & (is_speaker | is_first))

    noted = is_speaker | (numbers != hashed)
    pairs = zip(groups[noted].tolist(), numbers[noted].tolist(), strict=True)
    new = record | {
        "methods": record["methods"] | {selection: method},
        "groups": record["groups"] | {f"{key:x}": names[number] for key, number in pairs},
    }
    return Splits(names, numbers[members], method, path, None if new == record else new)


def with_their_originals(pool: Pool, splits: Splits) -> np.ndarray:
    """False for a copy whose speaker or text puts it in another split than its recording."""
    pairs = pool.table.query(
        f"SELECT copy._place, first._place FROM clips copy "
        f"JOIN clips first ON copy.{DUPLICATE_OF} = first.id"
    )
    originals = np.arange(len(splits.numbers))
    originals[pairs[0].to_numpy()] = pairs[1].to_numpy()
    for _ in range(pairs.num_rows.bit_length()):  # A copy of a copy.
        originals = originals[originals]
    return splits.numbers == splits.numbers[originals]


def _fitting_method(pool: Pool) -> str:
    named = pool.size(pool.speakers >= 0)
    is_enough = named.speakers >= ENOUGH_SPEAKERS and 2 * named.clips > pool.size().clips
    return "speaker" if is_enough else "sentence"


def _balanced(
    numbers: np.ndarray, seconds: np.ndarray, shares: np.ndarray, is_free: np.ndarray
) -> np.ndarray:
    """Move as few of the free groups as it takes to have something in each split."""
    numbers, parts = numbers.copy(), seconds / seconds.sum()
    is_present = parts > 0
    numbers[is_free & (parts > np.maximum(2 * shares[numbers], _MAIN_VOICE))] = 0
    for split in np.flatnonzero(shares):
        counts = np.bincount(numbers[is_present], minlength=len(shares))
        spare = np.flatnonzero(is_free & is_present & (counts[numbers] > 1))
        if not counts[split] and len(spare):
            # Of those whose size is near the best, the last by hash: a little growth keeps it so.
            misfit = np.abs(np.log(parts[spare] / shares[split]))
            numbers[spare[misfit <= misfit.min() + np.log(_NEAR)][-1]] = split
    return numbers


def _speaker_keys(pool: Pool, settled: dict[int, int]) -> np.ndarray:
    """By the stored name, so that renaming moves no one. Merged voices go where training was."""
    stored: dict[str, list[int]] = {}
    pairs = pool.table.query("SELECT DISTINCT speaker, _speaker FROM clips WHERE speaker != ''")
    for name, stored_name in zip(pairs[0].to_pylist(), pairs[1].to_pylist(), strict=True):
        digest = hashlib.md5(f"speaker {stored_name}".encode(), usedforsecurity=False).hexdigest()
        stored.setdefault(name, []).append(int(digest[:_KEY_DIGITS], 16))
    keys = (stored[name] for name in pool.speaker_names)
    return np.array([min(own, key=lambda key: (settled.get(key, 3), key)) for own in keys])


def _sentence_keys(pool: Pool, only_unnamed: bool) -> np.ndarray:
    """Case, spaces and punctuation do not count. A clip with no text goes by its recording."""
    recording = (
        f"coalesce({DUPLICATE_OF}, id)" if has_own(pool.table.corpus, DUPLICATE_OF) else "id"
    )
    digest = f"md5(coalesce(nullif({_SENTENCE}, ''), {recording}))"
    key = f"('0x' || left({digest}, {_KEY_DIGITS}))::BIGINT"
    sql = f"CASE WHEN speaker != '' THEN 0 ELSE {key} END" if only_unnamed else key
    return pool.values(sql).to_numpy()


def _read_record(folder: OutputFolder, path: str) -> dict[str, Any]:
    if not folder.exists(path):
        return {"format_version": FORMAT_VERSION, "methods": {}, "groups": {}}
    record = verified(folder.read_json(path))
    if record is None or record.get("format_version") != FORMAT_VERSION:
        raise OutputError(
            f"{path} of {folder} is damaged, or from a later version of speechwash. "
            "Deleting it draws the splits anew, which may move some clips."
        )
    return record
