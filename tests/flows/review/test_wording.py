import pytest

from catalogs.store.examples import guard_spots
from flows.review.wording import differences


@pytest.mark.parametrize(
    ("text", "heard", "missed", "added"),
    [
        ("Don\u2019t go, Ann!", "don't go ann", [], []),
        ("We met at nine.", "we met at at five", ["nine"], ["at", "five"]),
        ("今天天气很好。", "今天天汽很好", ["气"], ["汽"]),
        ("नमस्ते दुनिया", "नमस्ते", ["दुनिया"], []),
    ],
)
def test_only_the_words_that_differ_are_marked(text, heard, missed, added):
    marked = differences(text, heard)
    assert ["".join(part for part, _ in parts) for parts in marked] == [text, heard]
    assert [[part for part, differs in parts if differs] for parts in marked] == [missed, added]


@pytest.mark.parametrize(
    ("remark", "spots"),
    [
        ("speech_missing: 0.50 s near 22.5 s", [(22.25, 22.75)]),
        ("sound_added: near 3.0 s is sound that the original lacks", [(3.0, 3.0)]),
        ("speech=mended spans=1.20-1.75,4.00-4.50", [(1.2, 1.75), (4.0, 4.5)]),
        ("quality_fell: VQScore went from 0.712 to 0.650", []),
    ],
)
def test_the_guards_remarks_give_its_spots(remark, spots):
    assert guard_spots(remark, None) == spots
