"""Replaying a whole training step as a CUDA graph.

A compact network's step is some 2,000 small kernels, and launching them takes the host two to six
times as long as the GPU needs to run them.
"""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

import torch
from torch import Tensor

from enhancer.training.batches import Batch

StepValues = dict[str, Tensor]
Setting = TypeVar("Setting", bound=Hashable)
EAGER_STEPS = 1  # They compile kernels, plan FFTs and create the optimisers' state.


class GraphedStep(Generic[Setting]):
    """One graph for each rate and setting. `step` must not wait for the GPU."""

    def __init__(self, step: Callable[[Batch, Setting], StepValues]) -> None:
        self.step = step
        self.stream, self.memory = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
        self.seen = Counter[tuple[int, Setting]]()
        self.inputs: dict[int, Batch] = {}
        self.graphs: dict[tuple[int, Setting], tuple[torch.cuda.CUDAGraph, StepValues]] = {}

    def __call__(self, batch: Batch, setting: Setting) -> StepValues:
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            values = self._run(batch, setting)
        torch.cuda.current_stream().wait_stream(self.stream)
        return values

    def _run(self, batch: Batch, setting: Setting) -> StepValues:
        key = (batch.sample_rate, setting)
        self.seen[key] += 1
        if self.seen[key] <= EAGER_STEPS:
            return self.step(batch, setting)
        if batch.sample_rate not in self.inputs:
            self.inputs[batch.sample_rate] = batch.map(torch.empty_like)
        inputs = self.inputs[batch.sample_rate]
        for name, tensor in inputs.tensors().items():
            tensor.copy_(getattr(batch, name))
        if key not in self.graphs:
            graph = torch.cuda.CUDAGraph()
            self.stream.synchronize()
            # The data loader's thread goes on pinning memory meanwhile.
            graph.capture_begin(self.memory, capture_error_mode="thread_local")
            captured = self.step(inputs, setting)
            graph.capture_end()
            self.graphs[key] = graph, captured
        graph, values = self.graphs[key]
        graph.replay()
        # Copied at once, since the graphs share their memory.
        return dict(zip(values, torch.stack(list(values.values())), strict=True))
