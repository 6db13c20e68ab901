import os
import pickle
import struct
import subprocess
import sys
import tracemalloc
from dataclasses import replace
from fractions import Fraction

import av
import numpy as np
import pytest
import soundfile

from catalogs.audio import decode
from catalogs.audio.decode import UnreadableAudio, probe, read_audio, stream_audio
from catalogs.audio.encode import write_audio
from catalogs.audio.samples import join, to_samples
from catalogs.audio.storage import fingerprint
from catalogs.clip import AudioRef
from tests.support.corpora import RATE, encoded, noise
from tests.support.speech import clean_clips


@pytest.fixture(scope="module")
def speech():
    clips = clean_clips()
    rate = clips[0][1]
    waveform = np.concatenate([w for w, r, _ in clips if r == rate] * 3)[: 8 * rate]
    return waveform * np.float32(0.5 / np.abs(waveform).max()), rate


def reason(audio, **options):
    with pytest.raises(UnreadableAudio) as caught:
        read_audio(audio, **options)
    return caught.value.reason


def snr(reference, estimate):
    return 10 * np.log10(np.sum(reference**2) / (np.sum((reference - estimate) ** 2) + 1e-20))


@pytest.mark.parametrize("rate", [8_000, 11_025, 96_000, 192_000])
@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_24", "FLOAT", "ULAW"])
def test_every_rate_and_depth_keeps_its_samples(rate, subtype):
    waveform = noise(0.05, rate=rate)
    result, result_rate = read_audio(encoded(waveform, rate, subtype=subtype))
    assert (result_rate, result.dtype, result.shape) == (rate, np.float32, waveform.shape)
    assert snr(waveform, result) > 28


def test_floats_above_full_scale_are_not_clipped():
    waveform = noise() * 16
    assert np.array_equal(read_audio(encoded(waveform, subtype="FLOAT"))[0], waveform)


@pytest.mark.parametrize("gains", [(1, 1), (1, 0), (0, 1), (1, -1), (1, -0.5), (0, 0, 1, 0, 0, 0)])
def test_speech_keeps_its_level_whatever_the_other_channels_hold(speech, gains):
    waveform, rate = speech
    channels = waveform[:, None] * np.float32(gains)
    assert snr(waveform, read_audio(encoded(channels, rate, subtype="FLOAT"))[0]) > 60


def test_talkers_on_their_own_channels_both_stay(speech):
    waveform, rate = speech
    quiet, silence = waveform / 100, np.zeros_like(waveform)
    channels = np.stack([np.r_[waveform, silence], np.r_[silence, quiet]], axis=1)
    result = read_audio(encoded(channels, rate, subtype="FLOAT"))[0]
    assert snr(quiet, result[len(waveform) :]) > 40
    assert snr(waveform, result[: len(waveform)]) > 40


def test_phase_that_turns_midway_survives_in_a_stream(speech, tmp_path, monkeypatch):
    waveform, rate = speech
    left = np.r_[waveform, waveform]
    soundfile.write(tmp_path / "a.wav", np.stack([left, np.r_[waveform, -waveform]], 1), rate)
    whole = read_audio(tmp_path / "a.wav")[0]
    assert snr(left, whole) > 30
    monkeypatch.setattr(decode, "_HELD_VALUES", 1000)
    assert np.array_equal(join(stream_audio(tmp_path / "a.wav", 0.37)[1]), whole)


