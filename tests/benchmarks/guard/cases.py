"""Simulated recordings, each with its dry speech and with what several enhancers made of it."""

import functools
import pickle
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from scipy import fft, ndimage

import enhancer
from catalogs.audio.resample import resample
from catalogs.hash_sampling import hash_fraction
from configs.loading import load_settings
from configs.training import DataSettings, SimulationSettings, TrainSettings
from enhancer.judges import vad
from enhancer.simulation import degradations, devices
from enhancer.simulation.filtering import analyse, random_curve, refilter, rms, synthesise
from enhancer.simulation.pool import Pool
from enhancer.simulation.simulator import FURTHER, Simulator
from enhancer.simulation.voices import whisper
from enhancer.spectral.stft import Stft
from enhancer.training.preparation import held_out_mask, prepare_pool

PARTS = ("fit", "validation", "final")
VALIDATION_SHARE = 0.15
RATES = {8000: 0.12, 16000: 0.58, 22050: 0.09, 24000: 0.09, 44100: 0.05, 48000: 0.07}
SECONDS = {
    "fit": {0.8: 0.12, 1.6: 0.13, 3.2: 0.65, 6.4: 0.1},
    "validation": {0.8: 0.1, 3.2: 0.35, 6.4: 0.4, 9.6: 0.15},
}
CONDITIONS = {
    "clean": 0.06,
    "faint noise": 0.08,
    "noise": 0.17,
    "barks and cries": 0.17,
    "second voice": 0.1,
    "room": 0.15,
    "room and noise": 0.15,
    "device": 0.12,
}
CALLS = ("baby_cry", "dog_bark", "rooster", "person_sneeze")  # ESC-10's, which sound like voices.


@dataclass
class Case:
    condition: str
    rate: int
    reverberant: bool
    original: np.ndarray
    dry: np.ndarray  # In time with the original, and at its level.
    other_words: np.ndarray  # By the same talker.
    second_voice: np.ndarray | None  # As it is in the original.
    laugh: tuple[float, float] | None  # Seconds.
    speech: np.ndarray  # The VAD's output for the original.
    takes: dict[str, np.ndarray] = field(default_factory=dict)  # By enhancer.
    quiet_turn: tuple[float, float] | None = None


def choose(rng, shares):
    return list(shares)[rng.choice(len(shares), p=list(shares.values()))]


def make_cases(folder: Path, part: str, count: int, pools: Path, unseen_noise: str, model: str):
    """Adds to the cases that `folder` holds. Each depends only on its part and its number."""
    simulator = _simulator(part, pools, folder / "unseen-noise", unseen_noise)
    (folder / part).mkdir(parents=True, exist_ok=True)
    for number in range(count):
        if not (path := folder / part / f"{number:05}.pickle").exists():
            rng = np.random.default_rng([PARTS.index(part), number])
            case = _simulate(rng, simulator, SECONDS.get(part, SECONDS["validation"]))
            names = [choose(rng, FIT_MODELS) if part == "fit" else model, choose(rng, STAND_INS)]
            case.takes = {name: _enhance(rng, name, case) for name in names}
            path.write_bytes(pickle.dumps(vars(case)))


def read_cases(folder: Path, part: str):
    for path in sorted((folder / part).glob("*.pickle")):
        yield Case(**pickle.loads(path.read_bytes()))


def _simulator(part, pools, folder, unseen_noise):
    """The final part has what the enhancer's training holds out. The others share the rest."""
    data, chosen = load_settings(TrainSettings, "train", "found").data, []
    for kind in ("speech", "noise", "rooms"):
        pool = Pool.open(pools / kind)
        draws = np.array([hash_fraction(f"guard {group}") for group in pool.groups])
        parts = np.where(draws[pool.index["group"]] < VALIDATION_SHARE, "validation", "fit")
        chosen.append(pool.where(np.where(held_out_mask(pool, data), "final", parts) == part))
    speech, noise, rooms = chosen
    is_call = np.array([any(name in group for name in CALLS) for group in noise.groups])
    calls = noise.where(is_call[noise.index["group"]])
    settings = SimulationSettings(snr_db=(0, 20), faint_noise=0, vary_rooms=False)
    if part == "final":
        noise = prepare_pool(folder, "noise", DataSettings(noise=unseen_noise), lambda *_: None)
        rooms = rooms.where(np.array(rooms.sources)[rooms.index["source"]] != "simulated")
        settings = settings.model_copy(update={"synthetic_noise": 0})
    varied = settings.model_copy(update={"vary_rooms": part != "final"})
    return (
        Simulator(speech, noise, rooms, settings),
        Simulator(speech, noise, rooms, varied),
        calls,
    )


