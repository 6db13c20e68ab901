"""`speechwash tts compare` on the real Magpie, Mimi and Whisper: killed, resumed, and changed."""

import json
import shutil
import signal
import subprocess
import sys
from importlib.util import find_spec

import pytest
from typer.testing import CliRunner

from configs.errors import SpeechwashError
from flows.cli.app import build_app
from tests.support.cleaning import speechwash
from tests.support.experiments import spoken_corpus

pytestmark = pytest.mark.skipif(not find_spec("nemo"), reason="needs the tts extra")

TOY = ["--config", "smoke", "--set", "training.steps=12", "--set", "data.max_test_share=0.3"]
DOOMED = """
import signal
from flows.cli.app import main
from tts_eval.magpie.synthesis import ArmSynthesis
ArmSynthesis._speak = lambda *_: signal.raise_signal(signal.SIGKILL)
main()
"""


def versions(folder, pattern):
    return {path: path.stat().st_mtime_ns for path in folder.rglob(pattern)}


def step(*arguments):
    result = CliRunner().invoke(build_app(), ["tts", *map(str, arguments)])
    if result.exception:
        raise result.exception


@pytest.fixture(scope="module")
def resumed(tmp_path_factory):
    """Killed as the first arm starts to speak, and run again."""
    folder = tmp_path_factory.mktemp("compare")
    out = folder / "out"
    arguments = ["tts", "compare", *spoken_corpus(folder), out, *TOY]
    first = subprocess.run([sys.executable, "-c", DOOMED, *arguments], capture_output=True)
    assert first.returncode == -signal.SIGKILL, first.stderr
    at_the_kill = versions(out, "model.safetensors")
    second = speechwash(*arguments)
    assert second.returncode == 0, second.stderr
    return out, at_the_kill, second


def test_a_killed_run_resumes_without_retraining_a_finished_arm(resumed):
    out, at_the_kill, second = resumed
    now = versions(out, "model.safetensors")
    assert (len(at_the_kill), len(now)) == (1, 2)
    assert at_the_kill.items() <= now.items()
    assert {path.stat().st_mode for path in now} == {(out / "results.json").stat().st_mode}
    assert "Traceback" not in second.stderr and "report.html" in second.stdout


def test_the_results_hold_the_two_by_two_and_the_ceilings(resumed):
    results = json.loads((resumed[0] / "results.json").read_text())
    rows, arms = results["languages"]["en"]["rows"], ("original", "enhanced")
    assert [(row["kind"], row["training"], row["context"]) for row in rows] == [
        *(("magpie", training, context) for training in arms for context in arms),
        *((kind, None, arm) for kind in ("real", "round_trip") for arm in arms),
    ]
    for row in rows[1:4]:
        assert row["clips"] == 2 * 2
        for name in ("cer", "wer", "fcd_original", "fcd_enhanced"):
            value, change = row["metrics"][name], row["metrics"][name]["difference"]
            assert change["mean"] == pytest.approx(value["mean"] - rows[0]["metrics"][name]["mean"])
            assert change["low"] <= change["mean"] <= change["high"]
    assert rows[5]["metrics"]["wer"]["mean"] < 20 < rows[3]["metrics"]["wer"]["mean"]
    assert "trained once" in results["intervals"]
    first, second = (model["losses"] for model in results["models"])
    assert len(first) == len(second) == 12 and first != second and first[-1] < first[0]


def test_the_page_plays_every_condition(resumed):
    page = (resumed[0] / "report.html").read_text()
    assert page.count("data:audio/mpeg") == 2 * (4 + 2)
    assert "Paired differences" in page and str(resumed[0]) not in page


def test_steps_run_alone_and_redo_only_what_changed(resumed, tmp_path):
    out = shutil.copytree(resumed[0], tmp_path / "out")
    before = versions(out, "*.flac") | versions(out, "*.safetensors") | versions(out, "*.npz")
    for name in ("encode", "train", "synthesise", "score", "report"):
        step(name, out)
    assert (
        versions(out, "*.flac") | versions(out, "*.safetensors") | versions(out, "*.npz") == before
    )
    assert (out / "results.json").read_text() == (resumed[0] / "results.json").read_text()

    with pytest.raises(SpeechwashError, match=r"training\.steps was 12.*--redo"):
        step("train", out, "--set", "training.steps=2")
    assert versions(out, "*.safetensors").items() <= before.items()
    step("train", out, "--set", "training.steps=2", "--arm", "enhanced", "--redo")
    with pytest.raises(SpeechwashError, match="no finished synthesis"):
        step("score", out)
    with pytest.raises(SpeechwashError, match="original model of seed 0 is not trained"):
        step("synthesise", out)
    with pytest.raises(SpeechwashError, match="bytes of text, and Magpie takes 2048"):
        step("train", out, "--set", "training.join=60", "--redo")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "nowhere"], "tts pair"),
        (["pair", "a", "b", "out", "--original", "c"], "one --cleaned"),
        (["pair", "a", "b", "out", "--arm", "c"], "--arm takes"),
        (["pair", "a", "b", "out", "--set", "synthesis.temperature=0"], "every run is the same"),
    ],
)
def test_mistakes_are_named(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SpeechwashError, match=message):
        step(*arguments)
    assert not any(tmp_path.iterdir())
