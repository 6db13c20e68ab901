import itertools
import random

from rapidfuzz.distance import Levenshtein

from enhancer.judges.text.lattice import either, fill, nearest, usual


def test_the_nearest_wording_is_the_best_of_all():
    rng = random.Random(0)

    def word(longest):
        return "".join(rng.choices("abc", k=rng.randint(0, longest)))

    for _ in range(200):
        slots, target = [[word(4) for _ in range(3)] for _ in range(4)], word(14)
        every = {"".join(words) for words in itertools.product(*slots)}
        found = "".join(nearest([either(*slot) for slot in slots], target, str))
        assert found in every
        best = min(Levenshtein.distance(wording, target) for wording in every)
        assert Levenshtein.distance(found, target) == best


def test_a_template_nests_choices_and_keeps_its_spelling():
    wording = fill("Half (past|) {h}|{h} (thirty|three (oh|zero))", h=either("ten", "10"))
    assert "".join(usual(wording)) == "Half past ten"
    assert "".join(nearest([wording], "10 three zero", str)) == "10 three zero"


def test_work_grows_with_the_text_and_not_with_its_wordings():
    asked = []

    def letters(piece):
        asked.append(piece)
        return piece

    target = "".join(random.Random(0).choices(["one", "first"], k=2000))
    assert "".join(nearest([either("one", "first")] * 2000, target, letters)) == target
    assert len(asked) == 4000
