"""The judge tells lost speech from removed echoes and voices, and says how much and where."""

import itertools
import json

import numpy as np
import pytest
import torch

from configs.guard import GuardSettings
from enhancer.simulation import degradations, rooms
from enhancer.weights.checkpoint import METADATA_KEY, write_tensors
from enhancer.weights.errors import CheckpointError
from flows.cleaning.guard.guard import Pair, limits_of
from flows.cleaning.guard.judge import JudgeNetwork, load_judge
from flows.cleaning.guard.spectra import Spectra, features
from tests.benchmarks.guard import harms
from tests.benchmarks.guard.cases import Case
from tests.benchmarks.guard.truth import NOTICEABLE, Reference
from tests.flows.cleaning.guard.test_guard import RATE, guard, hissy, judge
from tests.support import harmful


def in_a_hall(clip):
    seconds = np.arange(RATE) / RATE
    response = 0.04 * np.random.default_rng(0).standard_normal(RATE) * 10 ** (-3 * seconds / 0.9)
    response[0] = 1
    return rooms.reverberate(np.pad(clip, (0, RATE // 2)), response.astype(np.float32), RATE)


def test_an_echo_may_go_but_not_a_word_in_it(sentences):
    for clip, _ in sentences:
        echoing, dry = in_a_hall(clip)
        assert judge(echoing, dry).reason is None
        assert judge(echoing, harmful.mute(dry, RATE)).reason.startswith("speech_missing")


def test_a_voice_in_the_background_may_go_but_not_the_talker(sentences):
    for (clip, _), (other, _) in itertools.pairwise(sentences[:5]):
        both = degradations.add_noise(clip, np.resize(in_a_hall(other)[0], len(clip)), 12)
        assert judge(both, clip).reason is None
        assert judge(both, both - clip).reason


def test_the_reason_says_how_much_and_when_and_the_limit_is_in_its_unit(sentences):
    clip = sentences[0][0]
    muted, noisy = harmful.mute(clip, RATE), hissy(clip, 15)
    _, seconds, _, _, near, _ = judge(noisy, muted).reason.split()
    assert float(near) == pytest.approx(np.flatnonzero(muted != clip).mean() / RATE, abs=0.2)
    assert 0.2 < float(seconds) < 0.45
    assert judge(noisy, muted, max_missing=float(seconds) - 0.02).checks["speech"] == "failed"
    assert judge(noisy, muted, max_missing=float(seconds) + 0.02).checks["speech"] == "passed"


def test_harm_is_found_late_in_a_long_clip(sentences):
    talk, last = np.concatenate([clip for clip, _ in sentences] * 2), sentences[0][0]
    whole = np.concatenate([talk, last])
    assert judge(hissy(whole, 15), whole).reason is None
    reason = judge(hissy(whole, 15), np.concatenate([talk, harmful.mute(last, RATE)])).reason
    assert float(reason.split()[-2]) > len(talk) / RATE


def test_a_verdict_does_not_change_with_the_neighbours(sentences):
    pairs = [
        Pair(str(number), hissy(clip, 15), harmful.mute(clip, RATE) if number % 2 else clip, RATE)
        for number, (clip, _) in enumerate(sentences[:4])
    ]
    alone = [guard().review([pair])[0] for pair in pairs]
    assert guard().review(pairs[::-1]) == alone[::-1]
    assert [verdict.outcome for verdict in alone] == ["enhanced", "original"] * 2


def test_the_judge_does_not_change_with_the_threads(sentences):
    clip = np.concatenate([clip for clip, _ in sentences[:3]])
    values = features(Spectra.of(hissy(clip), RATE), Spectra.of(clip, RATE), np.ones(1))
    threads, found = torch.get_num_threads(), []
    for count in (3, 1):
        torch.set_num_threads(count)
        found.append([harm.amount for harm in load_judge()(values).harms.values()])
    torch.set_num_threads(threads)
    assert found[0] == pytest.approx(found[1], abs=1e-5)


def test_a_judge_of_another_format_is_refused(tmp_path):
    header = {METADATA_KEY: json.dumps({"format_version": 2})}
    write_tensors(tmp_path / "judge", JudgeNetwork().state_dict(), header)
    with pytest.raises(CheckpointError, match="format 2"):
        load_judge(tmp_path / "judge")


@pytest.mark.parametrize(
    ("harm", "kind"),
    [(harms.muted_word, "missing"), (harms.dulling, "dulling"), (harms.swapped_words, "added")],
)
def test_the_benchmark_finds_harm_only_where_it_was_seeded(sentences, harm, kind):
    original, dry = in_a_hall(sentences[0][0])
    case = Case("room", RATE, True, original, dry, sentences[2][0], None, None, np.ones(1))
    reference, rng = Reference(case), np.random.default_rng(0)
    assert reference.truth(reference.dry).severity == 0
    assert reference.truth(reference.original.levels).severity < 0.1
    before_swap = reference.dry if harm in harms.FOREIGN else None
    takes = [Spectra.of(harm(rng, dry, case, reference.spoken), RATE) for _ in range(9)]
    amounts = [reference.truth(take.levels, before_swap).amounts[kind] for take in takes]
    assert max(amounts) > NOTICEABLE[kind] > limits_of(GuardSettings())[kind]
