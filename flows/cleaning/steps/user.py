"""A function of the user's as a step: it gives a clip columns, or a reason to drop it."""

import json
import math
import reprlib
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from catalogs.audio.decode import read_audio
from catalogs.store.schema import is_score
from configs.cleaning import CleanSettings
from configs.user_code import UserCodeError, UserFunction
from flows.cleaning.step import AudioClip, Measurement, Models

# No columns of ours, but exports write them, and a trainer would misread a step's.
_IN_EXPORTS = {"split", "offset", "file_name", "audio_filepath"}


class UserStep(Measurement):
    """Its columns are known only as it returns them, and their types once they are stored."""

    reads_columns = True

    def __init__(
        self, settings: CleanSettings, function: UserFunction, ours: Collection[str]
    ) -> None:
        super().__init__(settings)
        self.name, self.version = function.name, function.code_digest()
        self.columns = {}
        self._function, self._ours = function, {*ours, *_IN_EXPORTS}

    def run(self, clips: Sequence[AudioClip], models: Models) -> None:
        function = self._function.load()
        for clip in clips:
            where, given = f"On clip '{clip.id}', {self.name}", _copy_as_stored(clip)
            try:
                result = function(given)
            except (Exception, SystemExit) as error:
                raise UserCodeError(f"{where} raised {self._function.explain(error)}") from error
            try:
                self._apply(result, clip)
            except (TypeError, ValueError) as error:
                raise UserCodeError(f"{where} returned {error}") from None

    def _apply(self, result: object, clip: AudioClip) -> None:
        if isinstance(result, str) and result.partition(": ")[0].strip():
            clip.problem = str(result)
        elif isinstance(result, Mapping):
            for name in result:
                self._check_name(name, clip)
            clip.columns |= {str(name): _plain(name, value) for name, value in result.items()}
            self.columns = {**self.columns, **dict.fromkeys(map(str, result), "null")}
        elif result is not None:
            raise TypeError(
                f"{reprlib.repr(result)}. A step returns a dict of new columns, "
                "a reason to drop the clip, or None."
            )

    def _check_name(self, name: object, clip: AudioClip) -> None:
        if not (isinstance(name, str) and name.isidentifier()):
            raise ValueError(f"the column {name!r}. Name it with letters, digits and underscores.")
        if name in self._ours:
            raise ValueError(f"the column '{name}', which is speechwash's. Choose another name.")
        if name in clip.columns:
            raise ValueError(
                f"the column '{name}', which the source or another step has. Choose another name."
            )


def _copy_as_stored(clip: AudioClip) -> AudioClip:
    """The same whether the step runs with the cleaning or later, and safe for it to change."""
    labels = clip.text, clip.speaker, clip.language, clip.split
    copy = AudioClip(clip.id, clip.audio, clip.source, *labels, dict(clip.columns))
    copy.waveform, copy.sample_rate = read_audio(clip.flac)
    copy.outcome, copy.reason, copy.guard = clip.outcome, clip.reason, clip.guard
    return copy


def _plain(name: str, value: Any) -> Any:
    """A value for a cell. Lists and mappings become JSON text, as a source's do."""
    try:
        text = json.dumps(value, ensure_ascii=False, default=lambda array: array.tolist())
        plain = json.loads(text.encode())
    except (AttributeError, TypeError, ValueError):
        raise TypeError(
            f"{reprlib.repr(value)} for the column '{name}'. "
            "Give a number, text, True or False, None, or a list or dict of those."
        ) from None
    if is_score(name) and (isinstance(plain, bool) or not isinstance(plain, int | float | None)):
        raise TypeError(
            f"{reprlib.repr(value)} for the column '{name}'. "
            "One whose name ends in _before or _after is a score, and holds numbers."
        )
    if isinstance(plain, float) and math.isnan(plain):
        return None
    return text if isinstance(plain, list | dict) else plain
