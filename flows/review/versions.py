"""Making a version of a clip that the output does not hold, with the run's steps and settings."""

import threading
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

from pydantic import ValidationError

from catalogs.store import schema
from catalogs.store.originals import check_source, source_entry
from catalogs.store.reader import CleanedCorpus
from configs.cleaning import CleanSettings
from configs.errors import SpeechwashError
from configs.user_code import UserFunction
from flows.cleaning.sequence import our_columns, steps_for
from flows.cleaning.step import AudioClip, Models, Step
from flows.cleaning.steps.decode import Decode
from flows.cleaning.steps.enhance import Enhance
from flows.cleaning.steps.user import UserStep

Outcome = Literal["enhanced", "original"]

# The first has run, the reviewer is the filter, and the rest compare a clip with others.
_NEVER = {"decode", "filter", "fingerprint", "embed_voice"}
# What these found holds for either version.
_JUDGING = {"hear", "guard", "note_reading", "verbalise"}


class NoSuchVersion(SpeechwashError):
    """The version that was asked for cannot be made."""


class Versions:
    """Models are loaded when they are first needed. Threads may share it."""

    def __init__(self, corpus: CleanedCorpus, device: str = "auto") -> None:
        self._corpus, self._device = corpus, device
        self._one_at_a_time = threading.Lock()

    @cached_property
    def _judging(self) -> Models:
        stored = self._corpus.run["settings"]
        known = {name: stored[name] for name in stored.keys() & CleanSettings.model_fields.keys()}
        try:
            return Models(CleanSettings.model_validate(known | {"device": self._device}))
        except ValidationError as error:
            raise NoSuchVersion(f"The output's settings cannot be used: {error}") from None

    @cached_property
    def _obeying(self) -> Models:
        """Without the guard's checks, and so without the wait for their models."""
        settings = self._judging.settings
        guard = settings.guard.model_copy(update={"mode": "off"})
        return Models(settings.model_copy(update={"guard": guard}))

    def source(self, path: str, clip_id: str) -> AudioClip:
        """The clip of the file at `path`, as it was before any step but the first."""
        entry = source_entry(self._corpus, path, clip_id)
        check_source(self._corpus, entry)
        columns = schema.source_columns(entry.clip.columns, our_columns())
        clip = AudioClip.listed(replace(entry.clip, problem=None), columns)
        Decode(self._obeying.settings).run([clip], self._obeying)
        if clip.problem:
            raise NoSuchVersion(f"Its source cannot be read: {clip.problem}.")
        return clip

    def enhance(self, clip: AudioClip) -> None:
        with self._one_at_a_time:
            Enhance(self._obeying.settings).run([clip], self._obeying)

    def finish(self, clip: AudioClip, outcome: Outcome | None, row: Mapping[str, Any]) -> None:
        """Take a clip from `source` to its stored form. Without an `outcome`, the guard chooses."""
        models = self._obeying if outcome else self._judging
        functions = [UserFunction.find(name) for name in models.settings.steps]
        skipped = set(_NEVER)
        if outcome:
            skipped |= _JUDGING | ({"enhance"} if outcome == "original" else set())
            clip.outcome, clip.text, clip.language = outcome, row["text"], row["language"]
        clip.speaker = row["_speaker"] or clip.speaker
        with self._one_at_a_time:
            for step in steps_for(models.settings, functions):
                if step.name == "rescore" and outcome:  # It passes over what the guard has scored.
                    clip.waveform = clip.waveform.copy()
                if step.name not in skipped:
                    _run(step, clip, models)


def _run(step: Step, clip: AudioClip, models: Models) -> None:
    step.run([clip], models)
    if clip.problem and not (step.name == "hear" or isinstance(step, UserStep)):
        raise NoSuchVersion(f"It cannot be stored: {clip.problem}.")
    clip.problem = None
