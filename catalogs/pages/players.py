"""Players that set takes of a clip above each other, each on its spectrogram."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import soundfile
from markupsafe import Markup

from catalogs.audio.encode import wav_bytes
from catalogs.audio.resample import resample
from catalogs.clip import Seconds
from catalogs.pages.plots import Axis
from catalogs.pages.shell import data_uri, render_part
from catalogs.pages.spectrogram import height_of, spectrogram_png

MAX_SECONDS = 12.0
PEAK = 0.7
MP3_RATES = (16000, 22050, 24000, 32000, 44100, 48000)
# A constant bit rate bounds the page: this gives 128 kbit/s from 32 kHz up, and 56 below.
MP3_COMPRESSION = 0.67
TICKS_HZ = (1000, 4000, 12000)
WIDTH, WIDTH_IN_FULL = 560, 1200  # Of a spectrogram, in pixels.
ORIGINAL, ENHANCED = 0, 1  # Their colours.

Span = tuple[Seconds, Seconds]


@dataclass(frozen=True)
class Take:
    label: str
    waveform: np.ndarray
    rate: int
    note: str = ""  # A few words beside the label, such as a score.
    start: Seconds = 0.0  # Where it lies on the player's time axis.
    series: int | None = None  # The number of its colour, if not that of its place.
    is_stored: bool = False  # Whether it is the one in the dataset.

    @property
    def end(self) -> Seconds:
        return self.start + len(self.waveform) / self.rate

    def between(self, start: Seconds, end: Seconds) -> "Take":
        first, last = (max(0, round((time - self.start) * self.rate)) for time in (start, end))
        return replace(self, waveform=self.waveform[first:last], start=max(start, self.start))

    def as_loud_as(self, other: "Take") -> "Take":
        """By their loudest moments, which noise and pauses hardly move."""
        own, wanted = self.between(other.start, other.end), other.between(self.start, self.end)
        if not (own.waveform.any() and wanted.waveform.any()):
            return self
        levels = [np.quantile(np.abs(take.waveform), 0.99) + 1e-9 for take in (own, wanted)]
        return replace(self, waveform=self.waveform * np.float32(levels[1] / levels[0]))


def window_start(seconds: Seconds, speech_start: Seconds, spots: Sequence[Span]) -> Seconds:
    """Where a player begins that cannot hold all of a clip: so that it holds the first spot."""
    wanted = sum(spots[0]) / 2 - MAX_SECONDS / 2 if spots else speech_start - 0.5
    return max(0.0, min(wanted, seconds - MAX_SECONDS))


def player(
    takes: Sequence[Take], aligned: bool = True, spots: Sequence[Span] = (), in_full: bool = False
) -> Markup:
    """Aligned takes share one gain, and switching between them keeps the place in the clip.

    They are cut to `MAX_SECONDS` and compressed, unless they are wanted `in_full`.
    """
    takes = [_playable(take, in_full) for take in takes]
    peaks = [max(float(np.abs(take.waveform).max()), 1e-4) for take in takes]
    axis = Axis(min(take.start for take in takes), max(take.end for take in takes), 0, 100)
    top = max(take.rate for take in takes) / 2
    width = WIDTH_IN_FULL if in_full else WIDTH
    tracks = []
    for place, (take, peak) in enumerate(zip(takes, peaks, strict=True)):
        audible = take.waveform * (PEAK / (max(peaks) if aligned else peak))
        tracks.append(
            {
                "take": take,
                "series": place % 6 if take.series is None else take.series,
                "audio": _wav(audible, take.rate) if in_full else _mp3(audible, take.rate),
                "picture": data_uri("image/png", spectrogram_png(audible, take.rate, top, width)),
            }
        )
    return render_part(
        "player.html",
        tracks=tracks,
        ticks=[(hz // 1000, height_of(hz, top)) for hz in TICKS_HZ if hz < 0.8 * top],
        axis=axis,
        spots=[spot for spot in spots if spot[1] >= axis.low and spot[0] <= axis.high],
        aligned=aligned,
    )


def play_button(take: Take) -> Markup:
    """A player without a picture, for a row of a table."""
    take = _playable(take, in_full=False)
    audible = take.waveform * (PEAK / max(float(np.abs(take.waveform).max()), 1e-4))
    return render_part("button.html", take=take, audio=_mp3(audible, take.rate))


def _playable(take: Take, in_full: bool) -> Take:
    start = take.waveform if in_full else take.waveform[: int(MAX_SECONDS * take.rate)]
    waveform = np.nan_to_num(np.asarray(start, np.float32), posinf=0, neginf=0)
    rate = next((rate for rate in MP3_RATES if rate >= take.rate), MP3_RATES[-1])
    waveform = resample(waveform, take.rate, rate)
    waveform = np.pad(waveform, (0, max(0, rate // 10 - len(waveform))))
    return replace(take, waveform=waveform, rate=rate)


def _wav(waveform: np.ndarray, rate: int) -> Markup:
    return data_uri("audio/wav", wav_bytes(waveform, rate, "PCM_16"))


def _mp3(waveform: np.ndarray, rate: int) -> Markup:
    file = io.BytesIO()
    soundfile.write(
        file,
        waveform,
        rate,
        format="MP3",
        bitrate_mode="CONSTANT",
        compression_level=MP3_COMPRESSION,
    )
    return data_uri("audio/mpeg", file.getvalue())
