"""The training recipe as Prefect flows. Each stage is a process that resumes by itself."""

import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

import yaml
from prefect import flow, task
from prefect.cache_policies import NO_CACHE

from configs.errors import SpeechwashError
from configs.process.stopping import on_stop
from configs.training import TrainSettings
from flows.runtime.parameters import hiding_secrets

RECIPE = ("curate", "regression", "gan", "finetune", "evaluate")


@task(task_run_name="{stage}", cache_policy=NO_CACHE)
def stage_task(
    stage: str, run: Path, settings: TrainSettings, changes: dict[str, Any] | None = None
) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        config = Path(scratch) / "settings.yaml"
        config.write_text(yaml.safe_dump(settings.model_dump(mode="json", exclude_unset=True)))
        overrides = [f"--set={key}={value}" for key, value in (changes or {}).items()]
        command = [
            "-m",
            "flows.cli",
            "train",
            stage,
            str(run.resolve()),
            f"--config={config}",
            *overrides,
        ]
        if code := _wait(
            subprocess.Popen([sys.executable, *command], env=os.environ | {"PYTHONSAFEPATH": "1"})
        ):
            raise SpeechwashError(f"The {stage} stage did not finish (exit status {code}).")


def _wait(child: subprocess.Popen[bytes]) -> int:
    """Pass a request to stop on to the stage, and give it time to write its checkpoint."""
    if threading.current_thread() is not threading.main_thread():
        return child.wait()
    with on_stop(child.terminate):
        return child.wait()


@hiding_secrets
@flow(name="speechwash-train")
def train_flow(run: Path, settings: TrainSettings) -> Path:
    """Curate, regress, add the GAN, fine-tune and evaluate. Returns the model's path."""
    for stage in RECIPE:
        stage_task(stage, run, settings)
    return run / "finetune" / "model.safetensors"


@hiding_secrets
@flow(name="speechwash-ablations")
def ablations_flow(run: Path, settings: TrainSettings) -> None:
    """Train the arms of the target, curation and GAN ablations, and compare them."""
    from enhancer.training import ablations, reports
    from flows.pipelines.train_stage import shown_run

    settings = ablations.shared_settings(run, settings)
    with shown_run(run, settings, "ablations") as parent:
        arms = ablations.arms(parent)
    shared = {
        "data.folder": parent.data_folder.resolve(),
        "curation.model": parent.vqscore_path.resolve(),
    }
    models = {}
    for name, arm in arms.items():
        folder = ablations.arm_folder(parent, name)
        models[name] = folder / arm.stage / "model.safetensors"
        if not models[name].exists():
            stage_task(arm.stage, folder, settings, shared | arm.changes)
    with shown_run(run, settings, "ablations") as parent:
        summary = reports.compare_arms(parent, models, ablations.BASELINE)
    print(summary)
