import jiwer
import numpy as np
import pytest
from scipy import linalg, stats

from enhancer.metrics.error_rates import character_errors, word_errors
from tts_eval.magpie.synthesis import count_copies, frame_index
from tts_eval.scoring.frechet import Gaussian, frechet_distance
from tts_eval.scoring.uncertainty import difference, error_scores, estimate


def test_frechet_distance_has_its_known_values():
    frames = np.random.default_rng(0).normal(size=(500, 6))
    frames -= frames.mean(axis=0)
    real = Gaussian(frames)
    assert frechet_distance(real, real) == pytest.approx(0, abs=1e-9)
    assert frechet_distance(Gaussian(frames + 2), real) == pytest.approx(6 * 2**2)
    assert frechet_distance(Gaussian(frames * 3), real) == pytest.approx(
        4 * frames.var(0, ddof=1).sum()
    )


@pytest.mark.parametrize("count", [400, 5])
def test_frechet_distance_agrees_with_the_textbook_formula(count):
    rng = np.random.default_rng(1)
    a, b = (rng.normal(size=(n, 12)) @ rng.normal(size=(12, 12)) + 1 for n in (count, 300))
    first, second = np.cov(a.T), np.cov(b.T)
    spread = np.trace(first + second - 2 * linalg.sqrtm(first @ second).real)
    expected = np.sum((a.mean(0) - b.mean(0)) ** 2) + spread
    assert frechet_distance(Gaussian(a), Gaussian(b)) == pytest.approx(expected, rel=1e-5)


def test_error_rates_are_pooled_as_jiwer_pools_them():
    texts = ["de kat zit op de mat", "buongiorno", "a short one", "the last of them all"]
    heard = ["de kat zat op mat", "buon giorno a te", "", "the last of them all"]
    for count, oracle in ((word_errors, jiwer.wer), (character_errors, jiwer.cer)):
        scores = error_scores(list(map(count, texts, heard)))
        assert estimate(scores[None]).mean == pytest.approx(100 * oracle(texts, heard))


def test_one_source_of_variation_gives_the_paired_t_interval():
    a, b = np.random.default_rng(2).normal(size=(2, 10))
    expected = stats.ttest_rel(a, b).confidence_interval()
    for shape in ((1, 10), (10, 1)):
        found = difference(a.reshape(shape), b.reshape(shape))
        assert (found.low, found.high) == pytest.approx(expected)


@pytest.mark.parametrize(("seeds", "sentences"), [(3, 0.1), (0.1, 10), (1, 5)])
def test_intervals_cover_the_truth_whichever_source_dominates(seeds, sentences):
    rng, covered = np.random.default_rng(3), 0
    for _ in range(1000):
        scores = (
            rng.normal(0, seeds, (3, 1)) + rng.normal(0, sentences, 40) + rng.normal(size=(3, 40))
        )
        found = estimate(scores)
        covered += found.low < 0 < found.high
    assert 935 <= covered < 1000


def test_verdicts():
    base = np.random.default_rng(4).normal(30, 20, size=(3, 50))
    noise = np.random.default_rng(5).normal(size=base.shape)
    assert difference(base - 5 + noise, base).verdict(higher_is_better=False) == "better"
    assert difference(base - 5 + noise, base).verdict(higher_is_better=True) == "worse"
    assert difference(base + noise, base).verdict(False) == "no clear difference"
    assert difference(base, base).verdict(False) == "no clear difference"
    once = difference(np.array([[1.0]]), np.array([[9.0]]))
    assert (once.low, once.verdict(False)) == (None, "no clear difference")


def test_a_frame_is_a_copy_only_if_every_codebook_matches():
    index = frame_index([np.array([[1, 2], [3, 4]]), np.array([[5], [6]])])
    assert count_copies(np.array([[1, 1, 5, 3, 2047], [3, 4, 6, 1, 2047]]), index) == 2
    assert count_copies(np.zeros((2, 0), int), index) == 0
