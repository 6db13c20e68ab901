import functools

import numpy as np
import pytest
import torch

import enhancer
from configs.errors import SpeechwashError
from enhancer.inference.stream import Stream
from enhancer.inference.stream_frames import suits
from enhancer.kernels.backends import use_backend
from enhancer.networks.carry import Carry
from enhancer.networks.causal import CausalArchitecture
from enhancer.networks.compact_realtime import CompactRealtime, CompactRealtimeArchitecture
from enhancer.weights.checkpoint import save_checkpoint
from tests.support.causal import SIZES, agreement_db, noise, random_causal_network, whole

RATE, HOP = 8000, 160
SETTINGS = CausalArchitecture().settings
network_of = functools.cache(random_causal_network)


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    path = tmp_path_factory.mktemp("causal") / "small.safetensors"
    save_checkpoint(network_of("compact", blocks=4), path)
    return path


def streamed(network, waveform, rate, cuts):
    stream = Stream(network, rate)
    parts = [stream.process(chunk) for chunk in np.split(waveform, cuts)]
    return np.concatenate([*parts, stream.flush()])


def test_there_are_thirty_settings():
    assert len(set(SETTINGS)) == 30
    assert {setting.algorithmic_ms for setting in SETTINGS} == {40, 60, 80}


@pytest.mark.parametrize("setting", SETTINGS, ids=str)
@pytest.mark.parametrize("size", SIZES)
def test_streamed_equals_whole_and_nothing_depends_on_the_future(size, setting):
    network, waveform, change = network_of(size), noise(7 * HOP + 33), 5 * HOP - 1
    expected = whole(network, waveform, RATE, *setting)
    cuts = [0, 1, 170, 330, 490, 650, 1100]
    assert agreement_db(expected, streamed(network.select(*setting), waveform, RATE, cuts)) > 70

    # The last sample of a frame reaches furthest back.
    waveform[change:] = 100 * noise(len(waveform) - change, seed=1)
    first_affected = np.flatnonzero(whole(network, waveform, RATE, *setting) != expected)[0]
    reach_ms = 1000 * (change - first_affected) / RATE
    assert setting.algorithmic_ms - 10 < reach_ms <= setting.algorithmic_ms


@pytest.mark.parametrize("size", SIZES)
def test_every_setting_gives_its_own_output(size):
    network, waveform = network_of(size), torch.from_numpy(noise(3 * HOP))[None]
    exits = list(network.architecture.exits)
    outputs = [y for ahead in range(3) for y in network.forward_exits(waveform, RATE, exits, ahead)]
    assert len({output.numpy().tobytes() for output in outputs}) == 30
    assert torch.equal(outputs[12], network(waveform, RATE, 5, 1))


