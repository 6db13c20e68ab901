"""Room responses, and the target that goes with reverberant speech."""

import numpy as np
from numpy.random import Generator
from scipy import fft
from scipy.ndimage import gaussian_filter1d

from configs.errors import import_extra
from enhancer.simulation.filtering import CURVE_HZ, convolve, rms

ROOM_RATE = 48_000
DIRECT_S = 0.0015  # How far the direct sound spreads on either side of its peak.
MOST_COLOUR = np.log(10**1.5)  # 15 dB
PASSBAND = 0.92  # Of the Nyquist frequency.
IMAGE_ORDER = 6
TAIL_BANDS_HZ = (0, 350, 1400, 4000, 9000, 16_000, ROOM_RATE)


def simulate_room(rng: Generator) -> np.ndarray:
    """A shoebox at `ROOM_RATE`: image sources, then a diffuse tail whose treble dies first."""
    acoustics = import_extra("pyroomacoustics", "train")
    size = np.array([rng.uniform(3, 11), rng.uniform(2.5, 8), rng.uniform(2.3, 4)])
    reverb_time = rng.uniform(0.15, 0.55) if rng.random() < 0.6 else rng.uniform(0.5, 1.2)
    volume, surface = size.prod(), 2 * (size * np.roll(size, 1)).sum()
    absorption = 1 - np.exp(-0.161 * volume / (surface * reverb_time))  # Eyring
    room = acoustics.ShoeBox(
        size, fs=ROOM_RATE, materials=acoustics.Material(absorption), max_order=IMAGE_ORDER
    )
    talker = rng.uniform(0.5, size - 0.5)
    direction = rng.normal(size=3) * (1, 1, 0.3)
    distance = np.exp(rng.uniform(np.log(0.2), np.log(3)))
    room.add_source(talker)
    room.add_microphone(
        np.clip(talker + distance * direction / np.linalg.norm(direction), 0.2, size - 0.2)
    )
    room.compute_rir()

    response = np.zeros(int((0.06 + 0.9 * reverb_time) * ROOM_RATE))
    early = room.rir[0][0][: len(response)]
    response[: len(early)] = early
    # The images are complete until about here; the tail takes over at their level.
    start = direct_path(response) + int(0.02 * ROOM_RATE)
    level = rms(np.diff(response[start - 480 : start + 480])) / np.sqrt(2)
    time = np.arange(len(response) - start) / ROOM_RATE
    spectrum, hertz = (
        fft.rfft(rng.normal(0, level, len(time))),
        fft.rfftfreq(len(time), 1 / ROOM_RATE),
    )
    response[start:] *= np.exp(-time / 0.01)
    treble = rng.uniform(0.72, 0.98)
    for band in range(len(TAIL_BANDS_HZ) - 1):
        inside = (hertz >= TAIL_BANDS_HZ[band]) & (hertz < TAIL_BANDS_HZ[band + 1])
        decay = 10 ** (-3 * time / (reverb_time * treble ** (band - 1)))
        response[start:] += (
            fft.irfft(spectrum * inside, len(time)) * decay * np.sqrt(-np.expm1(-time / 0.005))
        )
    return (response / np.abs(response).max()).astype(np.float32)


def direct_path(response: np.ndarray) -> int:
    return int(np.abs(response).argmax())


def has_direct_path(response: np.ndarray, sample_rate: int) -> bool:
    """False where a reflection is the strongest peak, so that the target would come late."""
    before = response[: max(0, direct_path(response) - int(DIRECT_S * sample_rate))]
    return bool(np.dot(before, before) < 0.1 * np.dot(response, response))


def calibrate(response: np.ndarray, sample_rate: int) -> np.ndarray:
    """Without the broad colour and the phase of the loudspeaker and microphone that measured it.

    No listener could tell those from the talker's own, so a model that is asked to undo them
    learns to turn reverberant speech down.
    """
    margin = int(2 * DIRECT_S * sample_rate)
    response = np.pad(response, (max(0, 2 * margin - direct_path(response)), 0))
    delay, size = direct_path(response), fft.next_fast_len(2 * len(response) + 1024, real=True)
    taper = np.clip(1.5 - 1.5 * (np.arange(len(response)) - delay) / margin, 0, 1)
    whole = fft.rfft(response, size)
    direct = fft.rfft(response * taper.astype(np.float32), size)
    # Resampling empties the top of the band, which is no colour of the equipment.
    hertz = CURVE_HZ[::4][CURVE_HZ[::4] < PASSBAND * sample_rate / 2]
    edges = np.unique((hertz * size / sample_rate).astype(int))
    widths = np.diff(edges)
    power = np.add.reduceat(np.abs(whole[: edges[-1]]) ** 2, edges[:-1]) / widths
    level = np.log(power + 1e-12)
    colour = gaussian_filter1d((level - np.median(level)).clip(-MOST_COLOUR, MOST_COLOUR), 1)
    gains = np.interp(np.arange(len(whole)), edges[:-1] + widths / 2, np.exp(-0.5 * colour))
    gains = gains.astype(np.float32)
    flat = fft.irfft(whole * direct.conj() * (gains / (np.abs(direct) + 1e-12)), size)
    return np.roll(flat, delay)[: len(response)]


def vary(rng: Generator, response: np.ndarray, sample_rate: int) -> np.ndarray:
    """The same room with the talker nearer, and with more furniture."""
    after = np.arange(len(response), dtype=np.float32) - direct_path(response)
    seconds = np.maximum(after / sample_rate - DIRECT_S, 0)
    nearer = 1 - (1 - 10 ** (min(0, rng.uniform(-14, 5)) / 20)) * np.minimum(seconds / DIRECT_S, 1)
    return response * nearer * np.exp(-max(0, rng.uniform(-5, 12)) * seconds)


def reverberate(
    dry: np.ndarray,
    response: np.ndarray,
    sample_rate: int,
    target: str = "shifted",
    early_ms: float = 50,
) -> tuple[np.ndarray, np.ndarray]:
    """(reverberant speech, its target), both at the dry speech's level.

    `shifted` is the dry speech delayed to the direct path, `early` keeps `early_ms` of
    reflections, and `unshifted` is the dry speech as it was.
    """
    delay = direct_path(response)
    response = response * np.sign(response[delay])
    if target == "early":
        wanted = convolve(dry, response[: delay + 1 + int(early_ms * sample_rate / 1000)])
        wanted *= rms(dry) / rms(wanted)
    else:
        wanted = np.pad(dry, (delay, 0))[: len(dry)] if target == "shifted" else dry
    reverberant = convolve(dry, response)
    return reverberant * (rms(dry) / rms(reverberant)), wanted
