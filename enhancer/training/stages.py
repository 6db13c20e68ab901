"""The stages of the recipe: what each starts from, and what it trains."""

import dataclasses
import json
import zlib
from pathlib import Path
from typing import Any

import torch
from lightning.fabric import Fabric
from pydantic import TypeAdapter, ValidationError
from torch import nn

from configs.errors import SettingsError
from configs.loading import unflatten
from configs.training import GanStage, SimulationSettings, StageSettings, TrainSettings
from enhancer.inference.loading import find_weights
from enhancer.networks.compact import CompactNetwork
from enhancer.networks.compact_realtime import CompactRealtime
from enhancer.networks.forgetting import limit_memory
from enhancer.networks.two_stage import TwoStage
from enhancer.networks.vqscore import SAMPLE_RATE, VqArchitecture, VqAutoencoder
from enhancer.training.adversarial import Adversarial, FeatureGan, WassersteinGan
from enhancer.training.batches import SimulatedBatches
from enhancer.training.card import render_card
from enhancer.training.loop import STATE_FILE, Loop, read_state
from enhancer.training.objectives import Objective, Regression
from enhancer.training.recipes import as_begun
from enhancer.training.run import TrainingRun
from enhancer.training.vq_objective import VqObjective, calibrate
from enhancer.weights.checkpoint import (
    KINDS,
    SHIPPED,
    build_network,
    describe_network,
    file_digest,
    load_checkpoint,
    network_classes,
    save_checkpoint,
)

HELD_OUT_BATCHES = 6
HELD_OUT_SEED = 7_777
DEFAULT_NETWORKS: dict[str, dict[str, Any]] = {
    "regression": {"kind": "compact"},
    "realtime": {"kind": "compact_realtime"},
}
HARMONIC = {"kind": "harmonic"}
FILTERING = {"kind": "compact", "blocks": 1, "width": 48, "inner": 64}
PREVIOUS = {
    "gan": ("regression",),
    "finetune": ("gan", "regression"),
    "realtime_exits": ("realtime",),
    "realtime_gan": ("realtime_exits",),
}
# VQScore must see nothing but clean speech.
CLEAN_SPEECH = SimulationSettings(rates=[SAMPLE_RATE], untouched=1, level_jump=0, whisper=0)
MAY_CHANGE = {"steps", "minutes", "reuse", "init"}


def _set_up(run: TrainingRun, name: str) -> tuple[TrainSettings, Path | None, nn.Module]:
    """A stage's settings, the weights that it starts from, and its network."""
    begun = run.begun_with(name)
    fixed = {"simulation": CLEAN_SPEECH} if name == "vqscore" else {}
    settings = as_begun(run.settings.model_copy(update=fixed), begun)
    stage: StageSettings = getattr(settings, name)
    torch.manual_seed(settings.seed)
    start = _start(run, name, stage)
    return settings, start, _network(run, name, stage, start, unflatten(begun).get("network", {}))


def prepare_stage(run: TrainingRun, name: str) -> None:
    """Check what the stage starts from, and prepare its data, before other processes join."""
    _set_up(run, name)
    run.training_speech(curated=name != "vqscore")


def train_stage(run: TrainingRun, name: str, fabric: Fabric) -> Path:
    """Train one stage, from its checkpoint where it has one, and return its model's path."""
    settings, start, network = _set_up(run, name)
    stage: StageSettings = getattr(settings, name)
    simulation = settings.simulation
    speech = run.training_speech(curated=name != "vqscore", cleanest=name == "finetune")
    recipe = {
        name: stage.model_dump(mode="json", exclude=MAY_CHANGE),
        "seed": settings.seed,
        "simulation": simulation.model_dump(mode="json"),
        "network": describe_network(network),
        "starting_weights": start and (start.stem if _shipped(start) else file_digest(start)),
        "training_clips": len(speech),
    }
    folder = run.claim_stage(name, recipe)
    objective = _objective(fabric, network, stage)
    if isinstance(objective, Adversarial) and start and not stage.init:
        _inherit_discriminator(objective.discriminator, start.parent)

    seed = (settings.seed, zlib.crc32(name.encode()))
    batches = SimulatedBatches(run.simulator(speech, simulation), stage, seed)
    held_out = SimulatedBatches(run.held_out_simulator(simulation), stage, (HELD_OUT_SEED,))
    loop = Loop(fabric, objective, folder, settings.machine, run.report)
    losses = loop.run(batches, [held_out[n] for n in range(min(HELD_OUT_BATCHES, stage.steps))])
    if fabric.is_global_zero:
        result: dict[str, Any] = {
            "steps": loop.step,
            "seconds": round(loop.seconds),
            "held_out": losses,
        }
        if isinstance(network, VqAutoencoder):
            result["calibration"] = calibrate(network, run.held_out_simulator(), HELD_OUT_SEED)
        if isinstance(network, CompactRealtime):
            sample = batches[0].to(fabric.device)
            limit_memory(network, sample.degraded[:8], sample.sample_rate)
        (folder / "result.json").write_text(json.dumps({"format_version": 1, **result}, indent=1))
        (folder / "README.md").write_text(render_card(name, speech, recipe, result), "utf-8")
        save_checkpoint(network, run.model(name))
    fabric.barrier()
    return run.model(name)


