"""What an enhancer did to the speech of a clip, measured on the two spectrograms.

There is no clean reference, so each measure looks only where the original is plainly speech. It
allows for what an enhancer is meant to do: take away noise and reverberation, and fill in
dropouts, clipped peaks and a missing top band.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from catalogs.audio.resample import resample
from catalogs.clip import Seconds
from enhancer.judges import vad

HOP_SECONDS = vad.FRAME_SECONDS / 2
BIN_HZ = 1 / vad.FRAME_SECONDS
BAND_EDGES_HZ = (200, 500, 900, 1400, 2000, 2700, 3500, 4500, 5700, 7200, 8500, 10500, 13000)
CORE_BANDS = 6  # Up to 3.5 kHz, which every recording of speech has.
CLEAR = 10 ** (10 / 10)  # A cell this far above its band's noise is not that noise.
AUDIBLE = 10 ** (-30 / 10)  # Of the loudest frame nearby. Pauses and breaths are quieter.
GONE = 10 ** (-20 / 10)
ERASED = 10 ** (-45 / 10)  # Further down than noise alone would explain.
FAINTEST = 10 ** (-50 / 10)  # Of loud speech: a band's content under this is not missed.
QUIET_ROOM, LOUD = 10 ** (-30 / 10), 10 ** (-15 / 10)  # Of loud speech.
SILENCED = 10 ** (-10 / 10)
PITCHED = 0.3
HIDDEN_DB = 8.0  # What a core band may lose besides, where noise hides its speech.
FEWEST_FRAMES = 6
NEARBY = round(3 / HOP_SECONDS)
WORD = round(0.4 / HOP_SECONDS)
LONGEST_DROPOUT = round(0.5 / HOP_SECONDS)  # What fills a longer silence is invention.


@dataclass(frozen=True)
class Changes:
    missing: Seconds  # The most speech that is gone from any half second,
    missing_at: Seconds  # and where.
    silenced: Seconds  # The most voice without words, such as laughter, gone from any 1.5 s.
    dulling: float  # dB lost by the clear speech in all the bands above one frequency,
    dulling_above: int  # and that frequency in Hz.
    added: float  # The largest share of a word's sound that the original does not hold,
    added_at: Seconds  # and where.
    altered: float  # The largest share of a word's sound that changed in any way.
    clarity: float  # The share of the original's speech that stands over its noise.


def measure_changes(
    original: np.ndarray, enhanced: np.ndarray, rate: int, speech: np.ndarray
) -> Changes | None:
    """`speech` is the VAD's output for the original. None where it found no speech to judge by."""
    before, after = (_spectrogram(waveform, rate) for waveform in (original, enhanced))
    voice = np.repeat(speech, 2)[: len(before)]
    voice = np.pad(voice, (0, len(before) - len(voice)))
    if np.count_nonzero(voice >= vad.ONSET) < FEWEST_FRAMES:
        return None
    edges = [round(hz / BIN_HZ) for hz in BAND_EDGES_HZ if hz <= rate / 2]
    bands_before, bands_after = (
        np.add.reduceat(x[:, : edges[-1]] ** 2, edges[:-1], axis=1).astype(np.float64) + 1e-20
        for x in (before, after)
    )
    dropouts = _dropouts(original, rate, len(before))
    noise = _noise_floor(bands_before, dropouts)
    gain = _speech_gain(bands_before, bands_after, voice)
    after, bands_after = after / gain**0.5, bands_after / gain
    core = slice(edges[0], edges[CORE_BANDS])
    return Changes(
        *_missing(bands_before, bands_after, noise, voice),
        _silenced(before[:, core], bands_before, bands_after, noise, voice),
        *_dulling(bands_before, bands_after, noise, voice, _clipped(original, rate, len(before))),
        *_added_and_altered(before[:, core], after[:, core], voice, dropouts),
        float((bands_before > CLEAR * noise)[voice >= vad.ONSET, :CORE_BANDS].mean()),
    )


