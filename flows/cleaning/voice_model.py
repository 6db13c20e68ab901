"""Which speaker model an output uses, and what a run needs to know of it."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from catalogs.audio.decode import UnreadableAudio, read_audio
from catalogs.clip import LONGEST_CLIP, Seconds
from configs.cleaning import CleanSettings
from configs.errors import MissingExtraError, SettingsError
from configs.shaping import sample_name
from enhancer.judges import vad
from enhancer.judges.pretrained import ModelUnavailable
from flows.cleaning.models import ENHANCER, SPEAKER_ENCODER
from flows.cleaning.step import Models

if TYPE_CHECKING:
    from enhancer.judges.speakers.encoder import Scale

_LEAST_SAMPLE: Seconds = 1.0  # Of speech.
_HEARD_SAMPLE: Seconds = 60.0


@dataclass(frozen=True)
class VoiceFacts:
    scale: "Scale"
    samples: tuple[tuple[str, tuple[float, ...]], ...]  # The name and embedding of each `like`.


def with_voice_model(settings: CleanSettings, earlier: Mapping[str, Any] | None) -> CleanSettings:
    """The settings with `speakers.model` filled in. `earlier` is the output's run.json."""
    speakers = settings.speakers
    if speakers.model or not speakers.needs_voices:
        return settings
    # A similarity means nothing without its model: the output's, or else Resemblyzer.
    may_change = settings.redo and not speakers.similarity
    model = settings.guard.speaker_model or _model_of_stored_voices(earlier, may_change)
    model = model or ("resemblyzer" if speakers.similarity else _best_at_hand())
    return settings.model_copy(update={"speakers": speakers.model_copy(update={"model": model})})


def _model_of_stored_voices(run: Mapping[str, Any] | None, redo: bool) -> str | None:
    """Embeddings of two models cannot be compared, so only a new beginning may change it."""
    if not run or (redo and (run["finished"] or not run.get("redoing", True))):
        return None
    speakers, given = run["settings"]["speakers"], run.get("recipe", {}).get("given", ())
    was_named = "speakers.model" in given or "guard.speaker_model" in given
    if was_named or not (speakers["cluster"] or speakers.get("verify")):
        return None
    return speakers.get("model", "resemblyzer")  # Release 0.1.0 had no other default.


def _best_at_hand() -> str:
    from enhancer.judges.speakers.encoder import fetch_speaker_model

    try:
        fetch_speaker_model("campplus")
    except ModelUnavailable as error:
        advice = "give a file of it as speakers.model"
        try:
            fetch_speaker_model("resemblyzer")
        except MissingExtraError:
            raise ModelUnavailable(
                f"{error}\nTo do without the Hub, {advice}, or install Resemblyzer: "
                'pip install ".[speakers]" in the speechwash checkout.'
            ) from error
        print(
            f"{error}\nThis output will use Resemblyzer, which tells similar voices apart "
            f"less surely than CAM++. For CAM++, {advice}.",
            file=sys.stderr,
        )
        return "resemblyzer"
    return "campplus"


def voice_facts(models: Models) -> VoiceFacts:
    samples = tuple(
        (sample_name(path), _embed(path, models)) for path in models.settings.speakers.like
    )
    return VoiceFacts(models[SPEAKER_ENCODER].scale, samples)


def _embed(path: str, models: Models) -> tuple[float, ...]:
    """Enhanced, like the clips that it is compared with."""
    try:
        waveform, rate = read_audio(Path(path).expanduser(), LONGEST_CLIP)
    except UnreadableAudio as error:
        raise SettingsError(f"speakers.like: {path} cannot be read ({error.reason}).") from None
    waveform = waveform[: int(_HEARD_SAMPLE * rate)]
    if vad.seconds_of_speech(vad.speech_probabilities(waveform, rate)) < _LEAST_SAMPLE:
        raise SettingsError(f"speakers.like: {path} begins with under a second of speech.")
    enhanced = models[ENHANCER].model.enhance(waveform, rate)
    return tuple(models[SPEAKER_ENCODER].embed_for_naming(enhanced, rate).tolist())
