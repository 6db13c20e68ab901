from typing import get_args

import numpy as np
import pytest
from scipy.signal import butter, correlate, correlation_lags, sosfilt

from catalogs.audio.encode import write_audio
from catalogs.audio.resample import resample
from configs.training import RATES, DataSettings, Degradation, SimulationSettings
from enhancer.metrics.intrusive import si_sdr
from enhancer.simulation import codecs, degradations, devices, noises
from enhancer.simulation.filtering import refilter, rms
from enhancer.simulation.rooms import (
    ROOM_RATE,
    calibrate,
    direct_path,
    reverberate,
    simulate_room,
    vary,
)
from enhancer.simulation.voices import remove_hiss
from enhancer.spectral.bandwidth import measure_bandwidth
from enhancer.training.preparation import held_out_mask, prepare_pool
from enhancer.training.run import TrainingRun
from tests.support.speech import clean_clips
from tests.support.training import quick_settings, write_sources


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulation")
    return TrainingRun(folder, quick_settings(write_sources(folder / "sources")))


def white(samples, seed=0):
    return np.random.default_rng(seed).standard_normal(samples, np.float32)


def lag(later, earlier):
    return correlation_lags(len(later), len(earlier))[correlate(later, earlier).argmax()]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("polarity", [1, -1])
def test_the_shifted_target_lines_up_with_the_direct_path_to_the_sample(seed, polarity):
    response, dry = polarity * simulate_room(np.random.default_rng(seed)), white(4 * ROOM_RATE)
    reverberant, target = reverberate(dry, response, ROOM_RATE)
    delay = direct_path(response)
    assert delay > 0
    assert lag(reverberant, target) == 0
    np.testing.assert_array_equal(target[delay:], dry[:-delay])


def test_calibration_takes_the_measuring_chain_out_of_a_response():
    click, dry = np.eye(1, 4_000, 200)[0], clean_clips()[0][0]
    measured = sosfilt(butter(2, (250, 5_000), "bandpass", fs=16_000, output="sos"), click)
    raw, calibrated = (
        si_sdr(*reverberate(dry, response, 16_000)[::-1], 16_000)
        for response in (measured.astype("f"), calibrate(measured.astype("f"), 16_000))
    )
    assert raw < 0 and calibrated > raw + 10


@pytest.mark.parametrize("rate", [8_000, 16_000, 44_100])
def test_a_calibrated_room_is_flat_up_to_the_top_of_the_band(rate):
    for seed in range(3):
        room = resample(simulate_room(np.random.default_rng(seed)), ROOM_RATE, rate)
        power = np.abs(np.fft.rfft(calibrate(room, rate), 4 * rate)) ** 2
        middle, treble = (
            power[int(low * len(power)) : int(high * len(power))].mean()
            for low, high in ((0.1, 0.3), (0.6, 0.85))
        )
        assert abs(10 * np.log10(treble / middle)) < 1.5


