"""What a worker is told about a run, and the models that it keeps between shards."""

import functools
import importlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

import enhancer
from catalogs.clip import Clip
from catalogs.store.schema import ColumnTypes
from configs.cleaning import CleanSettings
from configs.guard import GuardSettings
from configs.judges import DEFAULT_SPEAKER_MODEL
from enhancer.inference.base import ModelError
from enhancer.inference.loading import SHIPPED_MODELS, fetch_weights, find_weights
from enhancer.judges.pretrained import ModelUnavailable

if TYPE_CHECKING:
    from enhancer.judges.speakers.encoder import SpeakerEncoder


@dataclass(frozen=True)
class Job:
    """The same for every shard. It holds paths and settings, never audio."""

    output: str
    settings: CleanSettings
    weights: str  # The digest that the worker's model must have.
    recipe: str
    lease: str
    columns: ColumnTypes


class Models:
    def __init__(self, settings: CleanSettings) -> None:
        from enhancer.inference.devices import resolve_device
        from enhancer.weights.checkpoint import file_digest
        from flows.cleaning.guard.guard import Guard

        self._settings = settings
        self.enhancer = enhancer.load(
            settings.model,
            settings.device,
            settings.exit_layer,
            settings.look_ahead,
            settings.precision,
        )
        # Of the file alone, which a coordinator can check without the GPU that a precision needs.
        rounded = getattr(self.enhancer, "precision", "float32") != "float32"
        self.weights = (
            file_digest(find_weights(settings.model)) if rounded else self.enhancer.digest
        )
        self.on_gpu = resolve_device(settings.device).type == "cuda"
        every_clip = settings.filters.min_dnsmos is not None
        self.guard = Guard(guard_settings(settings), settings.device, dnsmos_on_all=every_clip)

    @functools.cached_property
    def speaker_encoder(self) -> "SpeakerEncoder":
        from enhancer.judges.speakers.encoder import load_speaker_encoder

        name = self._settings.guard.speaker_model or DEFAULT_SPEAKER_MODEL
        return load_speaker_encoder(name, self._settings.device)


def guard_settings(settings: CleanSettings) -> GuardSettings:
    """Without a model there is nothing to guard against, and so nothing to download."""
    return settings.guard.model_copy(update={"mode": "off"} if settings.model == "none" else {})


def needs_transcripts(settings: CleanSettings) -> bool:
    return settings.transcribe or settings.filters.max_mismatch is not None


@functools.lru_cache(maxsize=1)
def _load(settings_json: str) -> Models:
    return Models(CleanSettings.model_validate_json(settings_json))


def load_models(settings: CleanSettings) -> Models:
    return _load(settings.model_dump_json(exclude={"source", "executor", "publish"}))


def models_for(job: Job) -> Models:
    """A cluster's worker outlives a run, and may hold weights that have since been replaced."""
    if load_models(job.settings).weights != job.weights:
        _load.cache_clear()
    models = load_models(job.settings)
    if models.weights != job.weights:
        raise ModelError(
            f"A worker found other weights for '{job.settings.model}' than the run began with. "
            "Give every machine the same speechwash and the same model."
        )
    return models


@dataclass(frozen=True)
class ModelFacts:
    name: str
    digest: str
    speaker_threshold: float | None


def check_models(settings: CleanSettings) -> ModelFacts:
    """Load what the run needs, so that a missing piece stops it at the start."""
    models = load_models(settings)
    threshold = models.speaker_encoder.threshold if settings.speakers.cluster else None
    return ModelFacts(models.enhancer.name, models.weights, threshold)


def load_what_is_at_hand(settings: CleanSettings) -> None:
    """A head start that downloads nothing: downloads are the coordinator's to announce."""
    for module in ("shard", "clips"):
        importlib.import_module(f"{__package__}.{module}")
    if uses_recogniser(settings):
        importlib.import_module("transformers.models.whisper.modeling_whisper")
    if settings.model in SHIPPED_MODELS:  # Its first call loads the compiled kernels.
        enhancer.load(settings.model, settings.device).enhance(np.ones(1600, np.float32), 16_000)


def fetch_models(settings: CleanSettings) -> None:
    """Download in the coordinator, which has the terminal and perhaps the only internet."""
    fetch_weights(settings.model)
    if needs_transcripts(settings):
        _fetch_recogniser(settings)
    elif uses_recogniser(settings):
        try:
            _fetch_recogniser(settings)
        except ModelUnavailable as error:
            raise ModelUnavailable(f"{error}\nTo clean without it, use --guard signal.") from error


def fetch_aligner(settings: CleanSettings, recordings: Iterable[Clip]) -> None:
    """Whether any recording needs listening to is known only once the source is listed."""
    timed_too = bool(settings.segment.check_captions)
    if any(timed_too if clip.captions else clip.text for clip in recordings):
        _fetch_recogniser(settings)


def uses_recogniser(settings: CleanSettings) -> bool:
    return guard_settings(settings).mode == "full" or needs_transcripts(settings)


def _fetch_recogniser(settings: CleanSettings) -> None:
    from enhancer.judges.asr.recogniser import fetch_recogniser

    fetch_recogniser(settings.guard.recogniser)
