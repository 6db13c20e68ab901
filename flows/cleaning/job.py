"""What a worker is told about a run, and how it comes by its models."""

import functools
import importlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

import enhancer
from catalogs.clip import Clip
from catalogs.store.schema import ColumnTypes
from configs.cleaning import CleanSettings
from configs.user_code import UserFunction
from enhancer.inference.base import ModelError
from enhancer.inference.loading import SHIPPED_MODELS
from flows.cleaning.models import (
    DIARISER,
    ENHANCER,
    PUNCTUATOR,
    RECOGNISER,
    listens_for_sentences,
    uses_recogniser,
)
from flows.cleaning.sequence import steps_for
from flows.cleaning.step import Models, Step
from flows.cleaning.voice_model import VoiceFacts, voice_facts


@dataclass(frozen=True)
class Job:
    """The same for every shard. It holds paths and settings, never audio."""

    output: str
    settings: CleanSettings
    weights: str  # The digest that the worker's model must have.
    recipe: str
    lease: str
    columns: ColumnTypes
    functions: tuple[UserFunction, ...] = ()  # The user's steps.
    first_model: str = ""  # Of the rows that were stored before there was a `model` column.
    voices: VoiceFacts | None = None

    def steps(self) -> list[Step]:
        return steps_for(self.settings, self.functions)


@functools.lru_cache(maxsize=1)
def _models(settings_json: str) -> Models:
    return Models(CleanSettings.model_validate_json(settings_json))


def _models_of(settings: CleanSettings) -> Models:
    of_one_run = {"source", "executor", "publish", "steps", "prune_steps"}
    return _models(settings.model_dump_json(exclude=of_one_run))


def models_for(job: Job) -> Models:
    """A cluster's worker outlives a run, and may hold weights that have since been replaced."""
    if _models_of(job.settings)[ENHANCER].digest != job.weights:
        _models.cache_clear()
    models = _models_of(job.settings)
    if models[ENHANCER].digest != job.weights:
        raise ModelError(
            f"A worker found other weights for '{job.settings.model}' than the run began with. "
            "Give every machine the same speechwash and the same model."
        )
    return models


@dataclass(frozen=True)
class ModelFacts:
    name: str
    digest: str
    voices: VoiceFacts | None


def check_models(settings: CleanSettings, functions: tuple[UserFunction, ...] = ()) -> ModelFacts:
    """Load what the run needs, so that a missing piece stops it at the start."""
    for function in functions:
        function.load()
    models = _models_of(settings)
    for step in steps_for(settings):
        for model in step.models:
            models[model]
    voices = voice_facts(models) if settings.speakers.needs_voices else None
    return ModelFacts(models[ENHANCER].model.name, models[ENHANCER].digest, voices)


def load_what_is_at_hand(settings: CleanSettings) -> None:
    """A head start that downloads nothing: downloads are the coordinator's to announce."""
    for module in ("shard", "guard.guard"):
        importlib.import_module(f"{__package__}.{module}")
    if uses_recogniser(settings):
        importlib.import_module("transformers.models.whisper.modeling_whisper")
    if settings.model in SHIPPED_MODELS:  # Its first call loads the compiled kernels.
        enhancer.load(settings.model, settings.device).enhance(np.ones(1600, np.float32), 16_000)


def fetch_models(settings: CleanSettings) -> None:
    """Download in the coordinator, which has the terminal and perhaps the only internet."""
    for model in dict.fromkeys(model for step in steps_for(settings) for model in step.models):
        model.fetch(settings)


def fetch_for_cutting(settings: CleanSettings, recordings: Sequence[Clip]) -> None:
    """Whether any recording needs listening to is known only once the source is listed."""
    timed_too = bool(settings.segment.check_captions)
    if any(timed_too if clip.captions else clip.text for clip in recordings):
        RECOGNISER.fetch(settings)
    if listens_for_sentences(settings) and not all(c.text or c.captions for c in recordings):
        PUNCTUATOR.fetch(settings)
    if settings.speakers.needs_voices and recordings:
        DIARISER.fetch(settings)
