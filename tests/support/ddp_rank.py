"""One of two processes under torchrun: rank 0 trains at 8 kHz, and rank 1 at 48 kHz."""

import sys
from pathlib import Path

import torch

from enhancer.training import stages
from enhancer.training.machine import start_fabric
from enhancer.training.run import TrainingRun
from tests.support.training import quick_settings


def main():
    sources, folder = map(Path, sys.argv[1:])
    fabric = start_fabric(quick_settings(sources).machine)
    rate = (8_000, 48_000)[fabric.global_rank]

    class RecordedLoop(stages.Loop):
        def run(self, batches, held_out):
            assert batches[0].sample_rate == rate
            modules = {
                k: v for k, v in self.objective.state().items() if isinstance(v, torch.nn.Module)
            }
            weights = torch.nn.ModuleDict(modules).named_parameters
            before = {name: parameter.detach().clone() for name, parameter in weights()}
            losses = super().run(batches, held_out)
            torch.save((before, dict(weights())), folder / f"{self.folder.name}-{rate}.pt")
            return losses

    stages.Loop = RecordedLoop
    run = TrainingRun(
        folder,
        quick_settings(
            sources, f"simulation.rates=[{rate}]", "gan.steps=3", "gan.discriminator=multi_band"
        ),
    )
    for stage in ("regression", "gan"):
        stages.train_stage(run, stage, fabric)


if __name__ == "__main__":
    main()
