"""Why a selection is refused."""

import difflib
from collections.abc import Collection, Iterable

from configs.errors import SpeechwashError


class SelectionError(SpeechwashError):
    """A rule cannot be read, names something that the output lacks, or leaves no clip."""


def check_known(kind: str, asked: Iterable[str], known: Collection[str], advice: str = "") -> None:
    for name in asked:
        if name not in known:
            nearest = sorted(difflib.get_close_matches(name, known, n=8, cutoff=0))
            some = "It has" if len(nearest) == len(known) else "The nearest are"
            hint = f"{some}: {', '.join(nearest)}." if nearest else "It has none."
            raise SelectionError(f"The output has no {kind} '{name}'. {hint} {advice}".strip())
