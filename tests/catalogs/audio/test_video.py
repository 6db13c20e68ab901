"""A video's sound is what a player would play, at the times that it would show."""

import av
import numpy as np
import pytest
from av.stream import Disposition

from catalogs.audio.decode import probe, read_audio
from catalogs.audio.encode import write_audio
from catalogs.clip import AudioRef
from tests.support.corpora import noise

RATE = 48_000
KINDS = [("mkv", "aac"), ("mp4", "aac"), ("mov", "pcm_s16le"), ("mkv", "libopus")]
DEFAULT, PLAIN = Disposition.default, Disposition(0)


def tones(*pitches):
    """A second of each."""
    time = np.arange(RATE) / RATE
    return np.concatenate([0.3 * np.sin(2 * np.pi * hz * time) for hz in pitches], dtype=np.float32)


def pitch(waveform):
    return round(np.abs(np.fft.rfft(waveform, RATE)).argmax(), -1)


def film(path, tracks, codec="aac", sound_at=0, picture_at=0, **options):
    """`tracks` are (waveform, disposition)."""
    with av.open(str(path), "w", options=options) as container:
        picture = container.add_stream("mpeg4", rate=2, width=16, height=16)
        streams = [container.add_stream(codec, rate=RATE, layout="mono") for _ in tracks]
        packets = []
        for index in range(2 * picture_at, 2 * (sound_at + len(tracks[0][0]) // RATE)):
            frame = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8), "rgb24")
            frame.pts = index
            packets += picture.encode(frame)
        packets += picture.encode(None)
        for stream, (waveform, disposition) in zip(streams, tracks, strict=True):
            stream.disposition = disposition
            for start in range(0, len(waveform), 4800):
                frame = av.AudioFrame.from_ndarray(
                    waveform[None, start : start + 4800], "flt", "mono"
                )
                frame.sample_rate, frame.pts = RATE, sound_at * RATE + start
                packets += stream.encode(frame)
            packets += stream.encode(None)
        container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return str(path)


@pytest.mark.parametrize(("suffix", "codec"), KINDS)
def test_sound_that_starts_late_keeps_its_place(tmp_path, suffix, codec):
    sound = tones(300, 400, 500, 600, 700)
    path = film(tmp_path / f"a.{suffix}", [(sound, DEFAULT)], codec, sound_at=4)
    whole = read_audio(path)[0]
    assert len(whole) / RATE == pytest.approx(9, abs=0.05)
    assert np.argmax(np.abs(whole) > 0.1) / RATE == pytest.approx(4, abs=0.005)
    assert probe(path).duration in (None, pytest.approx(9, abs=0.05))
    # Backwards too, since the file is kept open between spans.
    for second, hz in [(8, 700), (4, 300), (7, 600), (2, 0), (6, 500), (5, 400), (0, 0)]:
        span = read_audio(AudioRef(path, second + 0.1, 0.8))[0]
        assert (len(span), pitch(span)) == (0.8 * RATE, hz)
        start = round((second + 0.1) * RATE)
        np.testing.assert_allclose(span, whole[start : start + len(span)], atol=0.02)


@pytest.mark.parametrize("flags", ["frag_keyframe", "frag_keyframe+delay_moov", "faststart"])
def test_late_sound_in_a_screen_recorders_mp4_is_not_taken_for_cut_short(tmp_path, flags):
    path = film(tmp_path / "a.mp4", [(tones(300, 400, 500), DEFAULT)], sound_at=4, movflags=flags)
    whole = read_audio(path)[0]
    assert len(whole) / RATE == pytest.approx(7, abs=0.07)
    assert pitch(whole[6 * RATE :]) == 500


@pytest.mark.parametrize(("sound_at", "picture_at"), [(0, 2), (3, 3)])
def test_time_begins_with_the_first_track_to_start(tmp_path, sound_at, picture_at):
    path = film(tmp_path / "a.mkv", [(tones(300, 400, 500), DEFAULT)], "aac", sound_at, picture_at)
    whole = read_audio(path)[0]
    assert len(whole) / RATE == pytest.approx(3, abs=0.05)
    assert pitch(whole[:RATE]) == 300


@pytest.mark.parametrize(
    ("suffix", "flags", "played"),
    [
        ("mkv", [PLAIN, DEFAULT], 1),
        ("mp4", [PLAIN, PLAIN, DEFAULT], 2),
        ("mkv", [DEFAULT, DEFAULT], 0),
        ("mkv", [PLAIN, PLAIN], 0),
        ("mkv", [DEFAULT | Disposition.comment, DEFAULT], 1),
        ("mkv", [Disposition.visual_impaired, PLAIN], 1),
    ],
)
def test_the_default_track_is_read(tmp_path, suffix, flags, played):
    tracks = [(tones(300 + 100 * index), flag) for index, flag in enumerate(flags)]
    assert pitch(read_audio(film(tmp_path / f"a.{suffix}", tracks))[0]) == 300 + 100 * played


@pytest.mark.parametrize("suffix", ["mp3", "m4a", "webm"])
def test_tags_need_not_be_utf_8(tmp_path, suffix):
    write_audio(tmp_path / f"a.{suffix}", noise(0.5), 16_000, comment="Ol\N{DEGREE SIGN}")
    data = (tmp_path / f"a.{suffix}").read_bytes()
    assert b"Ol\xc2\xb0" in data
    legacy = data.replace(b"Ol\xc2\xb0", b"Ol\xe9\xe9")
    assert np.array_equal(read_audio(legacy)[0], read_audio(data)[0])
