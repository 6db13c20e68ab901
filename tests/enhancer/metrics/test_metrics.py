import jiwer
import numpy as np
import pytest
import torch
from scipy import signal, stats

from catalogs.audio.resample import resample
from enhancer.judges.parts import Unscorable
from enhancer.judges.text.normalise import normalise
from enhancer.metrics import intrusive
from enhancer.metrics.dnsmos import dnsmos
from enhancer.metrics.error_rates import Errors, cer, character_errors, word_errors
from enhancer.metrics.intervals import mean_interval, paired_interval

INTRUSIVE = [
    getattr(intrusive, name) for name in ["pesq_wb", "estoi", "si_sdr", "sdr", "lsd", "mcd"]
]


def noise(samples, seed=0):
    return np.random.default_rng(seed).standard_normal(samples).astype(np.float32)


@pytest.fixture
def pair(sentences):
    clean = sentences[0][0]
    return clean, clean + 0.01 * noise(len(clean))


def test_pesq_and_estoi_give_their_libraries_values_at_any_rate(pair):
    import pesq
    import pystoi

    high = [resample(waveform, 16000, 48000) for waveform in pair]
    assert intrusive.pesq_wb(*high, 48000) == pytest.approx(pesq.pesq(16000, *pair), abs=0.03)
    assert intrusive.pesq_wb(pair[0], pair[0], 16000) == pytest.approx(4.644, abs=1e-3)
    expected = pystoi.stoi(*pair, 16000, extended=True)
    assert intrusive.estoi(*high, 48000) == pytest.approx(expected, abs=0.005)


def test_pesq_survives_more_utterances_than_its_c_code_has_room_for(sentences):
    word = np.pad(sentences[0][0][4000:12000], (0, 8000))
    assert intrusive.pesq_wb(np.tile(word, 70), np.tile(word, 70), 16000) > 4.5


def test_sdrs_agree_with_torchmetrics(pair):
    from torchmetrics.functional import audio

    clean = pair[0] + 1e-3 * noise(len(pair[0]), 1)
    filtered = signal.lfilter([0.6, 0.3, -0.2], [1], pair[1]).astype(np.float32)
    tensors = torch.tensor(filtered).double(), torch.tensor(clean).double()
    scale_free = audio.scale_invariant_signal_distortion_ratio(*tensors, zero_mean=True)
    assert intrusive.si_sdr(clean, filtered, 16000) == pytest.approx(float(scale_free), abs=1e-3)
    filter_free = audio.signal_distortion_ratio(*tensors)
    assert intrusive.sdr(clean, filtered, 16000) == pytest.approx(float(filter_free), abs=1e-3)


def test_a_silent_or_perfect_estimate_has_a_finite_ratio(pair):
    assert intrusive.si_sdr(pair[0], 0 * pair[0], 16000) == pytest.approx(-100)
    assert intrusive.si_sdr(pair[0], 2 * pair[0], 16000) == pytest.approx(100, abs=0.1)


def test_lsd_of_a_known_filter_is_its_rms_gain_at_any_level():
    white, taps = noise(64000), [1, 0.5]
    gain = np.abs(signal.freqz(taps, worN=257, include_nyquist=True)[1])
    expected = np.sqrt(np.mean((20 * np.log10(gain * gain.mean() / np.mean(gain**2))) ** 2))
    filtered = signal.lfilter(taps, [1], white).astype(np.float32)
    for levels in ((1, 1), (1e-4, 1e-4), (1, 30)):
        distance = intrusive.lsd(white * levels[0], filtered * levels[1], 16000)
        assert distance == pytest.approx(expected, rel=0.02)


def test_lsd_ignores_what_lies_under_its_floor(sentences):
    clean = np.pad(sentences[0][0], 16000)
    hiss = clean.std() * noise(len(clean))
    assert intrusive.lsd(clean, clean + 1e-4 * hiss, 16000) < 0.3
    assert intrusive.lsd(clean, clean + 1e-2 * hiss, 16000) > 8


