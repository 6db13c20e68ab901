"""The models that more than one part of cleaning uses."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import enhancer
from catalogs.store.disclosure import model_label
from configs.cleaning import CleanSettings
from configs.guard import GuardSettings
from configs.judges import DEFAULT_SPEAKER_MODEL
from enhancer.inference.base import Enhancer
from enhancer.inference.loading import fetch_weights, find_weights
from enhancer.judges.pretrained import ModelUnavailable
from flows.cleaning.step import Model, Models

if TYPE_CHECKING:
    from enhancer.judges.speakers.encoder import SpeakerEncoder
    from flows.cleaning.guard.guard import Guard


@dataclass(frozen=True)
class LoadedEnhancer:
    model: Enhancer
    digest: str  # Of the weights alone, which a coordinator can check without a GPU.
    on_gpu: bool

    @property
    def label(self) -> str:
        return model_label(self.model.name, self.digest)


def _load_enhancer(models: Models) -> LoadedEnhancer:
    from enhancer.inference.devices import resolve_device
    from enhancer.weights.checkpoint import file_digest

    settings = models.settings
    model = enhancer.load(
        settings.model,
        settings.device,
        settings.exit_layer,
        settings.look_ahead,
        settings.precision,
    )
    rounded = getattr(model, "precision", "float32") != "float32"
    digest = file_digest(find_weights(settings.model)) if rounded else model.digest
    return LoadedEnhancer(model, digest, resolve_device(settings.device).type == "cuda")


def guard_settings(settings: CleanSettings) -> GuardSettings:
    """Without a model there is nothing to guard against, and so nothing to download."""
    return settings.guard.model_copy(update={"mode": "off"} if settings.model == "none" else {})


def needs_transcripts(settings: CleanSettings) -> bool:
    return settings.transcribe or settings.filters.max_mismatch is not None


def uses_recogniser(settings: CleanSettings) -> bool:
    return guard_settings(settings).mode == "full" or needs_transcripts(settings)


def _load_guard(models: Models) -> "Guard":
    from flows.cleaning.guard.guard import Guard

    settings = models.settings
    every_clip = settings.filters.min_dnsmos is not None
    return Guard(guard_settings(settings), settings.device, dnsmos_on_all=every_clip)


def _fetch_guard(settings: CleanSettings) -> None:
    if guard_settings(settings).mode == "full":
        try:
            _fetch_recogniser(settings)
        except ModelUnavailable as error:
            raise ModelUnavailable(f"{error}\nTo clean without it, use --guard signal.") from error


def _fetch_recogniser(settings: CleanSettings) -> None:
    from enhancer.judges.asr.recogniser import fetch_recogniser

    fetch_recogniser(settings.guard.recogniser)


def _load_speaker_encoder(models: Models) -> "SpeakerEncoder":
    from enhancer.judges.speakers.encoder import load_speaker_encoder

    name = models.settings.guard.speaker_model or DEFAULT_SPEAKER_MODEL
    return load_speaker_encoder(name, models.settings.device)


ENHANCER = Model(_load_enhancer, lambda settings: fetch_weights(settings.model))
GUARD = Model(_load_guard, _fetch_guard)
RECOGNISER = Model(lambda models: models[GUARD].recogniser, _fetch_recogniser)
SPEAKER_ENCODER = Model(_load_speaker_encoder)