def _simulate(rng, sources, lengths):
    simulator, calls = sources[rng.random() < 0.35], sources[2]
    condition, rate = choose(rng, CONDITIONS), choose(rng, RATES)
    samples = round(choose(rng, lengths) * rate)
    wide = simulator.speech_at[rate]
    pool = wide if len(wide) and rng.random() < 0.8 else simulator.speech
    talker = pool.pick(rng)["group"]
    own = pool.where(pool.index["group"] == talker)
    dry, other_words = np.split(_talk(rng, own, rate, samples + 2 * rate), [samples])
    if rng.random() < 0.04:
        dry = whisper(rng, dry, rate)
    laugh = None
    if samples > 3 * rate and rng.random() < 0.16:
        dry, laugh = _with_laugh(rng, dry, rate)
    kinds = _kinds(rng, condition)
    original, dry = simulator.degrade(rng, dry, rate, kinds)
    second_voice = None
    if condition in ("faint noise", "room"):
        noise = simulator.draw_noise(rng, rate, samples)
        original = degradations.add_noise(original, noise, rng.uniform(22, 50))
    elif condition == "barks and cries":
        entry = calls.pick(rng)
        noise = resample(calls.read(entry), int(entry["rate"] * rng.uniform(0.8, 1.2)), rate)
        noise = np.resize(np.roll(noise, rng.integers(samples // 2)), samples)
        original = degradations.add_noise(original, noise, rng.uniform(2, 20))
    elif condition == "second voice":
        others = simulator.speech.where(simulator.speech.index["group"] != talker)
        voice = _talk(rng, others, rate, samples)
        voice, _ = simulator.degrade(rng, voice, rate, ["reverberation"] * (rng.random() < 0.7))
        second_voice = degradations.add_noise(original, voice, rng.uniform(6, 20)) - original
        original = original + second_voice
    elif laugh is None and rng.random() < 0.12:  # A quieter talker, before or after.
        at = rng.uniform(0.25, 0.75) * samples
        levels = rng.permutation([1, 10 ** (rng.uniform(-40, -8) / 20)])
        gain = np.interp(np.arange(samples), [at, at + 0.03 * rate], levels).astype(np.float32)
        original, dry = original * gain, dry * gain
    speech = vad.speech_probabilities(original, rate)
    audio = original, dry, other_words, second_voice
    return Case(condition, rate, "reverberation" in kinds, *audio, laugh, speech)


def _kinds(rng, condition):
    def some(**chances):
        return [kind for kind, chance in chances.items() if rng.random() < chance]

    match condition:
        case "noise":
            return ["noise", *some(rumble=0.15, wind=0.15, codec=0.1)]
        case "barks and cries" | "second voice":
            return some(reverberation=0.2, noise=0.15)
        case "room":
            return ["reverberation"]
        case "room and noise":
            return ["reverberation", "noise", *some(gain_control=0.15, codec=0.1)]
        case "device":
            recording = some(reverberation=0.3, noise=0.5, colour=0.3, denoiser=0.15)
            return recording + [kind for kind in FURTHER if kind in rng.choice(FURTHER, 2)]
    return []


def _talk(rng, pool, rate, samples):
    """Utterances and pauses, at another speed and through another microphone."""
    pieces = [np.zeros(int(rng.uniform(0, 0.12) * samples * rng.integers(2)))]
    speed = rng.uniform(0.88, 1.14)
    while sum(map(len, pieces)) < samples:
        entry = pool.pick(rng)
        own_rate = int(entry["rate"])
        needed = int(1.2 * samples / rate * own_rate)
        start = rng.integers(max(1, entry["samples"] - needed)) * rng.integers(2)
        piece = pool.read(entry, int(start), needed)
        piece[: own_rate // 100] *= np.linspace(0, 1, own_rate // 100)
        pieces.append(resample(piece, 50 * round(own_rate * speed / 50), rate))
        pieces.append(np.zeros(int(rng.uniform(0, 0.5) * rate)))
    speech = np.concatenate(pieces, dtype=np.float32)[:samples]
    speech = refilter(speech, samples, rate, random_curve(rng, rng.uniform(0, 4)))
    return speech * np.float32(0.05 / rms(speech))


def _with_laugh(rng, dry, rate):
    """An imitation: breathy bursts of the talker's loudest vowel, at a raised and falling pitch."""
    power = ndimage.uniform_filter1d(dry**2, rate // 10)
    vowel = np.roll(dry, rate // 8 - power.argmax())[: rate // 4]
    period, pitch = rng.uniform(0.15, 0.27), np.exp(rng.uniform(np.log(150), np.log(520)))
    bursts, is_sampled = [], rng.random() < 0.35
    size, duty, breath = int(period * rate), rng.uniform(0.4, 0.85), rng.uniform(0.05, 1)
    envelope = np.abs(fft.rfft(vowel * np.hanning(len(vowel)))) ** 2
    envelope = np.maximum(ndimage.uniform_filter1d(envelope, 70), 0) ** 0.5
    envelope = np.interp(
        np.arange(size // 2 + 1) * len(vowel) / size, range(len(envelope)), envelope
    )
    for number in range(rng.integers(3, 7)):
        pitch *= rng.uniform(0.88, 1.06)
        glide = pitch * np.linspace(*rng.uniform(0.85, 1.15, 2), size)
        pulses = np.diff(np.floor(np.cumsum(glide / rate)), prepend=0)
        voiced, air = (
            fft.irfft(fft.rfft(x) * envelope, size) for x in (pulses, rng.normal(size=size))
        )
        if is_sampled:
            voiced = np.resize(resample(vowel, int(rate * np.clip(pitch / 190, 1, 2)), rate), size)
        loud = int(size * duty * rng.uniform(0.8, 1.15))
        shape = np.pad(np.hanning(loud) ** rng.uniform(0.4, 1.2), (0, size - loud))
        burst = voiced / rms(voiced) * shape + breath * air / rms(air) * (shape + 0.15)
        bursts.append(burst * rng.uniform(0.7, 1.1) * 0.9**number)
    laugh = np.concatenate(bursts)[: len(dry) * 2 // 5]
    laugh *= rms(dry) / rms(laugh) * 10 ** (rng.uniform(-9, 3) / 20)
    before, after = (int(rng.uniform(0.03, 0.3) * rate) for _ in range(2))
    room = len(dry) - len(laugh) - before - after
    near = int(rng.integers(room))
    at = near + int(power[near : min(room, near + rate // 2) + 1].argmin())
    joined = np.concatenate(
        [dry[:at], np.pad(laugh, (before, after)), dry[at:room]], dtype=np.float32
    )
    return joined, ((at + before) / rate, (at + before + len(laugh)) / rate)


FIT_MODELS = {"compact": 0.4, "first stage": 0.07, "realtime": 0.05, "mask": 0.18, "dry": 0.3}
STAND_INS = {"dry": 0.15, "mask": 0.15, "partial": 0.3, "gate": 0.15, "untouched": 0.25}


def _enhance(rng, name, case):
    original, dry, rate = case.original, case.dry, case.rate
    match name:
        case "untouched":
            return original
        case "dry":
            return dry
        case "partial":
            return dry + (original - dry) * np.float32(10 ** (rng.uniform(-35, -6) / 20))
        case "gate":
            return devices.denoise_crudely(rng, original, rate)
        case "mask":
            stft = Stft(rate)
            mixed, wanted = analyse(stft, original), np.abs(analyse(stft, dry)) ** 2
            size = rng.integers(1, 4, 2)
            ratio = ndimage.uniform_filter(
                np.minimum(wanted / (np.abs(mixed) ** 2 + 1e-12), 1), size
            )
            mask = np.maximum(ratio, 1e-6) ** rng.uniform(0.5, 1)
            return synthesise(stft, mixed * mask, len(original))
        case "first stage":
            with torch.inference_mode():
                first = _model("compact").network.regression
                return first(torch.from_numpy(original)[None], rate)[0].numpy()
    return _model(name).enhance(original, rate)


@functools.cache
def _model(name):
    return enhancer.load(name, "cpu")
