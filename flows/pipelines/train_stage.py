"""One stage of training in this process. Without Prefect, since launchers start many."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from configs.training import TrainSettings
from enhancer.training.machine import start_fabric
from enhancer.training.run import Run
from enhancer.training.stages import train_stage
from flows.runtime.progress import progress_bar

REALTIME_STAGES = ("realtime", "realtime_exits", "realtime_gan")


@contextmanager
def shown_run(folder: Path, settings: TrainSettings, title: str) -> Iterator[Run]:
    with progress_bar(title, 1.0) as bar:
        yield Run(folder, settings, lambda done, label: bar.update(done, label=f"{title}: {label}"))


def run_stage(stage: str, folder: Path, settings: TrainSettings) -> None:
    if stage in ("curate", "evaluate"):
        from enhancer.training import reports

        with shown_run(folder, settings, stage) as run:
            summary = getattr(reports, stage)(run)
        print(summary)
        return
    names = REALTIME_STAGES if stage == "realtime" else (stage,)
    batch = math.gcd(*(getattr(settings, name).batch for name in names))
    fabric = start_fabric(settings.machine, batch)
    for name in names:
        if not fabric.is_global_zero:
            train_stage(Run(folder, settings), name, fabric)
            continue
        with shown_run(folder, settings, name) as run:
            model = train_stage(run, name, fabric)
        print(f"Finished {name}: {model}", flush=True)
