"""Scoring clips: the work that `score` gives to each of its processes."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from catalogs.audio.decode import UnreadableAudio, read_audio, stream_audio
from catalogs.clip import LONGEST_CLIP, AudioRef, Clip, Seconds
from configs.errors import SettingsError, SpeechwashError
from configs.scoring import ScoreSettings
from enhancer.judges.parts import Unscorable
from enhancer.metrics.catalogue import CATALOGUE, Measure, Sample
from enhancer.metrics.references import Job


@dataclass
class ClipScores:
    id: str
    language: str
    duration: Seconds | None = None
    values: dict[str, float] = field(default_factory=dict)  # By column.
    problems: dict[str, str] = field(default_factory=dict)  # Why a metric has no value, by name.


def find_missing(settings: ScoreSettings, names: Sequence[str]) -> dict[str, str]:
    """Load each metric, and give the reason for each that cannot be had."""
    missing = {}
    for name in names:
        try:
            _load(name, settings)
        except SettingsError:
            raise
        except (SpeechwashError, OSError) as error:
            missing[name] = str(error)
    return missing


def score_clips(
    settings: ScoreSettings, names: Sequence[str], jobs: Sequence[Job]
) -> list[ClipScores]:
    return [_score(settings, names, job) for job in jobs]


def _score(settings: ScoreSettings, names: Sequence[str], job: Job) -> ClipScores:
    scores = ClipScores(job.clip.id, job.clip.language)
    parts: dict[str, list[tuple[np.ndarray, Seconds]]] = {name: [] for name in names}
    try:
        for sample, no_reference, is_whole in _samples(job):
            seconds = len(sample.waveform) / sample.rate
            scores.duration = (scores.duration or 0) + seconds
            for name in names:
                try:
                    if not is_whole and (CATALOGUE[name].needs_reference or name == "cacc"):
                        raise Unscorable(f"the clip is longer than {LONGEST_CLIP / 60:.0f} minutes")
                    if CATALOGUE[name].needs_reference and no_reference:
                        raise Unscorable(no_reference)
                    values = np.atleast_1d(_load(name, settings)(sample))
                    if not np.isfinite(values).all():
                        raise Unscorable("the result is not finite")
                    parts[name].append((values, seconds))
                except Unscorable as error:
                    scores.problems[name] = str(error)
    except UnreadableAudio as error:
        return ClipScores(scores.id, scores.language, problems=dict.fromkeys(names, error.reason))
    for name, scored in parts.items():
        if scored:
            scores.problems.pop(name, None)
            values, weights = zip(*scored, strict=True)
            means = np.average(values, axis=0, weights=weights).tolist()
            scores.values |= zip(CATALOGUE[name].columns(settings), means, strict=True)
    return scores


def _samples(job: Job) -> Iterator[tuple[Sample, str | None, bool]]:
    """The clip, why it has no reference, and whether it is whole: a long one comes in parts."""
    rate, blocks = stream_audio(_audio_of(job.clip), LONGEST_CLIP)
    first, second = next(blocks), next(blocks, None)
    if second is not None:
        for block in chain([first, second], blocks):
            yield Sample(block, rate), None, False
        return
    clip, reference, problem = job.clip, None, job.unpaired
    text, language = clip.text, clip.language
    if job.reference:
        text = text or job.reference.text
        language = job.reference.language if language == "und" else language
        try:
            reference = read_audio(_audio_of(job.reference), LONGEST_CLIP)
        except UnreadableAudio as error:
            problem = f"its reference: {error.reason}"
    yield Sample(first, rate, reference, text, language), problem, True


def _audio_of(clip: Clip) -> AudioRef:
    if clip.problem:
        raise UnreadableAudio(clip.problem)
    return clip.audio


@functools.cache
def _load(name: str, settings: ScoreSettings) -> Measure:
    from enhancer.inference.devices import resolve_device

    return CATALOGUE[name].load(settings, str(resolve_device(settings.device)))
