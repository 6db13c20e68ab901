"""The models that more than one part of cleaning uses."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import enhancer
from catalogs.store.disclosure import model_label
from configs.cleaning import CleanSettings
from configs.guard import GuardSettings
from configs.judges import DEFAULT_SPEAKER_MODEL, RecogniserSettings
from enhancer.inference.base import Enhancer
from enhancer.inference.loading import fetch_weights, find_weights
from enhancer.judges.pretrained import ModelUnavailable
from flows.cleaning.step import Model, Models

if TYPE_CHECKING:
    from enhancer.judges.asr.recogniser import Recogniser
    from enhancer.judges.meter import ClipMeter
    from enhancer.judges.speakers.diarisation import Diariser
    from enhancer.judges.speakers.encoder import SpeakerEncoder
    from flows.cleaning.guard.guard import Guard

_LARGER_WHISPERS = tuple(f"openai/whisper-{size}" for size in ("small", "medium", "large"))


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


def listens_for_sentences(settings: CleanSettings) -> bool:
    return settings.transcribe and settings.segment.sentence_ends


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


def _punctuator_settings(settings: CleanSettings) -> RecogniserSettings:
    """One worker hears a whole recording, only for its full stops, so a large Whisper is spared."""
    own = settings.guard.recogniser
    smaller = {"model": "openai/whisper-base", "revision": None}
    return own.model_copy(update=smaller) if own.model.startswith(_LARGER_WHISPERS) else own


def _load_punctuator(models: Models) -> "Recogniser":
    from enhancer.judges.asr.recogniser import Recogniser

    wanted = _punctuator_settings(models.settings)
    is_shared = wanted == models.settings.guard.recogniser
    return models[RECOGNISER] if is_shared else Recogniser(wanted, models.settings.device)


def _fetch_punctuator(settings: CleanSettings) -> None:
    from enhancer.judges.asr.recogniser import fetch_recogniser

    try:
        fetch_recogniser(_punctuator_settings(settings))
    except ModelUnavailable as error:
        advice = "To cut at pauses instead, set segment.sentence_ends=false."
        raise ModelUnavailable(f"{error}\n{advice}") from error


def _speaker_model(settings: CleanSettings) -> str:
    return settings.speakers.model or DEFAULT_SPEAKER_MODEL


def _fetch_speaker_encoder(settings: CleanSettings) -> None:
    from enhancer.judges.speakers.encoder import fetch_speaker_model

    fetch_speaker_model(_speaker_model(settings))


def _load_speaker_encoder(models: Models) -> "SpeakerEncoder":
    from enhancer.judges.speakers.encoder import load_speaker_encoder

    return load_speaker_encoder(_speaker_model(models.settings), models.settings.device)


def _load_diariser(models: Models) -> "Diariser":
    from enhancer.judges.speakers.activity import TurnModel
    from enhancer.judges.speakers.diarisation import Diariser

    return Diariser(TurnModel(models.settings.speakers.turn_model), models[SPEAKER_ENCODER])


def _fetch_turn_model(settings: CleanSettings) -> None:
    from enhancer.judges.speakers.activity import fetch_turn_model

    try:
        fetch_turn_model(settings.speakers.turn_model)
    except ModelUnavailable as error:
        advice = "speakers.turn_model takes an ONNX file of pyannote's segmentation 3.0."
        raise ModelUnavailable(f"{error}\n{advice}") from error


def _load_meter(models: Models) -> "ClipMeter":
    from enhancer.inference.devices import resolve_device
    from enhancer.judges.meter import ClipMeter

    return ClipMeter(device=resolve_device(models.settings.device))


ENHANCER = Model(_load_enhancer, lambda settings: fetch_weights(settings.model))
GUARD = Model(_load_guard, _fetch_guard)
METER = Model(_load_meter)
RECOGNISER = Model(lambda models: models[GUARD].recogniser, _fetch_recogniser)
PUNCTUATOR = Model(_load_punctuator, _fetch_punctuator)
SPEAKER_ENCODER = Model(_load_speaker_encoder, _fetch_speaker_encoder)
DIARISER = Model(_load_diariser, _fetch_turn_model)
