import itertools
import random

import pytest

from configs.shaping import SegmentSettings
from flows.cleaning.segmentation.grouping import LONG_PAUSE, Mark, Span, group


@pytest.mark.parametrize("seed", range(20))
def test_any_speech_is_grouped_once_in_order_and_within_the_longest(seed):
    choose = random.Random(seed)
    settings = SegmentSettings(longest=choose.uniform(5, 30), pause=choose.uniform(0.2, 1.2))
    room, spans, clock = settings.longest - 2 * settings.margin, [], 0.0
    for _ in range(200):
        start = clock + choose.expovariate(2)
        clock = start + min(room - 0.01, 0.1 + choose.expovariate(0.5))
        mark = choose.choice(list(Mark)) if seed % 2 else None
        spans.append(Span(start, clock, mark, problem="bad" if choose.random() < 0.1 else None))
    clips = list(group(spans, settings))
    assert list(itertools.chain(*clips)) == spans and len(clips) < len(spans)
    for clip in clips:
        assert clip[-1].end - clip[0].start <= room
        assert len({span.problem for span in clip}) == 1
        for left, right in itertools.pairwise(clip):
            assert right.start - left.end < LONG_PAUSE and left.mark != Mark.BREAK
