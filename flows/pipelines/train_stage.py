"""One stage of training in this process. Without Prefect, since launchers start many."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from configs.errors import SettingsError
from configs.training import TrainSettings
from enhancer.training.loop import Interrupted
from enhancer.training.machine import start_fabric
from enhancer.training.meter.stage import train_meter
from enhancer.training.run import TrainingRun
from enhancer.training.stages import prepare_stage, train_stage
from flows.runtime.progress import progress_bar

REALTIME_STAGES = ("realtime", "realtime_exits", "realtime_gan")


@contextmanager
def shown_run(folder: Path, settings: TrainSettings, title: str) -> Iterator[TrainingRun]:
    with progress_bar(title, 1.0) as bar:
        yield TrainingRun(
            folder, settings, lambda done, label: bar.update(done, label=f"{title}: {label}")
        )


def run_stage(stage: str, folder: Path, settings: TrainSettings) -> None:
    if stage in ("curate", "evaluate"):
        from enhancer.training import reports

        with shown_run(folder, settings, stage) as run:
            summary = getattr(reports, stage)(run)
        print(summary)
        return
    if stage == "meter":
        with shown_run(folder, settings, stage) as run:
            model = train_meter(run)
        print(f"Finished {stage}: {model}")
        return
    names = REALTIME_STAGES if stage == "realtime" else (stage,)
    if "LOCAL_RANK" not in os.environ:  # Alone, it has every core, and shows its progress.
        with shown_run(folder, settings, "data") as run:
            prepare_stage(run, names[0])
    batch = math.gcd(*(getattr(settings, name).batch for name in names))
    fabric = start_fabric(settings.machine, batch)
    if not fabric.is_global_zero:
        # The first process reports these. Fabric would kill it if another one failed sooner.
        with suppress(Interrupted, SettingsError):
            for name in names:
                train_stage(TrainingRun(folder, settings), name, fabric)
        return
    for name in names:
        with shown_run(folder, settings, name) as run:
            model = train_stage(run, name, fabric)
        print(f"Finished {name}: {model}", flush=True)
