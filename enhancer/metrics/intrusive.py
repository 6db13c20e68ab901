"""Metrics that compare an estimate with its clean reference, aligned and of the same length."""

import warnings

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from catalogs.audio.resample import resample
from configs.errors import import_extra
from enhancer.judges.parts import Unscorable, mean_over_parts

# Spectra are floored this far under the reference's mean power. A fixed floor would make the
# distance depend on the recording level, and with none it is ruled by bins that nobody hears.
FLOOR_DB = 60.0
# A perfect or a silent estimate has an infinite ratio, which would swallow any mean.
RATIO_LIMIT_DB = 100.0
SDR_TAPS = 512
# The highest rate for each of SPTK's customary mel-cepstral orders and warpings.
MEL_CEPSTRA = {
    8000: (13, 0.31),
    16000: (23, 0.42),
    22050: (34, 0.45),
    24000: (34, 0.46),
    32000: (36, 0.50),
    44100: (39, 0.53),
    48000: (39, 0.55),
}


def pesq_wb(reference: np.ndarray, estimate: np.ndarray, rate: int) -> float:
    """Wide-band PESQ (ITU-T P.862.2), measured at 16 kHz."""
    pesq = import_extra("pesq", "score")
    _check(reference, estimate)

    def measure(clean: np.ndarray, other: np.ndarray) -> float:
        _check(clean, other)
        if not other.any():
            raise Unscorable("the estimate is silent")
        try:
            return pesq.pesq(16000, clean, other)
        except pesq.PesqError as error:
            raise Unscorable("PESQ found no utterance of a quarter of a second") from error

    # The ITU's code has room for 50 utterances, and writes past its arrays when there are more.
    return mean_over_parts(
        measure, 16000, *(resample(x, rate, 16000) for x in (reference, estimate))
    )


def estoi(reference: np.ndarray, estimate: np.ndarray, rate: int) -> float:
    pystoi = import_extra("pystoi", "score")
    _check(reference, estimate)
    too_short = Unscorable("ESTOI needs 0.4 s of speech")
    if len(reference) < 0.4 * rate:
        raise too_short
    with warnings.catch_warnings():
        # pystoi warns, and then returns 1e-5 as if it were a score.
        warnings.filterwarnings("error", "Not enough STFT frames")
        try:
            pair = resample(reference, rate, 10000), resample(estimate, rate, 10000)
            return float(pystoi.stoi(*pair, 10000, extended=True))
        except RuntimeWarning:
            raise too_short from None


def si_sdr(reference: np.ndarray, estimate: np.ndarray, rate: int) -> float:
    """Scale-invariant signal-to-distortion ratio in dB, of the signals less their means."""
    _check(reference, estimate)
    clean, other = (x.astype(np.float64) - x.mean() for x in (reference, estimate))
    explained = (clean @ other) ** 2 / max(clean @ clean, 1e-30)
    return _ratio_db(explained, float(other @ other))


def sdr(reference: np.ndarray, estimate: np.ndarray, rate: int) -> float:
    """BSS Eval's signal-to-distortion ratio in dB, which forgives a filter of 512 taps."""
    from scipy import fft, linalg

    _check(reference, estimate)
    clean, other = reference.astype(np.float64), estimate.astype(np.float64)
    size = fft.next_fast_len(len(clean) + SDR_TAPS, real=True)
    spectrum = fft.rfft(clean, size)
    auto = fft.irfft(np.abs(spectrum) ** 2, size)[:SDR_TAPS]
    cross = fft.irfft(spectrum.conj() * fft.rfft(other, size), size)[:SDR_TAPS]
    return _ratio_db(
        float(cross @ np.linalg.solve(linalg.toeplitz(auto), cross)), float(other @ other)
    )


def lsd(reference: np.ndarray, estimate: np.ndarray, rate: int) -> float:
    """Log-spectral distance in dB: the RMS over frequency, averaged over 32 ms frames."""
    clean, other = _floored_powers(reference, estimate, rate)
    return float(np.sqrt(np.mean((10 * np.log10(clean / other)) ** 2, axis=1)).mean())


def mcd(reference: np.ndarray, estimate: np.ndarray, rate: int) -> float:
    """Mel-cepstral distortion in dB, frame by frame, without the gain coefficient."""
    order, warping = MEL_CEPSTRA[min((r for r in MEL_CEPSTRA if r >= rate), default=48000)]
    clean, other = (
        np.concatenate(
            [mel_cepstra(power[at : at + 500], order, warping) for at in range(0, len(power), 500)]
        )
        for power in _floored_powers(reference, estimate, rate)
    )
    distances = np.sqrt(2 * np.sum((clean - other)[:, 1:] ** 2, axis=1))
    return float(10 / np.log(10) * distances.mean())


def mel_cepstra(power: np.ndarray, order: int, warping: float) -> np.ndarray:
    """Mel-cepstral analysis (Fukada et al., 1992): [frames, bins] to [frames, order + 1]."""
    linear = np.linspace(0, np.pi, power.shape[1])
    warped = linear + 2 * np.arctan2(warping * np.sin(linear), 1 - warping * np.cos(linear))
    weights = np.ones_like(linear)
    weights[[0, -1]] = 0.5
    cosines = np.cos(np.outer(warped, np.arange(2 * order + 1)))
    basis, log_power = 2 * cosines[:, : order + 1], np.log(power)
    cepstra = log_power @ np.linalg.pinv(basis).T
    rows, columns = np.indices((order + 1, order + 1))
    for _ in range(50):  # Newton's method on the Itakura-Saito divergence, which is convex.
        moments = (weights * np.exp(log_power - cepstra @ basis.T)) @ cosines
        gradient = (moments - weights @ cosines)[:, : order + 1]
        hessian = moments[:, rows + columns] + moments[:, abs(rows - columns)]
        step = np.linalg.solve(hessian, gradient[..., None])[..., 0]
        cepstra += step
        if np.abs(step).max() < 1e-4:
            break
    return cepstra


def _floored_powers(
    reference: np.ndarray, estimate: np.ndarray, rate: int
) -> tuple[np.ndarray, np.ndarray]:
    """Both as [frames, bins], the estimate at the gain that best fits the reference."""
    _check(reference, estimate)
    hop = round(0.016 * rate)
    if len(reference) < 2 * hop:
        raise Unscorable("the clip is shorter than 32 ms")
    window = np.hanning(2 * hop + 1)[:-1]
    clean, other = (
        np.abs(np.fft.rfft(sliding_window_view(x, 2 * hop)[::hop] * window))
        for x in (reference, estimate)
    )
    other *= np.vdot(clean, other) / max(float(np.vdot(other, other)), 1e-30)
    floor = max(np.mean(clean**2), 1e-30) * 10 ** (-FLOOR_DB / 10)
    return clean**2 + floor, other**2 + floor


def _ratio_db(explained: float, total: float) -> float:
    least = 10 ** (-RATIO_LIMIT_DB / 10)
    share = np.clip(explained / total if total else 0.0, least, 1 - least)
    return float(10 * np.log10(share / (1 - share)))


def _check(reference: np.ndarray, estimate: np.ndarray) -> None:
    if reference.shape != estimate.shape:
        raise Unscorable(f"the lengths differ: {len(reference)} and {len(estimate)} samples")
    if not (np.isfinite(reference).all() and np.isfinite(estimate).all()):
        raise Unscorable("some samples are not finite")
    if not reference.any():
        raise Unscorable("the reference is silent")
