"""The arguments of the `tts` commands, and the settings and corpora that they stand for."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from configs.errors import SettingsError
from flows.cli.options import local
from flows.cli.selection_options import SelectionFlags, under

if TYPE_CHECKING:
    from configs.tts import TtsSettings
    from tts_eval.experiment import Experiment

Original = Annotated[
    str, typer.Argument(metavar="ORIGINAL", help="The corpus, as it was given to clean.")
]
Cleaned = Annotated[
    str,
    typer.Argument(metavar="CLEANED", help="The output of clean, or any copy with the same ids."),
]
Out = Annotated[
    Path, typer.Argument(metavar="OUT", callback=local, help="The experiment's folder.")
]
MoreOriginals = Annotated[
    list[str] | None, typer.Option("--original", metavar="SOURCE", help="A further corpus.")
]
MoreCleaned = Annotated[
    list[str] | None,
    typer.Option("--cleaned", metavar="SOURCE", help="Its cleaned copy. Both may be repeated."),
]
MoreArms = Annotated[
    list[str] | None,
    typer.Option("--arm", metavar="NAME=SOURCE", help="A further version, once for each corpus."),
]
Arm = Annotated[str | None, typer.Option(help="Only this arm, such as original or enhanced.")]
Seed = Annotated[int | None, typer.Option(help="Only this one of the seeds.")]
Redo = Annotated[bool, typer.Option("--redo", help="Replace models that were trained another way.")]
Audio = Annotated[
    Path,
    typer.Argument(
        metavar="AUDIO", help="A folder with a file for each prompt, or one for each run."
    ),
]


@dataclass(frozen=True)
class Choices:
    out: Path
    config: str | None
    overrides: list[str] | None
    device: str | None = None
    selection: SelectionFlags = field(default_factory=dict)

    def settings(self) -> "TtsSettings":
        """Without --config, an experiment goes on with the settings that it has."""
        from configs.loading import load_settings
        from configs.tts import TtsSettings
        from tts_eval.experiment import saved_settings

        chosen = self.config or saved_settings(self.out)
        flags = {"device": self.device} | under("selection", self.selection)
        return load_settings(TtsSettings, "tts", chosen, self.overrides, flags)

    @contextlib.contextmanager
    def experiment(self) -> Iterator["Experiment"]:
        """What a step has run with, the next one starts from."""
        from tts_eval.experiment import Experiment

        experiment = Experiment(self.out, self.settings())
        yield experiment
        if self.config or self.overrides:
            experiment.save_settings()


def corpora_of(
    original: str,
    cleaned: str,
    more_originals: list[str] | None,
    more_cleaned: list[str] | None,
    arms: list[str] | None,
) -> list[dict[str, str]]:
    """For each corpus, the source of each arm."""
    sources = {
        "original": [original, *(more_originals or ())],
        "enhanced": [cleaned, *(more_cleaned or ())],
    }
    for arm in arms or ():
        name, _, source = arm.partition("=")
        if not source or name in ("original", "enhanced"):
            raise SettingsError(
                f"--arm takes a new name and a source, like studio=PATH, not '{arm}'."
            )
        sources.setdefault(name, []).append(source)
    if len(set(map(len, sources.values()))) > 1:
        raise SettingsError("Give one --cleaned, and one of each --arm, for every corpus.")
    return [
        dict(zip(sources, corpus, strict=True)) for corpus in zip(*sources.values(), strict=True)
    ]
