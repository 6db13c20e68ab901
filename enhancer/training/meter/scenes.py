"""Simulated recordings, each with the truth about its noise, room, music and second voice."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.fft import next_fast_len
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from configs.training import SimulationSettings
from enhancer.networks.meter import FRAME, SAMPLE_RATE
from enhancer.simulation import degradations, devices, noises
from enhancer.simulation.filtering import convolve, random_curve, refilter, rms
from enhancer.simulation.pool import Pool
from enhancer.simulation.rooms import direct_path
from enhancer.simulation.simulator import Simulator
from enhancer.training.meter.music import ensemble

DRIEST_C50 = 35.0  # What speech without a simulated room is taken to have.
FAULTS = ("denoiser", "clipping", "codec", "packet_loss")


@dataclass(frozen=True)
class Chances:
    second_voice: float
    music: float
    faults: tuple[float, float, float, float]
    lowest_snr: float
    wear: float = 1  # Scales the chances of a room, rumble, colour, a band limit and gain control.


# Detection needs many positives. An opinion score needs what found speech is mostly like.
HARD = Chances(second_voice=0.35, music=0.25, faults=(0.03, 0.04, 0.04, 0.02), lowest_snr=-5)
ORDINARY = Chances(second_voice=0.04, music=0.06, faults=(0.1, 0.05, 0.3, 0.02), lowest_snr=3)
MILD = Chances(second_voice=0, music=0.02, faults=(0.03, 0.01, 0.2, 0), lowest_snr=25, wear=0.4)


@dataclass(frozen=True)
class Scene:
    waveform: np.ndarray
    dry: np.ndarray  # The first voice alone.
    # For each frame:
    speech: np.ndarray
    music: np.ndarray
    overlap: np.ndarray
    speech_power: np.ndarray
    noise_power: np.ndarray  # Music is noise, and a second voice is speech.
    c50: float
    faults: list[str]


class SceneSimulator(Simulator):
    def __init__(self, speech: Pool, noise: Pool, music: Pool, rooms: Pool) -> None:
        super().__init__(speech, noise, rooms, SimulationSettings())
        self.music = music
        groups = speech.index["group"]
        self._speakers = [speech.where(groups == group) for group in np.unique(groups)]
        # A voice that is heard for seconds teaches nearly as much as one that is heard for hours.
        weights = np.array([speaker.seconds.sum() for speaker in self._speakers]) ** 0.35
        self._shares = weights / weights.sum()

    def scene(self, rng: Generator, frames: int, chances: Chances) -> Scene:
        samples = frames * FRAME
        first, second = rng.choice(len(self._speakers), 2, replace=False, p=self._shares)
        dry = self._talk(rng, self._speakers[first], samples, _with_pauses(rng, samples), chances)
        voices, speech, overlap = dry, _is_active(dry), np.zeros(frames, bool)
        floor = min(np.quantile(_power(dry)[_power(dry) > 0], 0.03), 10**-3.5)
        if rng.random() < chances.second_voice:
            other = self._talk(
                rng, self._speakers[second], samples, _span(rng, samples, 0.3), chances
            )
            voices = dry + other * np.float32(10 ** (rng.uniform(-13, 2) / 20))
            speech, overlap = speech | _is_active(other), speech & _is_active(other)
        c50 = DRIEST_C50
        if rng.random() < 0.55 * chances.wear:
            response = self._draw_room(rng, SAMPLE_RATE)
            wet, c50 = convolve(voices, response), clarity(response, SAMPLE_RATE)
            voices = wet * np.float32(rms(voices) / rms(wet))

        noise, music = self._background(rng, samples, chances)
        if noise.any() and rng.random() < 0.03:
            voices, speech, overlap, c50 = 0 * voices, speech & False, overlap & False, np.nan
        if rng.random() < 0.18 * chances.wear:
            cutoff = rng.choice([3400, 4000, rng.uniform(3500, 7800)])
            skirt = rng.uniform(0.01, 0.12)
            voices, noise = (
                degradations.band_limit(part, SAMPLE_RATE, cutoff, skirt)
                for part in (voices, noise)
            )
        if rng.random() < 0.1 * chances.wear:
            gain = devices.gain_control(rng, voices + noise, SAMPLE_RATE)
            voices, noise = voices * gain, noise * gain
        faults = [
            f for f, chance in zip(FAULTS, chances.faults, strict=True) if rng.random() < chance
        ]
        waveform, _ = self.degrade(rng, (voices + noise).astype(np.float32), SAMPLE_RATE, faults)
        powers = _power(voices), _power(noise) + max(floor, 1e-6)
        return Scene(waveform, dry, speech, music, overlap, *powers, c50, faults)

    def _talk(
        self, rng: Generator, speaker: Pool, samples: int, span: slice, chances: Chances
    ) -> np.ndarray:
        """One person, within the span, at unit power while they speak."""
        entry = speaker.pick(rng)
        rate, length = int(entry["rate"]), span.stop - span.start
        size = next_fast_len(length, real=True)
        needed = next_fast_len(int(size * rate / SAMPLE_RATE * rng.uniform(0.88, 1.16)), real=True)
        spare = max(1, int(entry["samples"]) - needed)
        words = speaker.read(
            entry, int(rng.choice([0, spare - 1, *rng.integers(spare, size=2)])), needed
        )
        while len(words) < needed:
            words = np.append(words, speaker.read(speaker.pick(rng), 0, needed - len(words)))
        words = refilter(
            words, size, SAMPLE_RATE, random_curve(rng, rng.uniform(0, 4) * chances.wear)
        )
        if rng.random() < 0.3 * chances.wear:
            words = devices.colour(rng, words, SAMPLE_RATE)
        talk = np.zeros(samples, np.float32)
        talk[span] = words[:length] * _fades(length, 0.02)
        talk += 1e-9 * (not talk.any()) * rng.standard_normal(samples, np.float32)
        return talk / np.float32(np.sqrt(_power(talk)[_is_active(talk)].mean()))

    def _background(
        self, rng: Generator, samples: int, chances: Chances
    ) -> tuple[np.ndarray, np.ndarray]:
        """All that is not speech, and which frames have music."""

        def at(snr: float, sound: np.ndarray) -> np.ndarray:
            return sound * np.float32(10 ** (-snr / 20) / rms(sound))

        total, has_music = np.zeros(samples, np.float32), np.zeros(samples, bool)
        snr = 60.0
        if rng.random() < 0.8:
            snr = rng.uniform(chances.lowest_snr, 50)
            total += at(snr, self.draw_noise(rng, SAMPLE_RATE, samples))
        if rng.random() < 0.15 * chances.wear:
            total += at(rng.uniform(0, 40), noises.rumble(rng, samples, SAMPLE_RATE))
        if rng.random() < chances.music:
            span = _span(rng, samples, 0.7)
            # Music far under the noise cannot be heard.
            music = at(
                min(rng.uniform(-2, 27), snr + rng.uniform(-8, 2)), self._music(rng, samples)
            )
            total[span] += music[span] * _fades(span.stop - span.start, 0.05)
            has_music[span] = True
        return total, has_music[FRAME // 2 :: FRAME]

    def draw_noise(self, rng: Generator, sample_rate: int, samples: int) -> np.ndarray:
        """One or two layers, and never music."""
        made = (noises.coloured, self._babble, noises.clatter, noises.hum, noises.wind)
        count, shares = int(rng.integers(1, 3)), (0.55, 0.17, 0.12, 0.13, 0.03)
        return self._layered(rng, sample_rate, samples, count, made, shares)

    def _music(self, rng: Generator, samples: int) -> np.ndarray:
        if not len(self.music) or rng.random() < 0.35:
            played = ensemble(rng, samples, SAMPLE_RATE)
        else:
            entry = self.music.pick(rng)
            speed = np.exp(rng.uniform(-0.35, 0.35)) * int(entry["rate"]) / SAMPLE_RATE
            needed = next_fast_len(int(samples * speed), real=True)
            start = int(rng.integers(max(1, entry["samples"] - needed)))
            played = np.resize(self.music.read(entry, start, needed), needed)
        return refilter(played, samples, SAMPLE_RATE, random_curve(rng, 5))


def clarity(response: np.ndarray, sample_rate: int) -> float:
    """C50: the energy of a room's first 50 ms against the rest, in dB."""
    early, late = np.split(response**2, [direct_path(response) + sample_rate // 20])
    return float(-10 * np.log10(late.sum() / early.sum() + 10 ** (-DRIEST_C50 / 10)))


def _power(waveform: np.ndarray) -> np.ndarray:
    return np.square(waveform - waveform.mean() * waveform.all()).reshape(-1, FRAME).mean(axis=1)


def _is_active(dry: np.ndarray) -> np.ndarray:
    """Frames within 30 dB of the loudest, and the gaps of a stop consonant between them."""
    power = _power(dry)
    return minimum_filter1d(maximum_filter1d(power >= 1e-3 * power.max(), 5), 5)


def _with_pauses(rng: Generator, samples: int) -> slice:
    before, after = (rng.uniform(0, 0.3, 2) * samples * (rng.random() < 0.45)).astype(int)
    return slice(before, samples - after)


def _span(rng: Generator, samples: int, whole: float) -> slice:
    shortest = min(samples, SAMPLE_RATE // 2)
    length = samples if rng.random() < whole else int(rng.integers(shortest, samples + 1))
    start = int(
        np.clip(rng.integers(-samples // 4, samples - length + samples // 4), 0, samples - length)
    )
    return slice(start, start + length)


def _fades(samples: int, seconds: float) -> np.ndarray:
    ramp = np.minimum(np.arange(samples, dtype=np.float32) / (seconds * SAMPLE_RATE), 1)
    return ramp * ramp[::-1]
