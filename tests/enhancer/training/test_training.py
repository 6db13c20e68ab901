import json
import os
import signal
import socket
import subprocess
import sys

import fsspec
import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import enhancer
from catalogs.audio.encode import write_audio
from configs.errors import SettingsError, SpeechwashError
from configs.training import DataSettings, LossSettings
from enhancer.training import stages, vq_objective
from enhancer.training.card import render_card
from enhancer.training.loop import Interrupted
from enhancer.training.losses import low_pass, reconstruction_losses
from enhancer.training.machine import start_fabric
from enhancer.training.muon import orthogonalise, orthogonalise_together
from enhancer.training.objectives import Regression
from enhancer.training.preparation import prepare
from enhancer.training.run import TrainingRun
from enhancer.weights.checkpoint import SHIPPED, load_checkpoint
from tests.support.speech import clean_clips
from tests.support.training import quick_settings, write_sources


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    return write_sources(tmp_path_factory.mktemp("sources"))


def train(folder, settings, *names):
    run = TrainingRun(folder, settings)
    return [
        load_checkpoint(stages.train_stage(run, n, start_fabric(settings.machine))) for n in names
    ]


def same(one, other):
    return all(map(torch.equal, one.state_dict().values(), other.state_dict().values()))


def result(folder):
    return json.loads((folder / "result.json").read_text())


def test_regression_learns_and_logs_curves_and_audio(sources, tmp_path):
    steps = ("regression.steps=150", "regression.batch=4")
    only_noise = (
        "simulation.reverberation=0",
        "simulation.snr_db=[0,5]",
        "simulation.further=[1,0,0,0]",
        "simulation.rates=[8000]",
    )
    train(
        tmp_path,
        quick_settings(sources, *steps, *only_noise, "machine.validate_every=5"),
        "regression",
    )
    log = EventAccumulator(str(tmp_path / "regression" / "tensorboard")).Reload()
    first, *_, last = log.Scalars("held_out/loss")
    assert last.value < 0.9 * first.value
    assert "clip0/output" in log.Tags()["audio"]


def test_the_frozen_stage_does_not_change_and_the_generator_does(sources, tmp_path):
    regression, gan, finetuned = train(
        tmp_path, quick_settings(sources), "regression", "gan", "finetune"
    )
    assert same(regression, gan.regression) and same(regression, finetuned.regression)
    assert gan.generator.decoder.control_weight.any()
    assert not same(gan.generator, finetuned.generator)
    card = (tmp_path / "finetune" / "README.md").read_text()
    assert "speech.jsonl" in card and str(sources.parent) not in card


def test_the_last_fine_tune_may_have_another_discriminator(sources, tmp_path):
    settings = quick_settings(sources, "gan.init=compact", "finetune.discriminator_width=6")
    assert not same(*train(tmp_path, settings, "gan", "finetune"))


@pytest.mark.parametrize(
    "design",
    [
        ["simulation.rates=[8000]"],
        ["simulation.rates=[22050]"],
        ["gan.discriminator=multi_band", "networks.generator.kind=compact"],
    ],
)
def test_the_discriminator_alone_moves_the_generator(sources, tmp_path, design):
    def generator(name, *weights):
        start = ("regression.init=compact", "regression.steps=1", *design, *weights)
        return train(tmp_path / name, quick_settings(sources, *start), "regression", "gan")[1]

    deaf = generator("deaf", "gan.adversarial=0", "gan.feature_matching=0")
    assert not same(generator("adversarial", "gan.feature_matching=0"), deaf)


