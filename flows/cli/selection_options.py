"""The flags that choose clips, which several commands share."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from configs.errors import SettingsError

SelectionFlags = dict[str, Any]  # By the dotted name of their setting.


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="Selection")


def _flags(
    where: Annotated[
        list[str] | None,
        _option("CONDITION", 'As "mos_after > 4 and overlap = 0". May be repeated.'),
    ] = None,
    best_hours: Annotated[
        float | None, _option("HOURS", "Only this much, of the highest mos_after.")
    ] = None,
    speaker_hours: Annotated[
        float | None, _option("HOURS", "At most this much of each speaker.")
    ] = None,
    rank_by: Annotated[str | None, _option("SCORE", "Rank by this, and not by mos_after.")] = None,
    splits: Annotated[
        str | None, _option("98/1/1", "Draw train, validation and test sets of these shares.")
    ] = None,
    include: Annotated[
        str | None, _option("A,B", "Take what is left out by default: copies, poor, rejected.")
    ] = None,
    speaker: Annotated[
        list[str] | None, _option("NAME", "Only this speaker. May be repeated.")
    ] = None,
    language: Annotated[str | None, _option("A,B", "Only these languages, as nl,it.")] = None,
    split: Annotated[
        str | None, _option("A,B", "Only these of the corpus's own splits, as train,dev.")
    ] = None,
    outcome: Annotated[
        str | None, _option("enhanced|original", "Only clips with this outcome.")
    ] = None,
    min_duration: Annotated[float | None, _option("SECONDS", "Leave out shorter clips.")] = None,
    max_duration: Annotated[float | None, _option("SECONDS", "Leave out longer clips.")] = None,
    min_score: Annotated[
        list[str] | None,
        _option("NAME=VALUE", "Leave out lower scores, as vqscore=0.87. May be repeated."),
    ] = None,
) -> SelectionFlags:
    if where and len(where) > 1:
        where = [f"({condition}\n)" for condition in where]  # A line end closes a comment.
    flags: SelectionFlags = {
        "where": " and ".join(where) if where else None,
        "best_hours": best_hours,
        "speaker_hours": speaker_hours,
        "rank_by": rank_by,
        "split_shares": splits,
        "include": include,
        "speakers": speaker or None,
        "languages": language,
        "splits": split,
        "outcome": outcome,
        "min_duration": min_duration,
        "max_duration": max_duration,
    }
    for limit in min_score or ():
        name, equals, value = limit.partition("=")
        if not equals:
            raise SettingsError(
                f"--min-score takes NAME=VALUE, such as vqscore=0.87, not '{limit}'."
            )
        flags[f"min_scores.{name.strip()}"] = value
    return {name: value for name, value in flags.items() if value is not None}


def with_selection_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give the command these flags, which it gets as its keyword `selection`."""
    own, shared = inspect.signature(command), inspect.signature(_flags).parameters

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        selection = _flags(**{name: arguments.pop(name) for name in shared})
        command(**arguments, selection=selection)

    parameters = [*(p for p in own.parameters.values() if p.name != "selection"), *shared.values()]
    vars(run)["__signature__"] = own.replace(parameters=parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def under(group: str, flags: SelectionFlags) -> SelectionFlags:
    return {f"{group}.{name}": value for name, value in flags.items()}
