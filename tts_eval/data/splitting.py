"""Which clips of a language train, which test, and which give the test clips their voice."""

import hashlib
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from catalogs.selection.splitting import ENOUGH_SPEAKERS
from configs.tts import DataSettings
from tts_eval.clips import PairedClip

_TEST_SPLIT = re.compile(r"(test|eval)(?![a-z])", re.IGNORECASE)
_DEV_SPLIT = re.compile(r"(dev|val|valid|validation)(?![a-z])", re.IGNORECASE)

Clips = Sequence[PairedClip]
IsUsable = Callable[[PairedClip], bool]


@dataclass(frozen=True)
class Split:
    train: Clips
    test: Clips  # Each with its `context` set.
    method: str


def is_for_training(clip: PairedClip) -> bool:
    return not _TEST_SPLIT.match(clip.split) and not _DEV_SPLIT.match(clip.split)


def split_language(
    clips: Clips, settings: DataSettings, is_usable: IsUsable, official: bool = True
) -> Split:
    """The result depends on the ids and the seed, and not on the order of `clips`."""
    clips = sorted(clips, key=lambda clip: _hash_key(clip.id, settings))
    pool = [clip for clip in clips if is_for_training(clip) or not official]
    tests = [clip for clip in clips if _TEST_SPLIT.match(clip.split)]
    candidates = official and (tests or [clip for clip in clips if not is_for_training(clip)])
    if candidates:
        method, test = "official", list(_cheap_to_test(candidates, clips, (), settings, is_usable))
    else:
        held = _speakers_to_hold_out(clips, settings)
        method = "speakers" if held else "sentences"
        candidates = [clip for clip in clips if clip.speaker in held] or clips
        pool = [clip for clip in clips if clip.speaker not in held]
        test = list(_cheap_to_test(candidates, clips, pool, settings, is_usable))
        sentences = {clip.sentence for clip in test}
        pool = [clip for clip in pool if clip.sentence not in sentences]
    train = _with_a_context(pool, settings)
    _give_contexts(test, clips, {clip.id for clip in train}, settings, is_usable)
    return Split(train, [clip for clip in test if clip.context], method)


def _hash_key(name: str, settings: DataSettings) -> bytes:
    return hashlib.blake2b(f"{settings.seed}/{name}".encode(), digest_size=8).digest()


def _by_speaker(clips: Iterable[PairedClip]) -> dict[str | None, list[PairedClip]]:
    groups = defaultdict(list)
    for clip in clips:
        groups[clip.speaker].append(clip)
    return groups


def _speakers_to_hold_out(clips: Clips, settings: DataSettings) -> set[str | None]:
    counts = Counter(clip.speaker for clip in clips)
    speakers = [speaker for speaker, count in counts.items() if count > 1]
    held: set[str | None] = set()
    if len(speakers) < ENOUGH_SPEAKERS:
        return held
    size, variety = 0, min(20, max(2, len(speakers) // 10))
    for speaker in sorted(speakers, key=lambda name: _hash_key(str(name), settings)):
        if size >= settings.test_clips and len(held) >= variety:
            break
        if size + counts[speaker] <= settings.max_test_share * len(clips):
            held.add(speaker)
            size += counts[speaker]
    return held


def _cheap_to_test(
    candidates: Clips, clips: Clips, pool: Clips, settings: DataSettings, is_usable: IsUsable
) -> Iterator[PairedClip]:
    """Speakers take turns. A test sentence leaves `pool`, which must not be emptied that way."""
    cost = Counter(clip.sentence for clip in pool)
    budget, wanted = settings.max_test_share * len(pool), settings.test_clips
    variety = {
        speaker: len({c.sentence for c in own}) for speaker, own in _by_speaker(clips).items()
    }
    turns = itertools.zip_longest(*_by_speaker(candidates).values())
    for clip in filter(None, itertools.chain.from_iterable(turns)):
        has_context = variety[clip.speaker] > 1 or settings.own_context
        if has_context and cost[clip.sentence] <= budget and is_usable(clip):
            budget -= cost.pop(clip.sentence, 0)
            yield clip
            if not (wanted := wanted - 1):
                return


def _with_a_context(pool: Clips, settings: DataSettings) -> Clips:
    """Up to the limit, and of speakers who have another clip among them."""
    groups = _by_speaker(pool).values()
    # Two of a speaker at a time, or a sample of a large corpus would hold only lone clips.
    turns = sorted(
        (place // 2 * 2 / len(own), order, place, clip)
        for order, own in enumerate(groups)
        for place, clip in enumerate(own)
        if len(own) > 1 or settings.own_context
    )
    chosen = _by_speaker(clip for *_, clip in turns[: settings.max_train_clips]).values()
    return [clip for own in chosen for clip in own if len(own) > 1 or settings.own_context]


def _give_contexts(
    test: Clips, clips: Clips, trained: set[str], settings: DataSettings, is_usable: IsUsable
) -> None:
    """Another sentence by the same speaker, and one that the model never heard if there is one."""
    groups, used = _by_speaker(clips), Counter[str]()
    for clip in test:
        others = (other for other in groups[clip.speaker] if other.sentence != clip.sentence)
        ranked = sorted(others, key=lambda other: (other.id in trained, used[other.id]))
        context = next(filter(is_usable, ranked), clip if settings.own_context else None)
        if context:
            clip.context = context.id
            used[context.id] += 1
