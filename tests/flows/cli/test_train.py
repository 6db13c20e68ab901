import json
import subprocess
import sys

import enhancer
from enhancer.networks.harmonic import HarmonicGenerator
from enhancer.training import ablations
from enhancer.training.run import TrainingRun
from tests.support.training import quick_overrides, quick_settings, small_networks, write_sources

EVALUATION = ["evaluation.clips=2", "evaluation.rates=[16000]", "evaluation.metrics=[PESQ,LSD]"]


def test_train_all_goes_from_sources_to_an_evaluated_model(tmp_path):
    sources = write_sources(tmp_path / "sources")
    # The user's own packages of our names must not reach the stages' processes.
    (tmp_path / "flows").mkdir()
    (tmp_path / "flows" / "__init__.py").write_text("raise SystemExit('shadowed')")
    overrides = quick_overrides(sources, *small_networks(), *EVALUATION)
    done = subprocess.run(
        [
            sys.executable,
            "-P",
            "-m",
            "flows.cli",
            "train",
            "all",
            "run",
            *(f"--set={o}" for o in overrides),
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    run = tmp_path / "run"
    assert "Residual correlation" in (run / "evaluate" / "results.md").read_text()
    (hours,) = json.loads((run / "curate" / "hours.json").read_text())["hours_kept"].values()
    assert hours == sorted(hours, reverse=True) and hours[0] > hours[-1]
    assert (run / "curate" / "histograms.png").stat().st_size
    assert isinstance(enhancer.load(run / "finetune").network.generator, HarmonicGenerator)


def test_ablation_arms_have_equal_budgets_and_differ_from_the_baseline(tmp_path):
    sources = write_sources(tmp_path / "sources")
    budgets = ("regression.steps=11", "regression.batch=3", "gan.steps=5", "gan.batch=2")
    arms = ablations.arms(TrainingRun(tmp_path, quick_settings(sources, *budgets)))
    recipes, spent = set(), {}
    for name, arm in arms.items():
        settings = quick_settings(sources, *budgets, *(f"{k}={v}" for k, v in arm.changes.items()))
        stage = getattr(settings, arm.stage)
        recipes.add((arm.stage, settings.model_dump_json()))
        spent[name] = (bool(stage.init), stage.steps, stage.batch)
    assert len(recipes) == len(arms) == 8
    assert set(spent.values()) == {(False, 11, 3), (True, 5, 2)}