def _spectrogram(waveform: np.ndarray, rate: int) -> np.ndarray:
    """Magnitudes, [frames, bins], with two frames to each of the VAD's."""
    new_rate = 16000 if rate <= 16000 else 32000
    hop = round(HOP_SECONDS * new_rate)
    padded = np.pad(resample(waveform, rate, new_rate), (hop // 2, 2 * hop))
    frames = sliding_window_view(padded, 2 * hop)[::hop]
    return np.abs(fft.rfft(frames * np.hanning(2 * hop).astype(np.float32)))


def _dropouts(waveform: np.ndarray, rate: int, frames: int) -> np.ndarray:
    """Frames that touch 8 ms of dead air, as a lost packet or a noise gate leaves."""
    peaks = _peaks(np.abs(waveform), rate)
    return _touching(peaks <= 1e-3 * ndimage.maximum_filter1d(peaks, 2 * WORD), frames)


def _clipped(waveform: np.ndarray, rate: int, frames: int) -> np.ndarray:
    """Frames that reach the highest or lowest value: their treble may be distortion."""
    extreme = (waveform >= 0.98 * waveform.max()) | (waveform <= 0.98 * waveform.min())
    return _touching(_peaks(extreme, rate), frames)


def _peaks(values: np.ndarray, rate: int) -> np.ndarray:
    """The largest in each half of a hop."""
    step = rate * HOP_SECONDS / 2
    return np.maximum.reduceat(values, np.arange(0, len(values) - step, step).astype(int))


def _touching(half_hops: np.ndarray, frames: int) -> np.ndarray:
    marked = ndimage.maximum_filter1d(half_hops, 5)[::2][:frames]
    return np.pad(marked, (0, frames - len(marked)), mode="edge")


def _noise_floor(bands: np.ndarray, dropouts: np.ndarray) -> np.ndarray:
    """For each frame and band, a level that the quiet moments nearby stay under."""
    floor, step = np.empty_like(bands), NEARBY // 3
    for start in range(0, len(bands), step):
        around = slice(max(0, start - step), start + 2 * step)
        live = bands[around][~dropouts[around]]
        floor[start : start + step] = np.quantile(live, 0.1, axis=0) if len(live) else 0
    return floor


def _speech_gain(before: np.ndarray, after: np.ndarray, voice: np.ndarray) -> float:
    """The change in the level of speech as a whole, which is no harm."""
    before, after = (x[voice >= vad.ONSET, :2].sum(1) for x in (before, after))
    loud = before >= np.median(before)
    return float(np.clip(np.quantile(after[loud] / before[loud], 0.75), 0.01, 1e6))


def _missing(
    before: np.ndarray, after: np.ndarray, noise: np.ndarray, voice: np.ndarray
) -> tuple[Seconds, Seconds]:
    level, kept = before.sum(1), after.sum(1) / before.sum(1)
    audible = level > AUDIBLE * ndimage.maximum_filter1d(level, NEARBY // 2)
    clear = np.where(before > CLEAR * noise, before, 0).sum(1) > level / 2
    lost = (voice >= vad.ONSET) & audible & np.where(clear, kept < GONE, kept < ERASED)
    seconds = _running_sum(lost, round(0.5 / HOP_SECONDS)) * HOP_SECONDS
    worst = np.flatnonzero(seconds == seconds.max())
    return float(seconds.max()), float(worst[len(worst) // 2] * HOP_SECONDS)


def _silenced(
    magnitudes: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    noise: np.ndarray,
    voice: np.ndarray,
) -> Seconds:
    """The VAD passes over laughter: look for a loud, pitched sound in a quiet room."""
    level, spoken = before.sum(1), voice >= vad.ONSET
    speech_level = np.quantile(level[spoken], 0.9)
    quiet_room = np.quantile(noise[spoken].sum(1), 0.5) < QUIET_ROOM * speech_level
    lost = quiet_room & (level > LOUD * speech_level) & (after.sum(1) < SILENCED * level)
    padded = np.pad(magnitudes[lost], ((0, 0), (round(BAND_EDGES_HZ[0] / BIN_HZ), 0)))
    likeness = fft.irfft(padded, 512)  # At 16 kHz, by lag.
    lost[lost] = likeness[:, 20:160].max(1) > PITCHED * likeness[:, 0]  # 100 to 800 Hz.
    return float(_running_sum(lost, round(1.5 / HOP_SECONDS)).max() * HOP_SECONDS)


def _dulling(
    before: np.ndarray, after: np.ndarray, noise: np.ndarray, voice: np.ndarray, clipped: np.ndarray
) -> tuple[float, int]:
    """A denoiser lets the strongest speech of every band through. A filter lets none."""
    spoken, pauses = voice >= vad.ONSET, voice < vad.OFFSET
    floor = np.maximum(CLEAR * noise, FAINTEST * np.quantile(before[spoken].sum(1), 0.9))
    if np.count_nonzero(pauses) >= WORD // 2:  # Birds and clatter stand out in the pauses too.
        floor = np.maximum(floor, 2 * np.quantile(before[pauses], 0.9, axis=0))
    losses = {}
    for band, hertz in enumerate(BAND_EDGES_HZ[: before.shape[1]]):
        cells, allowance = spoken & ~clipped & (before[:, band] > floor[:, band]), 0.0
        if band < CORE_BANDS and np.count_nonzero(cells) < FEWEST_FRAMES:
            cells, allowance = spoken, HIDDEN_DB
        if np.count_nonzero(cells) >= FEWEST_FRAMES:
            kept = np.quantile(after[cells, band] / before[cells, band], 0.95)
            losses[hertz] = float(-10 * np.log10(kept)) - allowance
    lower, upper = list(losses.values())[-2:]
    dulling = min(upper, lower + 5)  # One band alone may hold nothing but a whistle.
    return dulling, next(hertz for hertz, loss in losses.items() if loss >= min(dulling, 6))


def _added_and_altered(
    before: np.ndarray, after: np.ndarray, voice: np.ndarray, dropouts: np.ndarray
) -> tuple[float, Seconds, float]:
    repairable = np.zeros_like(dropouts)
    for start, end in vad.runs(dropouts):
        repairable[start:end] = end - start <= LONGEST_DROPOUT
    # The square root gives the weak upper formants, which tell words apart, their say.
    old, new = np.sqrt(before), np.sqrt(after)
    excess = (np.maximum(new - 1.2 * old, 0) ** 2).sum(1)
    added = _share(excess * ~repairable, after.sum(1) * ~repairable)
    altered = _share(((new - old) ** 2).sum(1) * (voice >= vad.ONSET), after.sum(1))
    return float(added.max()), float(added.argmax() * HOP_SECONDS), float(altered.max())


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """For each word's length of frames. A near-silent one is measured by the words around it."""
    size = _running_sum(whole, WORD)
    size = np.maximum(size, 0.3 * ndimage.maximum_filter1d(size, 2 * NEARBY))
    return _running_sum(part, WORD) / (size + 1e-20)


def _running_sum(values: np.ndarray, length: int) -> np.ndarray:
    return ndimage.convolve1d(values.astype(np.float64), np.ones(length), mode="constant")