def test_curation_keeps_the_speakers_that_are_rated_best(sources, tmp_path):
    pytest.importorskip("xls_r_sqa")
    rows = []
    for number, (waveform, rate, _) in enumerate(clean_clips()[:6]):
        hiss = np.random.default_rng(number).standard_normal(len(waveform), np.float32)
        write_audio(tmp_path / f"{number}.wav", waveform / 2 + number % 2 * 0.02 * hiss, rate)
        rows.append({"audio_filepath": f"{number}.wav", "speaker": f"speaker{number}"})
    (tmp_path / "speech.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    own = f"data.speech={tmp_path / 'speech.jsonl'}", f"data.folder={tmp_path / 'prepared'}"
    settings = quick_settings(sources, *own, "curation.opinion_share=0.35")
    speech = TrainingRun(tmp_path / "run", settings).training_speech()
    kept = {speech.groups[group] for group in speech.index["group"]}
    assert len(kept) >= 2 and kept <= {"speaker0", "speaker2", "speaker4"}


def test_a_begun_stage_keeps_what_is_not_set_again(sources, tmp_path):
    begun = "regression.learning_rate=1e-4", "simulation.noise=0.5"
    train(tmp_path, quick_settings(sources, *begun), "regression")
    train(tmp_path, quick_settings(sources, "regression.steps=3"), "regression")
    assert result(tmp_path / "regression")["steps"] == 3
    assert "learning_rate: 0.0001" in (tmp_path / "regression" / "README.md").read_text()


def test_a_sources_password_reaches_neither_the_run_nor_the_card(sources, tmp_path):
    url = f"memory://me:s3cret@{tmp_path.name}"
    store, root = fsspec.url_to_fs(url)
    for file in (sources / "speech.jsonl", *sources.glob("*.wav")):
        store.pipe_file(f"{root}/{file.name}", file.read_bytes())
    data = DataSettings(speech=f"{url}/speech.jsonl", simulated_rooms=1)
    speech = prepare(tmp_path, data, lambda *_: None).speech
    assert len(speech) == 8
    assert "s3cret" not in (speech.folder / "pool.json").read_text()
    assert "s3cret" not in render_card("regression", speech, {}, {})


def test_prepared_audio_never_goes_into_a_folder_of_the_users(tmp_path):
    (tmp_path / "speech").mkdir()
    write_audio(tmp_path / "speech" / "take.wav", *clean_clips()[0][:2])
    data = DataSettings(speech=str(tmp_path / "speech"), simulated_rooms=1)
    with pytest.raises(SpeechwashError, match="holds something else"):
        prepare(tmp_path, data, lambda *_: None)
    assert [path.name for path in (tmp_path / "speech").iterdir()] == ["take.wav"]


def test_a_run_keeps_its_held_out_speakers(sources, tmp_path):
    TrainingRun(tmp_path, quick_settings(sources)).held_out_simulator()
    with pytest.raises(SettingsError, match=r"data\.held_out ="):
        TrainingRun(
            tmp_path, quick_settings(sources, "data.held_out=speaker2")
        ).held_out_simulator()


@pytest.mark.parametrize("more", [{}, {"SLURM_NTASKS_PER_NODE": "4"}])
def test_a_slurm_job_without_srun_trains_as_any_machine_does(sources, monkeypatch, more):
    monkeypatch.setattr(
        os, "environ", os.environ | {"SLURM_NTASKS": "4", "SLURM_JOB_NAME": "x"} | more
    )
    assert start_fabric(quick_settings(sources).machine).world_size == 1


def test_adversarial_fine_tuning_changes_the_shipped_regression_network(sources, tmp_path):
    (tuned,) = train(
        tmp_path, quick_settings(sources, "gan.mode=finetune", "gan.init=compact"), "gan"
    )
    shipped = load_checkpoint(SHIPPED / "compact.safetensors").regression
    assert tuned.architecture == shipped.architecture
    assert not same(tuned, shipped)


def test_the_paper_preset_takes_steps_in_both_stages(sources, tmp_path):
    tiny = [
        f"{stage}.{value}"
        for stage in ("regression", "gan")
        for value in ("steps=1", "seconds=0.1")
    ]
    settings = quick_settings(
        sources,
        *tiny,
        "data.remove_hiss=true",
        "simulation.rates=[8000]",
        preset="paper",
    )
    regression, both = train(tmp_path, settings, "regression", "gan")
    assert sum(parameter.numel() for parameter in regression.parameters()) == 9_607_747
    assert len(both.generator.blocks) == 6 and same(regression, both.regression)
    assert "semamba_phase" in result(tmp_path / "regression")["held_out"]
    # An untrained first stage is silent, which leaves the generator's gain nothing to scale.
    idle = {"regression": 0, "gan": len(list(both.generator.decoder.magnitude.parameters()))}
    for stage in ("regression", "gan"):
        state = torch.load(tmp_path / stage / "state.ckpt", weights_only=True)
        moments = [
            entry["exp_avg"] for entry in state["descent"]["optimisers"][0]["state"].values()
        ]
        assert len(moments) > 300
        assert sum(not moment.any() for moment in moments) <= idle[stage]


def test_the_realtime_stages_end_with_a_decoder_for_each_exit(sources, tmp_path):
    settings = quick_settings(sources, "networks.realtime={blocks: 4}")
    shared, separate, _ = train(tmp_path, settings, "realtime", "realtime_exits", "realtime_gan")
    assert list(shared.decoders) == ["shared"]
    assert not same(separate.decoders["3"], separate.decoders["4"])
    assert len(enhancer.load(tmp_path / "realtime_gan").enhance(np.ones(999, "f"), 8_000)) == 999


def test_vqscore_trains_and_stores_its_cut(sources, tmp_path, monkeypatch):
    monkeypatch.setattr(vq_objective, "CALIBRATION_CLIPS", 3)
    (network,) = train(tmp_path, quick_settings(sources), "vqscore")
    assert 0 < network.cut == result(tmp_path / "vqscore")["calibration"]["cut"] < 1


def test_sigterm_checkpoints_and_a_rerun_ends_as_an_unbroken_run(sources, tmp_path, monkeypatch):
    settings = quick_settings(sources, "gan.init=compact", "gan.steps=4")
    (unbroken,) = train(tmp_path / "unbroken", settings, "gan")
    step, taken = Regression.step, []

    def step_then_signal(self, batch, number, progress):
        taken.append(number)
        if number == 1:
            os.kill(os.getpid(), signal.SIGTERM)
        return step(self, batch, number, progress)

    monkeypatch.setattr(Regression, "step", step_then_signal)
    with pytest.raises(Interrupted, match="step 2"):
        train(tmp_path / "broken", settings, "gan")
    assert same(*train(tmp_path / "broken", settings, "gan"), unbroken)
    assert taken == [0, 1, 2, 3]


def test_a_changed_recipe_is_refused_and_more_steps_are_not(sources, tmp_path):
    train(tmp_path, quick_settings(sources), "regression")
    with pytest.raises(SettingsError, match=r"simulation\.target = shifted"):
        train(tmp_path, quick_settings(sources, "simulation.target=early"), "regression")
    train(tmp_path, quick_settings(sources, "regression.steps=3"), "regression")
    assert result(tmp_path / "regression")["steps"] == 3


@pytest.mark.parametrize(
    ("stage", "override", "message"),
    [
        ("gan", "seed=0", "no finished regression"),
        ("regression", "curation.cut=0.999", "Lower curation.cut"),
        ("regression", "networks.regression.blcks=2", "networks.regression.blcks"),
        ("regression", "regression.init=realtime", "another kind of model"),
    ],
)
def test_a_stage_that_cannot_start_says_why(sources, tmp_path, stage, override, message):
    with pytest.raises(SettingsError, match=message):
        train(tmp_path, quick_settings(sources, override), stage)


def test_ddp_processes_at_8_and_48_khz_end_with_equal_weights(sources, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    subprocess.run(
        [sys.executable, "-m", *torchrun, "-m", "tests.support.ddp_rank", sources, tmp_path],
        env=os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)},
        check=True,
        timeout=600,
    )
    # Layers that only the 48 kHz process uses must reach the other one too.
    treble = {
        "regression": "network.encoder.tiers.5.weight",
        "gan": "discriminator.branches.5.0.bias",
    }
    for stage, name in treble.items():
        (before, low), (_, high) = (
            torch.load(tmp_path / f"{stage}-{r}.pt") for r in (8_000, 48_000)
        )
        assert all(torch.equal(low[key], high[key]) for key in low)
        assert not torch.equal(before[name], low[name])


