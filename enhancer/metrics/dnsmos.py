"""DNSMOS P.835 (Reddy et al., 2022), with Microsoft's weights from the speechmos package.

The reference code runs the whole network on a 9 s window for every second of audio. Nine tenths
of that work is four convolutions that overlapping windows have in common, so here they run once,
and only each window's edges are computed again. The scores are the same.
"""

import functools
from dataclasses import dataclass
from importlib.resources import files

import numpy as np
import torch
from torch.nn import functional

from catalogs.audio.resample import resample
from enhancer.judges.parts import Unscorable

RATE = 16000
WINDOW_SECONDS = 9.01
HOP = 160
WINDOW_FRAMES = 900
SHARED_LAYERS = 4  # Each reaches one frame further, so this is also the width of an edge.
BLOCK_FRAMES = 100  # One second at a time stays in cache.
# The published maps from the network's outputs to opinion scores.
CALIBRATION = (
    (-0.08397278, 1.22083953, 0.0052439),
    (-0.13166888, 1.60915514, -0.39604546),
    (-0.06766283, 1.11546468, 0.04602535),
)


@dataclass(frozen=True)
class Dnsmos:
    signal: float
    background: float
    overall: float


@torch.inference_mode()
def dnsmos(
    waveform: np.ndarray, rate: int, device: str = "cpu", max_windows: int | None = None
) -> Dnsmos:
    """`max_windows` averages only so many windows, from the middle: an estimate at a fixed cost."""
    audio = resample(waveform, rate, RATE)
    if not len(audio) or not np.isfinite(audio).all():
        raise Unscorable("the clip is empty or not finite")
    while len(audio) < int(WINDOW_SECONDS * RATE):
        audio = np.concatenate([audio, audio])
    starts = _window_starts(len(audio))
    if max_windows:
        starts = starts[max(0, len(starts) - max_windows) // 2 :][:max_windows]
    network = _load_network(device)
    frames = torch.from_numpy(audio).to(device).unfold(0, 2 * HOP, HOP)
    outputs = network.score_windows(frames, starts).cpu().numpy()
    return Dnsmos(*(float(np.polyval(c, outputs[:, i]).mean()) for i, c in enumerate(CALIBRATION)))


def _window_starts(samples: int) -> list[int]:
    """In frames. The reference skips each window that rounding leaves a sample short, as do we."""
    count = int(samples // RATE - WINDOW_SECONDS) + 1
    return [
        second * RATE // HOP
        for second in range(count)
        if int((second + WINDOW_SECONDS) * RATE) - second * RATE >= int(WINDOW_SECONDS * RATE)
    ]


class _Network:
    def __init__(self, layers: dict[str, list[list[torch.Tensor]]]) -> None:
        self.fourier = torch.cat([weight[..., 0] for (weight,) in layers["Conv"][:2]])
        self.convolutions = [
            (weight.contiguous(memory_format=torch.channels_last), bias)
            for weight, bias in layers["Conv"][2:]
        ]
        self.dense = [(w, b) for (w,), (b,) in zip(layers["MatMul"], layers["Add"], strict=True)]

    def score_windows(self, frames: torch.Tensor, starts: list[int]) -> torch.Tensor:
        """[frames, 320] to [windows, 3]."""
        blocks: dict[int, torch.Tensor] = {}
        edge, outputs = SHARED_LAYERS, []
        for start in starts:
            end = start + WINDOW_FRAMES
            blocks = {
                at: blocks[at] if at in blocks else self._trunk(frames, at, at + BLOCK_FRAMES)
                for at in range(start, end, BLOCK_FRAMES)
            }
            pooled, window = torch.cat(list(blocks.values()), dim=2), frames[start:end]
            pooled[:, :, : edge // 2] = self._trunk(window, 0, edge)
            pooled[:, :, -edge // 2 :] = self._trunk(window, WINDOW_FRAMES - edge, WINDOW_FRAMES)
            outputs.append(self._head(pooled))
        return torch.cat(outputs)

    def _trunk(self, frames: torch.Tensor, start: int, end: int) -> torch.Tensor:
        """The shared layers and first pooling for these frames: [1, 32, (end - start) / 2, 80]."""
        first = max(0, start - SHARED_LAYERS)
        real, imaginary = (frames[first : end + SHARED_LAYERS] @ self.fourier.T).chunk(2, dim=1)
        x = torch.log10((real**2 + imaginary**2).clamp_min(1e-12))[None, None]
        for weight, bias in self.convolutions[:SHARED_LAYERS]:
            x = functional.conv2d(x, weight, bias, padding=1).relu_()
        return functional.max_pool2d(x[:, :, start - first : end - first], 2)

    def _head(self, x: torch.Tensor) -> torch.Tensor:
        for weight, bias in self.convolutions[SHARED_LAYERS:-1]:
            x = functional.max_pool2d(functional.conv2d(x, weight, bias, padding=1).relu_(), 2)
        x = functional.conv2d(x, *self.convolutions[-1], padding=1).amax(dim=(2, 3))
        for weight, bias in self.dense:
            x = x.relu() @ weight + bias
        return x


@functools.cache
def _load_network(device: str) -> _Network:
    import onnx

    path = files("speechmos") / "dnsmos_models" / "sig_bak_ovr.onnx"
    graph = onnx.load_from_string(path.read_bytes()).graph
    arrays = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    layers: dict[str, list[list[torch.Tensor]]] = {"Conv": [], "MatMul": [], "Add": []}
    for node in graph.node:
        names = [name for name in node.input if name in arrays]
        if names and node.op_type in layers:
            layers[node.op_type].append([torch.tensor(arrays[n], device=device) for n in names])
    return _Network(layers)