@pytest.mark.parametrize(("size", "frames"), [("compact", 420), ("paper", 40)])
def test_a_stream_longer_than_any_memory_equals_whole(size, frames):
    network, waveform = network_of(size, blocks=3).select(), noise(frames * HOP)
    waveform[10 * HOP : 15 * HOP] = 0
    cuts = np.arange(0, len(waveform) // 2, 500)
    assert (
        agreement_db(whole(network, waveform, RATE), streamed(network, waveform, RATE, cuts)) > 70
    )


@pytest.mark.parametrize("look_ahead", [0, 1, 2])
def test_the_frame_kernel_matches_the_plain_stream(look_ahead):
    network = CompactRealtime(CompactRealtimeArchitecture(blocks=3)).select(look_ahead=look_ahead)
    torch.manual_seed(0)
    for parameter in network.parameters():  # Also those that start as zeros or ones.
        parameter.data += 0.1 * torch.randn_like(parameter)
    waveform = noise(12 * HOP) * np.geomspace(1, 1e-3, 12 * HOP, dtype=np.float32)
    with use_backend("reference"):
        assert not suits(network)
        expected = streamed(network, waveform, 12_000, [100, 700, 940])
    assert suits(network)
    assert agreement_db(expected, streamed(network, waveform, 12_000, [555])) > 90


@pytest.mark.parametrize("rate", [11_025, 22_050, 48_000, 96_000])
@pytest.mark.parametrize("size", SIZES)
def test_other_rates(size, rate):
    network, waveform = network_of(size, blocks=3).select(), noise(rate // 15)
    enhanced = streamed(network, waveform, rate, [7, 300])
    assert agreement_db(whole(network, waveform, rate), enhanced) > 70


@pytest.mark.parametrize("rate", [8000, 11_025, 22_050, 44_100])
@pytest.mark.parametrize("size", SIZES)
def test_every_length_comes_back_whole_and_aligned(size, rate, monkeypatch):
    network = network_of(size, blocks=3).select(look_ahead=0)
    monkeypatch.setattr(network, "step", lambda spectrum, carry: spectrum)
    hop = network.stft(rate).hop
    for samples in (0, 1, hop - 1, hop, hop + 1, 2 * hop - 1, 2 * hop, 2 * hop + 1, 7 * hop // 2):
        waveform = noise(samples)
        with use_backend("reference"):
            np.testing.assert_allclose(streamed(network, waveform, rate, [5]), waveform, atol=1e-5)


@pytest.mark.parametrize("look_ahead", [0, 1, 2])
def test_the_compact_network_starts_as_the_identity_and_holds_no_sample_back(look_ahead):
    network = CompactRealtime(CompactRealtimeArchitecture(blocks=3)).select(look_ahead=look_ahead)
    tone = (np.sin(np.arange(8 * HOP) / 5) * np.hanning(8 * HOP)).astype(np.float32)
    stream = Stream(network, RATE)
    parts = [stream.process(hop) for hop in tone.reshape(-1, HOP)]
    assert [len(part) for part in parts] == [0] * (1 + look_ahead) + [HOP] * (7 - look_ahead)
    assert agreement_db(tone, np.concatenate([*parts, stream.flush()])) > 50


def test_the_compact_network_ignores_gain_and_keeps_silence():
    network, waveform = network_of("compact", blocks=3), noise(10 * HOP)
    quiet = whole(network, waveform * np.float32(1e-3), RATE)
    assert agreement_db(whole(network, waveform, RATE), quiet * 1e3) > 70
    assert not whole(network, 0 * waveform, RATE).any()


@pytest.mark.parametrize("size", SIZES)
def test_what_a_stream_carries_does_not_grow(size):
    network, carry, held = network_of(size, blocks=3).select(), Carry(), []
    for _ in range(12):
        network.step(torch.randn(1, 1, 161, 2), carry)
        held.append(sum(past.untyped_storage().nbytes() for past in carry.pasts.values()))
    assert held[-1] == held[3] > 0


@pytest.mark.parametrize("size", SIZES)
def test_exit_decoders_start_as_separate_copies_of_the_shared_one(size):
    shared = random_causal_network(size, blocks=4, shared_decoder=True)
    split, waveform = shared.with_exit_decoders(), noise(2 * HOP)
    before = whole(shared, waveform, RATE, 3)
    assert len(list(split.decoder_parameters())) == 2 * len(list(shared.decoder_parameters()))
    for parameter in split.decoder(4).parameters():
        parameter.data.zero_()
    assert agreement_db(before, whole(split, waveform, RATE, 3)) > 90


def test_enhance_is_the_stream_of_the_chosen_setting(checkpoint):
    model, waveform = enhancer.load(checkpoint, "cpu", exit_layer=3, look_ahead=1), noise(900)
    expected = whole(network_of("compact", blocks=4), waveform, RATE, 3, 1)
    assert agreement_db(expected, model.enhance(waveform, RATE)) > 70
    assert model.digest != enhancer.load(checkpoint, "cpu").digest

    first, second = model.stream(RATE), model.stream(RATE)
    parts = [first.process(waveform[:700])]
    second.process(noise(900, seed=1))
    with pytest.raises(SpeechwashError, match="NaN"):
        first.process(np.full(200, np.nan, np.float32))
    parts += [first.process(waveform[700:]), first.flush()]
    assert agreement_db(expected, np.concatenate(parts)) > 70
    with pytest.raises(SpeechwashError, match="flushed"):
        first.process(waveform)


def test_a_missing_setting_is_refused(checkpoint):
    with pytest.raises(SpeechwashError, match="no exit layer 2: it offers 3 to 4"):
        enhancer.load(checkpoint, exit_layer=2)
    with pytest.raises(SpeechwashError, match="no look-ahead 3: it offers 0 to 2"):
        enhancer.load(checkpoint, look_ahead=3)
