"""What Distill-MOS says of a clip, and what it has in mind at each frame."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from enhancer.kernels.precision import offered_precisions
from enhancer.metrics.opinion import distill_mos_network
from enhancer.networks.meter import FRAME, OPINION_FRAMES

MARGIN = 5  # Frames of padding, in whose middle its convolutions feel neither the clip nor the end.
INNER_LAYER = 2


class Teacher:
    def __init__(self, device: torch.device) -> None:
        self.network, self.device = distill_mos_network(str(device)), device
        self._seen: list[Tensor] = []
        head = self.network.transformer_pool_attn
        layers = [m for m in head.modules() if isinstance(m, torch.nn.TransformerEncoderLayer)]
        for layer in (layers[INNER_LAYER], layers[-1]):
            layer.register_forward_hook(lambda _, __, output: self._seen.append(output))
        self._rounds = "bfloat16" in offered_precisions(device)
        for module in self.network.modules():
            if self._rounds and isinstance(module, torch.nn.Conv2d | torch.nn.Linear):
                module.to(torch.bfloat16)  # Once, and not for each clip.

    @torch.inference_mode()
    def rate(self, waveform: np.ndarray) -> tuple[float, np.ndarray]:
        """The score, and (frames, features), of whole frames at 16 kHz and at most 7.68 s.

        It pads every clip to that length. Its convolutions give the same for each frame of the
        padding, so they are run on just one.
        """
        frames = len(waveform) // FRAME
        missing = OPINION_FRAMES - frames
        audio = torch.tensor(waveform / (np.abs(waveform).max() + 1e-8), device=self.device)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self._rounds):
            x = self.network.cnn(F.pad(audio, (0, min(missing, MARGIN) * FRAME))[None]).mT
            if missing > MARGIN:
                silence = x[:, [-MARGIN]].expand(-1, 2 * (missing - MARGIN), -1)
                x = torch.cat([x[:, :-MARGIN], silence, x[:, -MARGIN:]], 1)
            self._seen.clear()
            score = 1 + 4 * float(self.network.transformer_pool_attn(x.float().contiguous()))
        inner = torch.cat([seen.reshape(OPINION_FRAMES, 2, -1).mean(1) for seen in self._seen], 1)
        return score, inner[:frames].float().cpu().numpy()
