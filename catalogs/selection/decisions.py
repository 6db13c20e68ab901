"""What a reviewer decided: a file in the output that is only appended to, a line a decision.

A decision names its clip by id, so it outlasts the Parquet files. `clean` never touches the folder.
"""

import hashlib
import io
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

import soundfile
from filelock import FileLock
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from catalogs.store.folder import OutputError, OutputFolder
from catalogs.store.reader import CleanedCorpus

FORMAT_VERSION = 1
DECISIONS = "review/decisions.jsonl"
TAKES = "review/takes"


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Take(_Record):
    """Finished audio that the Parquet files do not hold. `store_take` makes one."""

    digest: str = Field(pattern=r"^[0-9a-f]{64}$")  # SHA-256 of the FLAC file, and its name.
    outcome: Literal["enhanced", "original"]
    duration: float
    sample_rate: int
    columns: dict[str, Any] = {}  # What was measured on this audio, such as `mos_after`.
    # Of a dropped clip, whose row has none: `text`, `speaker`, `split` and the source's columns.
    labels: dict[str, Any] | None = None
    output: dict[str, Any] = {}  # The `output` settings that it was finished with.

    @property
    def path(self) -> str:
        return f"{TAKES}/{self.digest}.flac"


class Keep(_Record):
    """Overrules our own doubts. A dropped clip also needs a take, with labels."""

    kind: Literal["keep"] = "keep"
    clip: str
    take: Take | None = None


class Reject(_Record):
    kind: Literal["reject"] = "reject"
    clip: str


class UseTake(_Record):
    """The other version of a clip. None goes back to the stored one."""

    kind: Literal["take"] = "take"
    clip: str
    take: Take | None


class CorrectText(_Record):
    kind: Literal["text"] = "text"
    clip: str
    text: str
    text_spoken: str | None = None  # None: trainers get `text` as it is.


class RenameVoices(_Record):
    """Voices that get the same name are merged. `ClipTable.renaming` makes one."""

    kind: Literal["rename"] = "rename"
    # By stored name, some of the voice's clips: a redo may number its voices another way.
    voices: dict[str, list[str]]
    name: str = Field(pattern=r"\S")


class Undo(_Record):
    """Takes back the latest decision that still stands."""

    kind: Literal["undo"] = "undo"


Decision = Keep | Reject | UseTake | CorrectText | RenameVoices | Undo
DECISION: TypeAdapter[Decision] = TypeAdapter(Annotated[Decision, Field(discriminator="kind")])


@dataclass(frozen=True)
class ClipDecisions:
    """The last word on one clip."""

    verdict: Literal["keep", "reject"] | None = None
    take: Take | None = None
    correction: CorrectText | None = None


@dataclass(frozen=True)
class Decisions:
    """The state that a list of decisions leads to."""

    standing: list[Decision] = field(default_factory=list)  # Not undone, the latest last.
    clips: dict[str, ClipDecisions] = field(default_factory=dict)
    renames: list[RenameVoices] = field(default_factory=list)

    @classmethod
    def after(cls, decisions: Iterable[Decision]) -> "Decisions":
        state = cls()
        for decision in decisions:
            if isinstance(decision, Undo):
                del state.standing[-1:]
            else:
                state.standing.append(decision)
        for decision in state.standing:
            if isinstance(decision, RenameVoices):
                state.renames.append(decision)
            elif not isinstance(decision, Undo):
                so_far = state.clips.get(decision.clip, ClipDecisions())
                state.clips[decision.clip] = _with(so_far, decision)
        return state


def _with(clip: ClipDecisions, decision: Keep | Reject | UseTake | CorrectText) -> ClipDecisions:
    match decision:
        case Keep(take=take):
            return replace(clip, verdict="keep", take=take or clip.take)
        case Reject():
            return replace(clip, verdict="reject")
        case UseTake(take=take):
            return replace(clip, take=take)
        case CorrectText():
            return replace(clip, correction=decision)


def read_decisions(folder: OutputFolder) -> Decisions:
    """A damaged line is an error: passing over it could publish a clip that was rejected."""
    lines = _whole_lines(_content(folder)).split(b"\n")
    return Decisions.after(
        _parse(line, f"Line {number:,} of {folder}/{DECISIONS}")
        for number, line in enumerate(lines, 1)
        if line.strip()
    )


def append_decision(folder: OutputFolder, decision: Decision) -> None:
    """It is on the disk when this returns."""
    time = datetime.now(UTC).isoformat(timespec="seconds")
    entry = {"format_version": FORMAT_VERSION, "time": time, **decision.model_dump(mode="json")}
    line = json.dumps(entry, ensure_ascii=False).encode(errors="replace") + b"\n"
    if not folder.is_local:  # An object store cannot append, and replaces a file whole.
        folder.write(DECISIONS, _whole_lines(_content(folder)) + line)
        return
    path = Path(folder.path(DECISIONS))
    path.parent.mkdir(exist_ok=True)
    with FileLock(path.with_name(".lock")), path.open("ab") as file:
        content = path.read_bytes()
        whole = _whole_lines(content)
        if len(whole) < len(content):
            file.truncate(len(whole))
        file.write(whole[len(content) :] + line)
        file.flush()
        os.fsync(file.fileno())


def store_take(
    corpus: CleanedCorpus,
    flac: bytes,
    outcome: Literal["enhanced", "original"],
    columns: dict[str, Any] | None = None,
    labels: dict[str, Any] | None = None,
) -> Take:
    """Store mono FLAC, finished with the output's settings. It counts once a decision names it."""
    audio = soundfile.info(io.BytesIO(flac))
    take = Take(
        digest=hashlib.sha256(flac).hexdigest(),
        outcome=outcome,
        duration=audio.frames / audio.samplerate,
        sample_rate=audio.samplerate,
        columns=columns or {},
        labels=labels,
        output=corpus.run["settings"].get("output", {}),
    )
    corpus.folder.write(take.path, flac)
    return take


def read_take(folder: OutputFolder, take: Take, clip: str) -> bytes:
    flac = folder.read(take.path) if folder.exists(take.path) else b""
    if hashlib.sha256(flac).hexdigest() != take.digest:
        raise OutputError(
            f"{take.path} of {folder}, the version chosen for {clip}, is missing or damaged. "
            "Choose it again in `speechwash review`."
        )
    return flac


def _content(folder: OutputFolder) -> bytes:
    return folder.read(DECISIONS) if folder.exists(DECISIONS) else b""


def _whole_lines(content: bytes) -> bytes:
    """Without a last line that a kill cut short. One that only lacks its line end gets it."""
    last = content.rpartition(b"\n")[2]
    try:
        json.loads(last)
    except ValueError:
        return content.removesuffix(last)
    return content + b"\n"


def _parse(line: bytes, place: str) -> Decision:
    try:
        entry = json.loads(line)
        if entry["format_version"] > FORMAT_VERSION:
            raise OutputError(f"{place} is from a later version of speechwash. Upgrade to read it.")
        return DECISION.validate_python(entry)
    except (ValidationError, ValueError, TypeError, KeyError):
        raise OutputError(f"{place} is damaged. Mend that line, or delete it.") from None