def test_a_long_stereo_recording_is_never_held(tmp_path, monkeypatch):
    monkeypatch.setattr(decode, "_HELD_VALUES", 1 << 19)
    soundfile.write(tmp_path / "a.wav", np.tile(noise(1, channels=2), (600, 1)), RATE)
    tracemalloc.start()
    samples = sum(map(len, stream_audio(tmp_path / "a.wav")[1]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert samples == 600 * RATE
    assert peak < samples * 4 / 4


@pytest.mark.parametrize(
    "suffix", ["wav", "flac", "ogg", "opus", "mp3", "m4a", "webm", "mka", "g722"]
)
def test_spans_are_the_samples_of_the_whole(speech, tmp_path, suffix):
    path = str(tmp_path / f"a.{suffix}")
    write_audio(path, *speech)
    whole, rate = read_audio(path)
    assert len(whole) / rate == pytest.approx(8, abs=0.07)
    for offset in (0.0, 0.5004, 3.25, 4.1237, 6.5, 2.1, 1.0):
        start = to_samples(offset, rate)
        span = read_audio(AudioRef(path, offset, 1.0))[0]
        assert snr(whole[start : start + rate], span) > 35, offset
    assert len(read_audio(AudioRef(path, 5.0))[0]) == len(whole) - 5 * rate
    for past in (AudioRef(path, 7.5, 1.0), AudioRef(path, 30.0, 1.0), AudioRef(path, 9.5)):
        assert reason(past) == "span lies past the end of the recording"


def test_a_kept_open_file_that_is_rewritten_is_read_afresh(speech, tmp_path):
    ref = AudioRef(str(tmp_path / "a.mp3"), 4.0, 1.0)
    write_audio(ref.path, *speech)
    assert read_audio(ref)[0].any()
    write_audio(ref.path, speech[0] * 0, speech[1])
    assert not read_audio(ref)[0].any()


def test_a_pause_in_a_recorders_clock_counts_as_silence(tmp_path):
    path, tone = str(tmp_path / "a.mka"), noise(4608 / RATE)
    with av.open(path, "w", "matroska") as container:
        stream = container.add_stream("pcm_s16le", RATE, layout="mono")
        for index in [*range(5), *range(15, 25)]:
            frame = av.AudioFrame.from_ndarray(tone[None] * (index / 25), "flt", "mono")
            frame.sample_rate, frame.time_base, frame.pts = RATE, Fraction(1, RATE), index * 4608
            container.mux(stream.encode(frame))
    whole = read_audio(path)[0]
    assert len(whole) == 25 * 4608
    assert np.array_equal(read_audio(AudioRef(path, 6.0, 0.5))[0], whole[96_000:104_000])


def test_one_channel_can_be_chosen(tmp_path):
    channels = noise(1, channels=3)
    soundfile.write(tmp_path / "a.flac", channels, RATE)
    ref = AudioRef(str(tmp_path / "a.flac"), 0.25, 0.5, channel=2)
    assert np.array_equal(read_audio(ref)[0], channels[4000:12000, 2])
    assert (probe(ref).channels, probe(ref).duration) == (3, 0.5)
    assert reason(replace(ref, channel=3)) == "no such channel"


@pytest.mark.parametrize("size", [0xFFFFFFFF, 0x7FFFF000, 0])
def test_a_wav_that_does_not_state_its_size(size):
    waveform = noise(1)
    data = bytearray(encoded(waveform))
    data[4:8] = data[40:44] = struct.pack("<I", size)
    assert np.array_equal(read_audio(bytes(data))[0], waveform)


def test_a_flac_that_does_not_state_its_length():
    waveform = noise(1)
    data = bytearray(encoded(waveform, format="FLAC"))
    data[22:26] = bytes(4)
    assert np.array_equal(read_audio(bytes(data))[0], waveform)


@pytest.mark.parametrize("factor", [0.1, 3, 1e6])
def test_an_mp3_whose_header_misstates_its_length(speech, tmp_path, factor):
    write_audio(tmp_path / "a.mp3", *speech)
    data = bytearray((tmp_path / "a.mp3").read_bytes())
    at = data.index(b"Xing") + 8
    data[at : at + 4] = struct.pack(">I", int(struct.unpack(">I", data[at : at + 4])[0] * factor))
    waveform, rate = read_audio(bytes(data))
    assert len(waveform) / rate == pytest.approx(8, abs=0.07)
    honest, _ = read_audio(tmp_path / "a.mp3")
    assert np.array_equal(waveform[: len(honest)], honest)


def test_an_mp3_past_a_limit_is_refused_at_once_but_not_for_its_header(tmp_path, monkeypatch):
    monkeypatch.setattr("catalogs.audio.decode.LONGEST_RECORDING", 30)
    for seconds in (20, 40):
        soundfile.write(tmp_path / f"{seconds}.mp3", noise(seconds), 16_000)
    with pytest.raises(UnreadableAudio, match="longer than 30 seconds"):
        stream_audio(tmp_path / "40.mp3")
    honest = (tmp_path / "20.mp3").read_bytes()
    count = honest.index(b"Xing") + 8
    boastful = honest[:count] + (100_000).to_bytes(4) + honest[count + 4 :]
    assert probe(boastful).duration > 30
    assert np.array_equal(read_audio(boastful, 30)[0][: 20 * 16_000], read_audio(honest)[0])


def test_joined_mp3_files_are_read_to_the_end(speech, tmp_path):
    write_audio(tmp_path / "a.mp3", *speech, comment="A tag")
    waveform, rate = read_audio((tmp_path / "a.mp3").read_bytes() * 3 + b"TAG" + bytes(125))
    assert len(waveform) / rate == pytest.approx(24, abs=0.4)


@pytest.mark.parametrize(
    "suffix", ["wav", "flac", "ogg", "opus", "mp3", "m4a", "webm", "aiff", "sph"]
)
def test_a_file_that_was_cut_short_is_refused(speech, tmp_path, suffix):
    write_audio(tmp_path / f"a.{suffix}", *speech)
    data = (tmp_path / f"a.{suffix}").read_bytes()
    for keep in (0.9, 0.51):
        expected = "not audio, or damaged" if suffix == "m4a" else "truncated audio file"
        assert reason(data[: int(len(data) * keep)]) == expected
    assert reason(data[:30])


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3", "m4a", "webm"])
def test_random_damage_gives_samples_or_a_reason(tmp_path, suffix):
    write_audio(tmp_path / f"a.{suffix}", noise(0.5), RATE)
    data = np.frombuffer((tmp_path / f"a.{suffix}").read_bytes(), np.uint8)
    random = np.random.default_rng(0)
    for trial in range(60):
        damaged = data.copy()
        damaged[random.integers(0, (100, len(data))[trial % 2], 6)] = random.integers(0, 256, 6)
        try:
            waveform, _ = read_audio(damaged.tobytes(), longest=60)
        except UnreadableAudio as error:
            assert error.reason
        else:
            assert len(waveform) and np.isfinite(waveform).all()


def test_what_is_no_audio_has_a_reason_without_a_path(tmp_path):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "page.mp3").write_text("<html>Not found</html>")
    (tmp_path / "list.m4a").write_text("ffconcat version 1.0\nfile real.wav\n")
    (tmp_path / "real.wav").write_bytes(encoded(noise()))
    os.mkfifo(tmp_path / "pipe.wav")
    assert reason(tmp_path / "empty.wav") == reason(encoded(noise(0))) == "empty audio"
    assert reason(tmp_path / "page.mp3") == reason(tmp_path / "list.m4a") == "not audio, or damaged"
    for missing in (tmp_path / "no.wav", tmp_path, tmp_path / "pipe.wav", "a\0b", "x" * 5000, ""):
        assert reason(missing) == "missing audio file"
    assert reason(encoded(np.float32([0, np.nan]), subtype="FLOAT")) == "non-finite samples"
    assert reason(encoded(np.float32([0, 1e30]), subtype="FLOAT")).endswith("beyond full scale")


def test_limits():
    assert reason(encoded(noise(), 4_000)) == "sample rate outside 8 to 192 kHz"
    assert reason(encoded(noise(channels=33))) == "more than 32 channels"
    assert reason(encoded(noise(3)), longest=2) == "longer than 2 seconds"
    assert len(read_audio(encoded(noise(channels=32)))[0]) == 1600
    assert len(read_audio(encoded(np.float32([0.5])))[0]) == 1


def test_the_error_crosses_processes():
    error = pickle.loads(pickle.dumps(UnreadableAudio("empty audio", "a.wav")))
    assert (error.reason, str(error)) == ("empty audio", "Cannot read a.wav: empty audio.")


def test_halves_round_up_despite_floating_point():
    assert [to_samples(s, 22_050) for s in (0.01, 0.03, 0.35, 86_399.99)] == [
        221,
        662,
        7718,
        1_905_119_780,
    ]


def test_a_fingerprint_follows_the_audio_and_not_the_folder(tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old/a.wav").write_bytes(encoded(noise()))
    before = fingerprint(AudioRef(str(tmp_path / "old/a.wav")))
    (tmp_path / "old").rename(tmp_path / "new")
    ref = AudioRef(str(tmp_path / "new/a.wav"))
    assert fingerprint(ref) == before != fingerprint(replace(ref, offset=0.01))
    os.utime(ref.path, (0, 0))
    assert fingerprint(ref) != before


def test_wav_needs_none_of_the_heavy_libraries(tmp_path):
    (tmp_path / "a.wav").write_bytes(encoded(noise()))
    script = (
        "import sys; from catalogs.audio import decode, encode, resample;"
        "decode.read_audio(sys.argv[1]);"
        "assert not {'av', 'pyarrow', 'fsspec', 'pydantic', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "a.wav"], check=True)


@pytest.mark.parametrize("layout", ["stereo", "7.1", "hexadecagonal"])
def test_channels_of_a_container(tmp_path, layout):
    path, count = str(tmp_path / "a.mov"), av.AudioLayout(layout).nb_channels
    channels = noise(0.5, channels=count)
    with av.open(path, "w") as container:
        stream = container.add_stream("pcm_s16le", RATE, layout=layout)
        frame = av.AudioFrame.from_ndarray(channels.reshape(1, -1), "flt", layout)
        frame.sample_rate = RATE
        container.mux([*stream.encode(frame), *stream.encode(None)])
    assert np.array_equal(read_audio(AudioRef(path, channel=count - 1))[0], channels[:, -1])


def test_joined_mp3_files_of_two_rates_keep_their_pitch(tmp_path):
    data = b""
    for rate in (44_100, 32_000):
        tone = np.sin(np.arange(2 * rate, dtype=np.float32) * (2 * np.pi * 440 / rate))
        write_audio(tmp_path / "a.mp3", tone, rate)
        data += (tmp_path / "a.mp3").read_bytes()
    waveform, rate = read_audio(data)
    assert len(waveform) / rate == pytest.approx(4, abs=0.2)
    assert np.argmax(np.abs(np.fft.rfft(waveform[-rate:]))) == 440
