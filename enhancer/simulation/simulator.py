"""Draws speech, noise and rooms from their pools, and makes a degraded clip and its target."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.fft import next_fast_len

from catalogs.audio.resample import resample
from configs.training import RATE_WEIGHTS, RATES, SimulationSettings
from enhancer.simulation import codecs, degradations, devices, noises
from enhancer.simulation.filtering import CURVE_HZ, random_curve, refilter, rms, wander
from enhancer.simulation.pool import Pool
from enhancer.simulation.rooms import calibrate, reverberate, vary
from enhancer.simulation.voices import whisper

RECORDING = ("reverberation", "noise", "rumble", "wind", "colour", "denoiser", "gain_control")
FURTHER = ("clipping", "band_limit", "codec", "packet_loss")
SUPPORTED_SHARE = 0.83  # Of the Nyquist frequency, that a target must reach to be used at a rate.
FADE_S = 0.01
HIGH_VOICE_SPEED = (1.15, 1.75)


@dataclass(frozen=True)
class TrainingPair:
    degraded: np.ndarray
    target: np.ndarray
    bandwidth: float  # Hz. The target says nothing about what lies above.


class Simulator:
    def __init__(
        self, speech: Pool, noise: Pool, rooms: Pool, settings: SimulationSettings
    ) -> None:
        self.speech, self.noise, self.rooms, self.settings = speech, noise, rooms, settings
        reach = speech.index["bandwidth"]
        self.speech_at = {rate: speech.where(reach >= SUPPORTED_SHARE * rate / 2) for rate in RATES}

    def rates(self) -> dict[int, float]:
        """The weights of the rates that some target supports."""
        weights = RATE_WEIGHTS | self.settings.rate_weights
        return {rate: weights[rate] for rate in self.settings.rates if len(self.speech_at[rate])}

    def example(self, rng: Generator, sample_rate: int, samples: int) -> TrainingPair:
        narrow = rng.random() < self.settings.narrow_targets
        pool = self.speech if narrow else self.speech_at[sample_rate]
        dry, bandwidth = self.draw_speech(rng, pool, sample_rate, samples)
        kinds = self._draw_degradations(rng)
        degraded, target = self.degrade(rng, dry, sample_rate, kinds)
        if (
            bandwidth < SUPPORTED_SHARE * sample_rate / 2
            and rng.random() < 0.5
            and "clipping" not in kinds
            and "packet_loss" not in kinds
        ):
            degraded = degradations.band_limit(degraded, sample_rate, bandwidth)
        if rng.random() < self.settings.level_jump:
            gain = _level_jump(rng, samples, sample_rate)
            degraded, target = degraded * gain, target * gain
        level = np.float32(10 ** (rng.uniform(-42, -15) / 20) / rms(degraded))
        return TrainingPair(degraded * level, target * level, bandwidth)

    def degrade(
        self, rng: Generator, dry: np.ndarray, sample_rate: int, kinds: Sequence[str]
    ) -> tuple[np.ndarray, np.ndarray]:
        """(degraded, target), with each of `kinds` applied in turn at a random strength."""
        audio, target, settings = dry, dry, self.settings
        for kind in kinds:
            match kind:
                case "reverberation":
                    response = self._draw_room(rng, sample_rate)
                    audio, target = reverberate(
                        dry, response, sample_rate, settings.target, settings.early_ms
                    )
                case "noise":
                    faint = rng.random() < settings.faint_noise
                    snr = rng.uniform(*(settings.faint_snr_db if faint else settings.snr_db))
                    audio = degradations.add_noise(
                        audio, self.draw_noise(rng, sample_rate, len(dry)), snr
                    )
                case "rumble":
                    deep = noises.rumble(rng, len(dry), sample_rate)
                    audio = degradations.add_noise(
                        audio, deep, rng.uniform(*settings.rumble_snr_db)
                    )
                case "wind":
                    gusts, snr = (
                        noises.wind(rng, len(dry), sample_rate),
                        rng.uniform(*settings.wind_snr_db),
                    )
                    audio = degradations.add_wind(
                        audio, gusts, snr, sample_rate, rng.uniform(0, 0.7)
                    )
                    if rng.random() < 0.75:
                        limit = np.abs(audio).max() * rng.uniform(0.6, 1)
                        audio = np.clip(audio, -limit, limit)
                case "clipping":
                    audio = degradations.clip(audio, rng.uniform(0, 0.1), rng.uniform(0.9, 1))
                case "band_limit":
                    lower = [rate / 2 for rate in RATES if rate < 0.9 * sample_rate] or [3400]
                    cutoff = rng.choice(lower) * rng.choice([1, rng.uniform(0.85, 1.1)])
                    audio = degradations.band_limit(
                        audio, sample_rate, float(cutoff), rng.uniform(0.01, 0.12)
                    )
                case "colour":
                    audio = devices.colour(rng, audio, sample_rate)
                case "denoiser":
                    audio = devices.denoise_crudely(rng, audio, sample_rate)
                case "gain_control":
                    # The talker's own dynamics cannot be told from it, so the target keeps it.
                    gain = devices.gain_control(rng, audio, sample_rate)
                    audio, target = audio * gain, target * gain
                case "codec":
                    for _ in range(1 + (rng.random() < settings.codec_chains)):
                        audio = codecs.transcode_at_random(rng, audio, sample_rate)
                case "packet_loss":
                    audio = degradations.lose_packets(
                        audio, sample_rate, rng.uniform(0.05, 0.25), rng
                    )
        return audio.astype(np.float32, copy=False), target

    def _draw_degradations(self, rng: Generator) -> list[str]:
        settings = self.settings
        if rng.random() < settings.untouched:
            return []
        recording = [kind for kind in RECORDING if rng.random() < getattr(settings, kind)]
        count = rng.choice(4, p=np.divide(settings.further, sum(settings.further)))
        shares = np.divide(settings.further_shares, sum(settings.further_shares))
        chosen = rng.choice(len(FURTHER), count, replace=False, p=shares)
        kinds = recording + [FURTHER[index] for index in sorted(chosen)]
        if "band_limit" in kinds and "reverberation" not in kinds and rng.random() < 0.25:
            kinds.sort(key=lambda kind: kind != "band_limit")  # Narrow speech under wide noise.
        return kinds

    def _draw_room(self, rng: Generator, sample_rate: int) -> np.ndarray:
        room = self.rooms.pick(rng, by_length=False)
        response, rate = self.rooms.read(room), int(room["rate"])
        if not self.settings.vary_rooms:
            return resample(response, rate, sample_rate)
        resized = 100 * round(rate * rng.uniform(0.8, 1.2) / 100)
        varied = vary(rng, resample(response, resized, sample_rate), sample_rate)
        return calibrate(varied, sample_rate)

    def draw_speech(
        self, rng: Generator, pool: Pool, sample_rate: int, samples: int
    ) -> tuple[np.ndarray, float]:
        """Utterances and pauses at a random speed and colour, and their bandwidth."""
        settings, entry = self.settings, pool.pick(rng)
        rate = int(entry["rate"])
        high = settings.high_voices and rng.random() < settings.high_voices
        speed = rng.uniform(*(HIGH_VOICE_SPEED if high else settings.speed))
        needed = next_fast_len(int(samples * rate / sample_rate * speed), real=True)
        speech, bandwidth = np.zeros(needed, np.float32), float(entry["bandwidth"])
        fade = np.linspace(0, 1, int(FADE_S * rate), dtype=np.float32)
        pause = int(rng.uniform(0, 0.35) * needed) if rng.random() < 0.4 else 0
        filled = int(rng.integers(pause + 1))
        end = needed - (pause - filled)
        for _ in range(8):
            if entry["rate"] == rate and end - filled > 4 * len(fade):
                part = pool.read(
                    entry,
                    int(rng.integers(max(1, entry["samples"] - (end - filled)))),
                    end - filled,
                )
                part[: len(fade)] *= fade
                part[-len(fade) :] *= fade[::-1]
                speech[filled : filled + len(part)] = part * rng.uniform(0.6, 1)
                filled, bandwidth = filled + len(part), min(bandwidth, float(entry["bandwidth"]))
            entry = pool.pick(rng)
        curve = random_curve(rng, settings.equaliser_db * rng.uniform(0.2, 1.3))
        speech = refilter(speech, samples, sample_rate, curve) * rng.choice(
            np.array([-1, 1], np.float32)
        )
        if rng.random() < settings.whisper:
            speech = whisper(rng, speech, sample_rate)
        speed = needed / rate * sample_rate / samples
        return speech, min(bandwidth * speed, sample_rate / 2)

    def draw_noise(self, rng: Generator, sample_rate: int, samples: int) -> np.ndarray:
        """One to three layers."""
        made = (noises.coloured, self._babble, noises.clatter, noises.hum, noises.music)
        count, shares = rng.choice([1, 2, 3], p=[0.4, 0.4, 0.2]), (0.4, 0.33, 0.14, 0.07, 0.06)
        return self._layered(rng, sample_rate, samples, count, made, shares)

    def _layered(
        self,
        rng: Generator,
        sample_rate: int,
        samples: int,
        count: int,
        made: Sequence[Callable[[Generator, int, int], np.ndarray]],
        shares: Sequence[float],
    ) -> np.ndarray:
        """Each layer is a recording, or else one of the `made` noises, drawn by their `shares`."""
        total = np.zeros(samples, np.float32)
        for _ in range(count):
            if len(self.noise) and rng.random() >= self.settings.synthetic_noise:
                layer = self._recorded_noise(rng, samples, sample_rate)
            else:
                layer = made[rng.choice(len(made), p=shares)](rng, samples, sample_rate)
            total += layer * np.float32(10 ** (rng.uniform(-15, 0) / 20) / rms(layer))
        return total

    def _recorded_noise(self, rng: Generator, samples: int, sample_rate: int) -> np.ndarray:
        entry = self.noise.pick(rng)
        speed = np.exp(rng.uniform(-0.5, 0.35))
        needed = next_fast_len(int(samples * int(entry["rate"]) / sample_rate * speed), real=True)
        noise = _looped(rng, self.noise, entry, needed)[:: rng.choice([1, 1, 1, -1])]
        return refilter(noise, samples, sample_rate, _distant_curve(rng))

    def _babble(self, rng: Generator, samples: int, sample_rate: int) -> np.ndarray:
        talkers = [self.speech.pick(rng) for _ in range(rng.integers(4, 14))]
        rate = int(talkers[0]["rate"])
        needed = next_fast_len(
            int(samples * rate / sample_rate * rng.uniform(0.85, 1.2)), real=True
        )
        # Never one voice alone: that would teach the model to delete speech.
        talkers = [entry for entry in talkers if entry["rate"] == rate]
        talkers *= -(-4 // len(talkers))
        babble = sum(
            _looped(rng, self.speech, entry, needed) * rng.uniform(0.4, 1) for entry in talkers
        )
        babble = refilter(np.asarray(babble), samples, sample_rate, _distant_curve(rng))
        if rng.random() < 0.75:
            babble = noises.diffuse(rng, babble, sample_rate)
        return babble * wander(rng, samples, 3, 2)


def _looped(rng: Generator, pool: Pool, entry: np.void, samples: int) -> np.ndarray:
    spare = int(entry["samples"]) - samples
    if spare > 0:
        return pool.read(entry, int(rng.integers(spare)), samples)
    return np.resize(np.roll(pool.read(entry), rng.integers(entry["samples"])), samples)


def _distant_curve(rng: Generator) -> np.ndarray:
    return random_curve(rng, 5) - rng.uniform(-1, 4) * np.log2(CURVE_HZ / 1000)


def _level_jump(rng: Generator, samples: int, sample_rate: int) -> np.ndarray:
    """A second, much quieter recording spliced on."""
    at = rng.uniform(0.2, 0.8) * samples
    levels = rng.permutation([1, 10 ** (rng.uniform(-40, -6) / 20)])
    return np.interp(np.arange(samples), [at, at + 0.03 * sample_rate], levels).astype(np.float32)
