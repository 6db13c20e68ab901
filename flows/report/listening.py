"""The clips that the report plays, before and after."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup

from catalogs.audio.decode import read_audio
from catalogs.pages.players import Take, player
from catalogs.store.reader import CleanedCorpus

KINDS = {
    "random": ("Random", "Enhanced clips drawn at random: the fairest picture of the dataset."),
    "best": ("Best", "The clips whose VQScore rose most."),
    "worst": ("Worst", "The enhanced clips whose VQScore rose least. Any harm should show here."),
    "reverted": (
        "Reverted",
        "The guard refused these enhancements, so the dataset holds the original.",
    ),
}


@dataclass(frozen=True)
class Tab:
    title: str
    explanation: str
    clips: list[tuple[dict[str, Any], Markup]]


def listening_tabs(corpus: CleanedCorpus, per_kind: int) -> list[Tab]:
    by_kind: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for example in corpus.examples():
        if len(by_kind[example["kind"]]) < per_kind:
            by_kind[example["kind"]].append(example)
    _part_best_from_worst(by_kind["best"], by_kind["worst"])
    distinct = {example["id"]: example for some in by_kind.values() for example in some}
    with ThreadPoolExecutor(4) as pool:  # The MP3 encoder works without the GIL.
        players = dict(zip(distinct, pool.map(_player, distinct.values()), strict=True))
    return [
        Tab(
            *words,
            [(e | {"badge": _badge(e), "id": _name(e)}, players[e["id"]]) for e in by_kind[kind]],
        )
        for kind, words in KINDS.items()
        if by_kind[kind]
    ]


def _part_best_from_worst(best: list[dict[str, Any]], worst: list[dict[str, Any]]) -> None:
    """In a small corpus the two lists overlap, and no clip is both."""
    while {example["id"] for example in best} & {example["id"] for example in worst}:
        max(worst, best, key=len).pop()


def _name(example: dict[str, Any]) -> str:
    """The end of its id: an example has no `source` to tell whose folders come before it."""
    return example["id"].rpartition("/")[2]


def _badge(example: dict[str, Any]) -> tuple[str, int] | None:
    """What became of the clip in a word or a figure, and the number of its colour."""
    before, after = example["score_before"], example["score_after"]
    if example["outcome"] == "original":
        return (example["reason"] or "reverted").replace("_", " "), 0
    if before is None or after is None:
        return None
    return f"{after - before:+.3f}", 1 if after >= before else 3


def _player(example: dict[str, Any]) -> Markup:
    reverted = example["outcome"] == "original"
    labels = ("Original, kept", "Enhanced, refused") if reverted else ("Original", "Enhanced")
    # A reverted clip's later score is that of the original, which is not the take shown here.
    scores = example["score_before"], None if reverted else example["score_after"]
    return player(
        [
            Take(label, *read_audio(example[when]), "" if score is None else f"VQScore {score:.3f}")
            for label, when, score in zip(labels, ("before", "after"), scores, strict=True)
        ]
    )