def test_mel_cepstra_are_those_of_sptk():
    angles = np.linspace(0, np.pi, 257)
    power = 1e-3 + np.exp(3 * np.sin(5 * angles) - angles) * (1 + np.cos(40 * angles) ** 2)
    # pysptk.mcep(power, order=6, alpha=0.42, itype=4), run to convergence.
    sptk = [0.257916, 0.846998, 0.509325, -0.291316, -0.794888, 0.124976, 0.472606]
    assert intrusive.mel_cepstra(power[None], 6, 0.42)[0] == pytest.approx(sptk, abs=1e-5)


def test_mcd_of_a_filter_with_one_known_coefficient():
    white = noise(32000)
    delay = np.exp(-1j * np.linspace(0, np.pi, 16001))
    response = np.exp(0.3 * (delay - 0.42) / (1 - 0.42 * delay))
    filtered = np.fft.irfft(np.fft.rfft(white) * response).astype(np.float32)
    expected = 10 / np.log(10) * np.sqrt(2) * 0.3
    assert intrusive.mcd(white, filtered, 16000) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("metric", INTRUSIVE)
def test_what_cannot_be_scored_gets_no_number(metric, pair):
    clean, noisy = pair
    for reference, estimate in ((0 * clean, noisy), (clean, noisy[:-1]), (clean, noisy * np.nan)):
        with pytest.raises(Unscorable):
            metric(reference, estimate, 16000)


def test_estoi_refuses_a_clip_that_is_mostly_silence(pair):
    blip = np.pad(pair[0][8000:10000], 16000)
    with pytest.raises(Unscorable, match=r"0\.4 s"):
        intrusive.estoi(blip, blip, 16000)


def test_dnsmos_agrees_with_microsofts_code(pair):
    from speechmos import dnsmos as reference

    waveform = pair[1][:48000]  # Doubled twice, it makes three overlapping windows.
    expected, scores = reference.run(waveform, 16000), dnsmos(waveform, 16000)
    assert (scores.overall, scores.signal, scores.background) == pytest.approx(
        (expected["ovrl_mos"], expected["sig_mos"], expected["bak_mos"]), abs=1e-4
    )


def test_intervals_agree_with_scipy():
    first, second = noise(12) + 1, noise(12, 1)
    paired, expected = paired_interval(first, second), stats.ttest_rel(first, second)
    assert (paired.low, paired.high) == pytest.approx(expected.confidence_interval(), abs=1e-5)
    assert f"{mean_interval([1, 2, 3]):.2f}" == "2.00 ± 2.48"
    assert mean_interval([5]).half_width == np.inf


def test_error_rates_agree_with_jiwer():
    said, heard = "the quick brown fox jumps", "a quick fox jumped up high"
    assert cer(said, heard) == pytest.approx(jiwer.cer(said, heard))
    assert word_errors(said, heard).rate == pytest.approx(jiwer.wer(said, heard))
    assert character_errors("abc", None) + character_errors("d", "d") == Errors(3, 4)
    assert word_errors("今日は晴れ。", "今日 は 雨れ", "ja").rate == pytest.approx(1 / 5)


@pytest.mark.parametrize(
    ("language", "written", "spoken"),
    [
        (
            "en",
            "Mr. O\u2019Neil's 2nd try, in 1984!",
            "MISTER ONEILS SECOND TRY IN NINETEEN EIGHTY-FOUR",
        ),
        (
            "en",
            "12,000 [noise] or 50% of 007",
            "twelve thousand or fifty percent of zero zero seven",
        ),
        ("nl-BE", "Één café, 23 stoelen.", "e\u0301e\u0301n café drieëntwintig stoelen"),
        ("de", "Straße 1.000", "STRASSE eintausend"),
        ("it", "L'anno 21", "l\u2019anno ventuno"),
        ("tr", "ISPARTA \u0130L\u0130", "\u0131sparta ili"),
        ("tw", "\uff14\uff12 mpem", "42 mpem"),
    ],
)
def test_spellings_of_the_same_words_become_one(language, written, spoken):
    assert normalise(written, language) == normalise(spoken, language)


def test_normalising_keeps_what_tells_words_apart():
    assert normalise("किताब कतब।", "hi") == "किताब कतब"
    assert normalise("Però, pero", "it") == "però pero"
    assert len(normalise("9" * 5000, "en").split()) == 5000


def test_an_amharic_number_that_num2words_never_finishes_stays_in_digits():
    assert normalise("4202798", "am") == "4202798"
    assert normalise("100", "am") == "መቶ"