def test_a_varied_room_keeps_its_direct_path_and_is_never_wetter():
    response = simulate_room(np.random.default_rng(0))
    varied = [vary(np.random.default_rng(seed), response, ROOM_RATE) for seed in range(8)]
    delay = direct_path(response)
    assert all(room[delay] == response[delay] for room in varied)
    assert all((np.abs(room) <= np.abs(response)).all() for room in varied)
    tail = slice(delay + ROOM_RATE // 50, None)
    assert min(rms(room[tail]) for room in varied) < 0.5 * rms(response[tail])


def test_measured_rooms_join_the_simulated_ones_and_a_folder_is_one_room(tmp_path):
    direct, reflected = np.zeros((2, 4_000), np.float32)
    direct[[100, 900]], reflected[[100, 900]] = (0.8, 0.3), (0.6, 0.8)
    for name, response in {"hall/a": direct, "hall/b": direct, "den/a": reflected}.items():
        (path := tmp_path / "measured" / f"{name}.wav").parent.mkdir(parents=True, exist_ok=True)
        write_audio(path, response, 16_000)
    data = DataSettings(rooms=str(tmp_path / "measured"), simulated_rooms=1)
    pool = prepare_pool(tmp_path / "pool", "rooms", data, lambda *_: None)
    assert [pool.groups[group] for group in pool.index["group"]] == ["hall", "hall", "room0"]


@pytest.mark.parametrize("rate", [8_000, 22_050, 48_000])
def test_a_crude_denoiser_lowers_steady_noise_and_keeps_a_burst(rate):
    audio = white(2 * rate) * np.repeat([1, 1, 1, 30], rate // 2).astype("f")
    denoised = devices.denoise_crudely(np.random.default_rng(0), audio, rate)
    assert rms(denoised[:rate]) < 0.6 * rms(audio[:rate])
    assert rms(denoised[-rate // 2 :]) > 0.9 * rms(audio[-rate // 2 :])


def test_gain_control_lifts_a_quiet_passage_against_a_loud_one():
    audio = white(32_000) * np.repeat([1, 0.03], 16_000).astype("f")
    gain = devices.gain_control(np.random.default_rng(0), audio, 16_000)
    assert gain[28_000] > 1.3 * gain[8_000]


def test_early_and_unshifted_targets():
    response, click = np.zeros(2_000, np.float32), np.zeros(4_000, np.float32)
    response[[100, 300, 1_500]], click[0] = (1, 0.5, 0.4), 1

    def arrivals(*options):
        return np.flatnonzero(
            np.abs(reverberate(click, response, 16_000, *options)[1]) > 0.01
        ).tolist()

    assert arrivals("early", 50) == [100, 300]
    assert arrivals("early", 10) == [100]
    assert arrivals("unshifted") == [0]


@pytest.mark.parametrize("rate", RATES)
@pytest.mark.parametrize("kind", get_args(Degradation))
def test_each_degradation_at_each_rate_harms_and_keeps_the_length(run, kind, rate):
    simulator, rng = run.simulator(run.pools.speech), np.random.default_rng(1)
    dry, _ = simulator.draw_speech(rng, simulator.speech_at[rate], rate, rate)
    degraded, target = simulator.degrade(rng, dry, rate, [kind])
    assert (degraded.shape, degraded.dtype) == (target.shape, np.float32)
    assert -25 < si_sdr(target, degraded, rate) < 60


@pytest.mark.parametrize("rate", RATES)
@pytest.mark.parametrize("codec", codecs.CODECS)
def test_codecs_add_no_delay(codec, rate):
    audio = degradations.band_limit(white(rate // 2), rate, 3_000)
    assert abs(lag(codecs.transcode(audio, rate, codec, 0.7), audio)) <= (codec in ("opus", "gsm"))


def test_noise_is_added_at_the_stated_snr():
    speech = white(8_000)
    noise = degradations.add_noise(speech, 7 * white(8_000, 1), 12) - speech
    assert 20 * np.log10(rms(speech) / rms(noise)) == pytest.approx(12, abs=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_packets_are_lost_at_the_stated_rate_in_bounded_bursts(seed):
    lost = degradations.lose_packets(white(320_000), 16_000, 0.25, np.random.default_rng(seed)) == 0
    assert lost.mean() == pytest.approx(0.25, abs=0.01)
    starts, ends = np.flatnonzero(np.diff(np.pad(lost, 1))).reshape(-1, 2).T
    assert (ends - starts).max() <= 10 * 320


@pytest.mark.parametrize("rate", [8_000, 48_000])
def test_rumble_lies_mostly_below_the_voice(rate):
    draws = [noises.rumble(np.random.default_rng(seed), 2 * rate, rate) for seed in range(20)]
    deep = [rms(degradations.band_limit(draw, rate, 60)) / rms(draw) for draw in draws]
    assert np.median(deep) > 0.9


def test_changing_speed_does_not_dull_the_treble():
    assert measure_bandwidth(refilter(white(18_000), 16_000, 16_000), 16_000) == 8_000


def test_an_example_depends_on_its_seed_alone(run):
    def example(seed):
        return run.simulator(run.pools.speech).example(np.random.default_rng(seed), 16_000, 8_000)

    np.testing.assert_array_equal(example(3).degraded, example(3).degraded)
    assert not np.array_equal(example(3).degraded, example(4).degraded)


def test_rates_that_no_target_supports_are_not_used(run):
    narrow = run.pools.speech.where(np.arange(2))
    narrow.index["bandwidth"] = 7_900
    assert set(run.simulator(narrow, SimulationSettings()).rates()) == {8_000, 16_000}


def test_held_out_speakers_noises_and_rooms_are_never_trained_on(run):
    training, held_out = run.simulator(run.training_speech()), run.held_out_simulator()
    for kind in ("speech", "noise", "rooms"):
        seen, unseen = (set(getattr(side, kind).index["group"]) for side in (training, held_out))
        assert seen and unseen and not seen & unseen


def test_a_large_share_of_the_speech_is_never_held_out_by_chance(run):
    mask = held_out_mask(run.pools.speech, DataSettings(held_out_share=0.6))
    assert 0 < mask.mean() <= 0.25


@pytest.mark.parametrize("rumble", [0, 0.05])
def test_hiss_is_taken_out_of_a_target_and_speech_is_not(rumble):
    clean, rate, _ = clean_clips()[0]
    hum = (rumble * np.sin(2 * np.pi * 30 * np.arange(len(clean)) / rate)).astype(np.float32)
    hissy = degradations.add_noise(clean, white(len(clean)), 25) + hum
    cleaned, pause = remove_hiss(hissy, rate), slice(rate // 20, rate // 6)
    assert rms(np.diff(cleaned[pause])) < 0.2 * rms(np.diff(hissy[pause]))
    assert si_sdr(clean, cleaned, rate) > 15
