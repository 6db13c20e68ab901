from importlib.util import find_spec

import numpy as np
import pytest
import torch

import enhancer
from catalogs.audio.resample import resample
from enhancer.inference.base import ModelError
from enhancer.judges.meter import ClipMeter
from enhancer.metrics.opinion import load_distill_mos
from enhancer.networks.meter import FRAME
from enhancer.training.meter import examples, stage
from enhancer.training.meter.scenes import clarity
from enhancer.training.meter.teacher import Teacher
from enhancer.training.run import TrainingRun
from flows.pipelines.train_stage import run_stage
from tests.support.speech import clean_clips
from tests.support.training import quick_settings, write_sources

needs_teacher = pytest.mark.skipif(not find_spec("distillmos"), reason="needs Distill-MOS")


def test_clarity_of_a_known_echo():
    response = np.zeros(4000)
    response[[100, 100 + 1600]] = 1, 0.1**0.5
    assert clarity(response, 16_000) == pytest.approx(10, abs=0.1)


@needs_teacher
def test_the_teacher_gives_the_score_of_distill_mos():
    waveform, rate, _ = clean_clips()[0]
    waveform, rate = resample(waveform, rate, 16_000), 16_000
    score, features = Teacher(torch.device("cpu")).rate(waveform[: 40 * FRAME])
    assert score == pytest.approx(load_distill_mos("cpu")(waveform[: 40 * FRAME], rate), abs=0.05)
    assert len(features) == 40


@needs_teacher
def test_the_stage_makes_a_meter_and_keeps_its_examples(tmp_path, monkeypatch):
    for module in (examples, stage):
        monkeypatch.setattr(module, "BLOCK_SIZE", 4)
    sizes = ("meter.scenes=8", "meter.rated_scenes=4", "meter.steps=6", "meter.music=['1']")
    settings = quick_settings(write_sources(tmp_path / "sources"), *sizes)
    run_stage("meter", tmp_path / "run", settings)
    run = TrainingRun(tmp_path / "run", settings)
    assert 1 < ClipMeter(run.model("meter")).measure(*clean_clips()[0][:2]).mos < 5
    with pytest.raises(ModelError, match="not an enhancer"):
        enhancer.load(run.model("meter"))

    monkeypatch.setattr(stage, "Teacher", None)
    plain, rated = stage.make_examples(run)
    assert (len(plain), len(rated)) == (2, 1)
    again = examples.plain_block(stage.scene_simulator(run), settings.seed, 1)
    assert np.array_equal(again["levels"], plain[1]["levels"])
