import io
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from catalogs.audio.decode import AUDIO_SUFFIXES, read_audio
from catalogs.audio.encode import UnwritableAudio, fit_full_scale, flac_bytes, write_audio
from catalogs.audio.resample import resample, resample_blocks
from catalogs.audio.samples import join, reblock
from tests.support.corpora import RATE, noise


def test_sixteen_bit_audio_comes_back_exactly():
    waveform = np.r_[noise(), np.float32([-1, 32767 / 32768])]
    assert np.array_equal(read_audio(flac_bytes(waveform, RATE))[0], waveform)


def test_loud_audio_is_scaled_down_by_one_gain(tmp_path):
    waveform = np.r_[noise(10), np.float32([4, -2])]
    write_audio(tmp_path / "a.wav", reblock([waveform], 1000), RATE)
    for stored in (flac_bytes(waveform, RATE), tmp_path / "a.wav"):
        np.testing.assert_allclose(read_audio(stored)[0], waveform / 4, atol=4e-5)
    assert np.array_equal(fit_full_scale(waveform), waveform / 4)


def test_very_quiet_audio_gets_more_bits():
    waveform = noise() / 1000
    data = flac_bytes(waveform, RATE)
    assert soundfile.info(io.BytesIO(data)).subtype == "PCM_24"
    np.testing.assert_allclose(read_audio(data)[0], waveform, atol=1e-7)


@pytest.mark.parametrize("suffix", sorted(AUDIO_SUFFIXES))
def test_whatever_is_read_can_be_written(tmp_path, suffix):
    tone = np.sin(np.arange(48_000, dtype=np.float32) * (2 * np.pi * 440 / 96_000)) * 2
    write_audio(tmp_path / f"a{suffix.upper()}", tone, 96_000, comment="A tag")
    waveform, rate = read_audio(tmp_path / f"a{suffix.upper()}")
    assert len(waveform) / rate == pytest.approx(0.5, abs=0.05)
    assert np.argmax(np.abs(np.fft.rfft(waveform, rate))) == pytest.approx(440, abs=1)
    assert 0.8 < np.percentile(np.abs(waveform), 98) <= 1


@pytest.mark.parametrize("bad", [[], [noise(), np.float32([np.inf])]])
def test_a_refused_write_leaves_the_old_file_and_nothing_else(tmp_path, bad):
    (tmp_path / "a.flac").write_text("old")
    with pytest.raises(UnwritableAudio):
        write_audio(tmp_path / "a.flac", bad, RATE)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_full_disk_leaves_no_half_file(tmp_path):
    script = """
import resource, sys
from catalogs.audio.encode import write_audio
from tests.support.corpora import noise
import catalogs.audio.lossy
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
for suffix in ("wav", "flac", "mp3", "ogg", "m4a"):
    try:
        write_audio(f"{sys.argv[1]}/a.{suffix}", noise(2), 16000)
    except OSError as error:
        print(error.strerror)
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert (done.stdout.splitlines(), done.stderr) == (["File too large"] * 5, "")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("seed", range(12))
def test_resampling_in_blocks_equals_resampling_whole(seed):
    random = np.random.default_rng(seed)
    rate, new_rate = map(int, random.choice([8_000, 11_025, 16_000, 44_100, 48_000, 192_000], 2))
    waveform = noise(1, seed)[: random.choice([1, 400, 9_999, 16_000])]
    whole = resample(waveform, rate, new_rate)
    blocks = reblock([waveform], int(random.integers(50, 5000)))
    np.testing.assert_allclose(join(resample_blocks(blocks, rate, new_rate)), whole, atol=1e-6)
    assert abs(len(whole) - len(waveform) * new_rate / rate) <= 0.5


@pytest.mark.parametrize("rate", [8_000, 16_000, 44_100, 48_000])
def test_an_mp3_of_several_seconds_comes_back_whole_and_on_time(tmp_path, rate):
    chirp = 0.3 * np.sin(np.linspace(10, 100, 4 * rate, dtype=np.float32) ** 2)
    write_audio(tmp_path / "a.mp3", chirp, rate)
    np.testing.assert_allclose(read_audio(tmp_path / "a.mp3")[0], chirp, atol=0.1)
