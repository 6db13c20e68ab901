"""How stored shards compare with today's steps: what can be caught up, and what needs a redo."""

import json
from collections.abc import Iterable, Mapping, Sequence

from catalogs.store import ledger, schema
from catalogs.store.folder import OutputFolder
from catalogs.store.shards import Marker, Measured
from configs.user_code import UserCodeError
from flows.cleaning.job import Job
from flows.cleaning.step import Measurement, Step


def made_by(steps: Iterable[Step], weights: str) -> dict[str, str]:
    """What only a redo can change in a row: the weights, and the steps that cannot run alone."""
    versions = {step.name: step.version for step in steps if not isinstance(step, Measurement)}
    return {"weights": weights[:12], **versions}


def outdated_clips(job: Job, markers: Iterable[Marker]) -> int:
    today = made_by(job.steps(), job.weights).items()
    counts = (count for marker in markers for count in marker.notes["made_by"].items())
    return sum(clips for maker, clips in counts if not today <= json.loads(maker).items())


def due_measurements(steps: Iterable[Step], measured: Mapping[str, Measured]) -> set[str]:
    """Those that are new or changed, and those that may have read what has changed or gone."""
    due: set[str] = set()
    settled: set[str] = set()
    order = list(measured)
    for step in steps:
        if isinstance(step, Measurement):
            stands = step.name in measured and measured[step.name]["version"] == step.version
            if stands and step.reads_columns:
                stands = settled.issuperset(order[: order.index(step.name)])
            (settled if stands else due).add(step.name)
    return due


def shards_behind(job: Job, markers: Iterable[Marker]) -> set[str]:
    """The finished shards that a measurement, or its removal, or a new format has yet to reach."""
    steps = job.steps()
    names = [step.name for step in steps if isinstance(step, Measurement)]
    return {
        marker.shard
        for marker in markers
        if marker.format_version != schema.FORMAT_VERSION
        or list(marker.measured) != names
        or due_measurements(steps, marker.measured)
        or _has_a_source_back(job, marker)
    }


def _has_a_source_back(job: Job, marker: Marker) -> bool:
    awaited = {id_ for measured in marker.measured.values() for id_ in measured["awaiting"]}
    return bool(awaited) and any(
        entry.clip.id in awaited and ledger.is_as_planned(entry, job.recipe)
        for entry in ledger.read_entries(OutputFolder(job.output), ledger.shard_path(marker.shard))
    )


def user_columns(job: Job, markers: Sequence[Marker]) -> dict[str, str]:
    """The step of the user's that gave each column. Refuses a column that has two givers."""
    givers: dict[str, str] = {}
    for function in job.functions:
        names = {name for marker in markers for name in marker.measured[function.name]["columns"]}
        for name in sorted(names):
            if other := givers.get(name) or (name in job.columns and "the source"):
                raise UserCodeError(
                    f"{function.name} returned the column '{name}', which {other} has too. "
                    "Choose another name."
                )
            givers[name] = function.name
    return givers