def _inherit_discriminator(discriminator: nn.Module, previous: Path) -> None:
    saved = read_state(previous).get("discriminator") if (previous / STATE_FILE).exists() else None
    if saved and _shapes(saved) == _shapes(discriminator.state_dict()):
        discriminator.load_state_dict(saved)


def _shapes(state: dict[str, Any]) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in state.items()}


def _shipped(weights: Path) -> bool:
    return weights.parent == SHIPPED


def _start(run: TrainingRun, name: str, stage: StageSettings) -> Path | None:
    if stage.init:
        return find_weights(stage.init)
    return run.latest_model(*PREVIOUS[name]) if name in PREVIOUS else None


def _network(
    run: TrainingRun, name: str, stage: StageSettings, start: Path | None, begun: dict[str, Any]
) -> nn.Module:
    """`begun` describes the network in the stage's checkpoint, if it has one."""
    if start is None:
        return VqAutoencoder(VqArchitecture()) if name == "vqscore" else _fresh(run, name, begun)
    if begun and _shipped(start):  # An upgrade may have replaced it since.
        return build_network(begun)
    network: Any = load_checkpoint(start)
    causal, scorer = hasattr(network, "select"), isinstance(network, VqAutoencoder)
    if causal != name.startswith("realtime") or scorer != (name == "vqscore"):
        raise SettingsError(f"{start} holds another kind of model than the {name} stage trains.")
    if name == "realtime_exits":
        return network.with_exit_decoders()
    residual = isinstance(stage, GanStage) and stage.mode == "residual"
    if isinstance(network, TwoStage):
        return network if residual else network.regression.requires_grad_(True)
    if not residual:
        return network
    # Only a compact first stage has tokens for the harmonic generator to read.
    compact = isinstance(network, CompactNetwork)
    default = begun.get("generator") or (HARMONIC if compact else FILTERING)
    if run.settings.networks.generator.get("kind", default["kind"]) != "harmonic":
        return TwoStage(network, _fresh(run, "generator", default, guided=True))
    if not compact:
        raise SettingsError("networks.generator.kind=harmonic needs a compact first stage.")
    return TwoStage(network, _fresh(run, "generator", default, context=network.architecture.width))


def _fresh(run: TrainingRun, role: str, default: dict[str, Any], **fixed: Any) -> nn.Module:
    given, default = getattr(run.settings.networks, role), default or DEFAULT_NETWORKS[role]
    same_kind = given.get("kind", default["kind"]) == default["kind"]
    fields = (default if same_kind else {}) | given | fixed
    kind = fields.pop("kind")
    if kind not in KINDS:
        raise SettingsError(f"networks.{role}.kind is '{kind}'. Kinds: {', '.join(KINDS)}.")
    network, architecture = network_classes(kind)
    known = [field.name for field in dataclasses.fields(architecture)]
    for key in fields.keys() - known:
        raise SettingsError(
            f"Unknown setting 'networks.{role}.{key}'. {kind} has: {', '.join(known)}."
        )
    try:
        return network(TypeAdapter(architecture).validate_python(fields))
    except ValidationError as error:
        problem = error.errors()[0]
        raise SettingsError(
            f"Setting 'networks.{role}.{problem['loc'][0]}': {problem['msg']}."
        ) from None


def _objective(fabric: Fabric, network: nn.Module, stage: StageSettings) -> Objective:
    if isinstance(network, VqAutoencoder):
        return VqObjective(fabric, network, stage)
    if isinstance(stage, GanStage):
        gan = WassersteinGan if stage.discriminator == "multi_band" else FeatureGan
        return gan(fabric, network, stage)
    return Regression(fabric, network, stage)
