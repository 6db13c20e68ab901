"""Muon for matrices. They are orthogonalised in batches, which a small network needs: one at a
time, as in `torch.optim.Muon`, the launches cost more than its forward pass."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from enhancer.kernels.precision import offered_precisions

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
ADAM_RMS = 0.2  # Scaled to AdamW's typical step, so that the two share a learning rate.


def orthogonalise(matrices: list[Tensor]) -> list[Tensor]:
    """Each with its singular values brought near one."""
    batches = defaultdict(list)
    for index, matrix in enumerate(matrices):
        # A GPU pays for each batch, and a CPU for the padding within one.
        batches[tuple(sorted(matrix.shape)) if matrix.is_cpu else ()].append(index)
    results: dict[int, Tensor] = {}
    for indices in batches.values():
        results.update(
            zip(indices, orthogonalise_together([matrices[i] for i in indices]), strict=True)
        )
    return [results[index] for index in range(len(matrices))]


def orthogonalise_together(matrices: list[Tensor]) -> list[Tensor]:
    """Padding with zeros changes none of them."""
    wide = [m.T if m.shape[0] > m.shape[1] else m for m in matrices]
    x = wide[0].new_zeros(len(wide), *(max(m.shape[axis] for m in wide) for axis in (0, 1)))
    views = [plane[: m.shape[0], : m.shape[1]] for plane, m in zip(x, wide, strict=True)]
    torch._foreach_copy_(views, wide)
    y = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
    a, b, c = NEWTON_SCHULZ
    for _ in range(5):
        gram = y @ y.mT
        y = torch.baddbmm(y, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), y, beta=a)
    x.copy_(y)
    return [view if w is m else view.T for view, w, m in zip(views, wide, matrices, strict=True)]


class Muon(torch.optim.Optimizer):
    def __init__(self, groups: Iterable[dict[str, Any]], lr: float, weight_decay: float) -> None:
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay, "momentum": 0.95})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            used = [p for p in group["params"] if p.grad is not None]
            if not used:
                continue
            for parameter in used:
                if not self.state[parameter]:
                    self.state[parameter]["average"] = torch.zeros_like(parameter)
            averages, gradients = [self.state[p]["average"] for p in used], [p.grad for p in used]
            torch._foreach_lerp_(averages, gradients, 1 - group["momentum"])
            ahead = torch._foreach_lerp(gradients, averages, group["momentum"])  # Nesterov
            # The iteration is rough by design, and bfloat16 more than halves a CPU's time for it.
            rounded = used[0].is_cpu and "bfloat16" in offered_precisions(used[0].device)
            dtype = torch.bfloat16 if rounded else used[0].dtype
            updates = orthogonalise([matrix.flatten(1).to(dtype) for matrix in ahead])
            sizes = [ADAM_RMS * max(update.shape) ** 0.5 for update in updates]
            steps = [
                u.reshape(p.shape).contiguous().to(p.dtype)
                for u, p in zip(updates, used, strict=True)
            ]
            torch._foreach_mul_(steps, sizes)
            torch._foreach_add_(steps, used, alpha=group["weight_decay"])
            torch._foreach_mul_(steps, group["lr"])
            torch._foreach_sub_(used, steps)
