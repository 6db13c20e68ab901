import numpy as np
import pytest
import torch

import enhancer
from catalogs.audio.resample import resample
from enhancer.inference.loading import find_weights
from enhancer.metrics.intrusive import si_sdr
from enhancer.networks.causal import time_mamba
from enhancer.networks.forgetting import limit_memory
from enhancer.weights.checkpoint import load_checkpoint
from tests.support.causal import agreement_db, noise, random_causal_network, whole
from tests.support.speech import clean_clips

RATE = 16_000


@pytest.fixture(scope="module")
def clean():
    waveform, rate, _ = clean_clips()[0]
    waveform = resample(waveform, rate, RATE)[: 3 * RATE]
    return waveform * (0.1 / waveform.std())


def test_it_holds_thirty_settings_in_under_five_megabytes():
    path = find_weights("realtime")
    assert len(load_checkpoint(path).architecture.settings) == 30
    assert path.stat().st_size < 5e6


@pytest.mark.parametrize("setting", [(3, 0), (12, 2)])
def test_it_removes_noise_and_streams_what_the_network_computes(clean, setting):
    model, noisy = enhancer.load("realtime", "cpu", *setting), clean + noise(len(clean)) / 2
    enhanced = model.enhance(noisy, RATE)
    assert si_sdr(clean, enhanced, RATE) > si_sdr(clean, noisy, RATE) + 6
    assert agreement_db(whole(model.network, noisy, RATE), enhanced) > 80


def test_it_has_settled_after_ten_seconds(clean):
    loop = np.resize(clean + noise(len(clean)) / 2, 128 * 320)  # as long as the decoder's noise
    loops = enhancer.load("realtime", "cpu").enhance(np.tile(loop, 16), RATE).reshape(16, -1)
    assert agreement_db(loops[4], loops[14]) > 60


def test_limiting_memory_changes_only_the_states_that_are_too_slow():
    network = random_causal_network("compact", blocks=3)
    rates = time_mamba(network.blocks[1]).scan.A_log
    rates.fill_(2)
    rates[5, 2] = -12
    limit_memory(network, torch.from_numpy(noise(3200))[None], 8000)
    assert -5 < rates[5, 2] < 1
    assert (rates != 2).sum() == 1
