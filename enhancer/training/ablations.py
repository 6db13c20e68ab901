"""The paper's three ablations, as arms that differ from one baseline in one thing each."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from configs.training import TrainSettings
from enhancer.training.recipes import RECIPE_FILE, as_begun, hold_to, read_recipe
from enhancer.training.run import TrainingRun

RECORD = Path("ablations", RECIPE_FILE)
BASELINE = "shifted"
STRICT_SHARE = 0.25  # The paper's strict cut kept a quarter of the hours.


@dataclass(frozen=True)
class Arm:
    stage: str
    changes: dict[str, Any] = field(default_factory=dict)


def arm_folder(run: TrainingRun, name: str) -> Path:
    return run.folder / "ablations" / name


def shared_settings(folder: Path, settings: TrainSettings) -> TrainSettings:
    """Every arm of the run in `folder` follows the recipe that the first was begun with."""
    record = folder / RECORD
    return as_begun(settings, read_recipe(record)) if record.exists() else settings


def arms(run: TrainingRun) -> dict[str, Arm]:
    """In the order to train them. The first five share one budget, and the last three another."""
    recipe = {"seed", "simulation", "curation", "networks", "regression", "gan"}
    hold_to(run.folder / RECORD, run.settings.model_dump(include=recipe))
    order = np.argsort(-run.scores)
    hours = np.cumsum(run.pools.speech.seconds[order])
    strict_cut = float(run.scores[order][np.searchsorted(hours, STRICT_SHARE * hours[-1])])
    baseline = str(arm_folder(run, BASELINE) / "regression" / "model.safetensors")
    gan = run.settings.gan
    gentle = gan.learning_rate / 4  # For the arms that go on training a finished network.
    longer = {"init": baseline, "steps": gan.steps, "batch": gan.batch, "learning_rate": gentle}
    return {
        BASELINE: Arm("regression"),
        "early": Arm("regression", {"simulation.target": "early"}),
        "unshifted": Arm("regression", {"simulation.target": "unshifted"}),
        "uncurated": Arm("regression", {"curation.cut": -1.0}),
        "strict": Arm("regression", {"curation.cut": strict_cut}),
        "longer": Arm("regression", {f"regression.{key}": value for key, value in longer.items()}),
        "residual-gan": Arm("gan", {"gan.init": baseline}),
        "finetuned-gan": Arm(
            "gan", {"gan.init": baseline, "gan.mode": "finetune", "gan.learning_rate": gentle}
        ),
    }