def test_losses_vanish_on_the_target_and_grow_with_noise():
    clean, rate, _ = clean_clips()[0]
    target = torch.from_numpy(clean / clean.std())[None]
    weights, noise = LossSettings(log_spectrum=1, mel=1).model_dump(), torch.randn_like(target)
    exact, near, far = (
        reconstruction_losses(target + g * noise, target, rate, weights) for g in (0, 0.03, 0.3)
    )
    assert len(exact) == 6
    for name in exact:
        assert exact[name] < 0.11 and exact[name] < near[name] < far[name]


@pytest.mark.parametrize(("shrinkage", "best_db"), [(0, 0), (0.25, -2), (1, -10)])
def test_shrinkage_sets_how_far_a_sound_of_unknown_phase_is_turned_down(shrinkage, best_db):
    time = torch.arange(16_000) / 16_000
    target = torch.sin(2 * torch.pi * 1_000 * time)[None]
    settings = LossSettings(snr=0, loudness=0, complex_shrinkage=shrinkage)

    def slope(decibels):
        gain = torch.tensor(10 ** (decibels / 20), requires_grad=True)
        terms = reconstruction_losses(
            gain * torch.cos(2 * torch.pi * 1_000 * time)[None], target, 16_000, dict(settings)
        )
        return torch.autograd.grad(sum(terms.values()), gain)[0]

    assert slope(best_db - 1.5) < 0 < slope(best_db + 1.5)


def test_nothing_above_a_targets_bandwidth_is_judged():
    tone = torch.sin(2 * torch.pi * 6_000 * torch.arange(16_000) / 16_000).expand(2, -1)
    below, above = low_pass(tone, torch.tensor([4_000.0, 8_000.0]), 16_000).std(dim=1)
    assert below < 0.01 and above > 0.7


def test_matrices_are_orthogonalised_in_a_batch_as_they_are_alone():
    matrices = [torch.randn(shape) for shape in [(8, 30), (40, 12), (5, 5)]]
    for padded, alone in zip(
        orthogonalise_together(matrices), orthogonalise(matrices), strict=True
    ):
        torch.testing.assert_close(padded, alone, atol=1e-3, rtol=0)
    assert (torch.linalg.svdvals(orthogonalise(matrices)[0]) - 1).abs().max() < 0.4
