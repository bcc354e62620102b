"""Muon (Keller Jordan et al. 2024): momentum, with each step made nearly orthogonal."""

from typing import Any

import torch
from torch import Tensor, nn

from unswayed import hardware

# The quintic that lifts small singular values fastest while keeping all of them near 1.
_QUINTIC, _ITERATIONS = (3.4445, -4.7750, 2.0315), 3
_MOMENTUM = {"filters": 0.6, "others": 0.85}
# Rates for a loss summed over the batch, beside a rate of 1 for the filters.
_SPEEDS = {1: 0.44, 2: 5.6}


def orthogonalised(matrix: Tensor, dtype: torch.dtype) -> Tensor:
    """The same singular vectors, with the singular values drawn toward 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T, dtype).T
    (first, third, fifth), result = _QUINTIC, (matrix / (matrix.norm() + 1e-7)).to(dtype)
    for _ in range(_ITERATIONS):
        gram = result @ result.T
        result = torch.addmm(result, torch.addmm(gram, gram, gram, beta=third, alpha=fifth), result, beta=first)
    return result.to(matrix.dtype)


class Muon(torch.optim.Optimizer):
    """Muon for convolutions' filters, which are kept at a fixed length, and Nesterov momentum for the rest."""

    def __init__(self, parameters: list[nn.Parameter], rate: float, batch_size: int, decay: float, fast: bool) -> None:
        # The filters' steps have one size whatever the batch, so their rate follows its noise.
        groups = [{"params": [p for p in parameters if p.ndim > 2], "speed": (batch_size / 500) ** 0.5}]
        groups += [
            {"params": [p for p in parameters if p.ndim == axes], "speed": speed * batch_size}
            for axes, speed in _SPEEDS.items()
        ]
        for group in groups:
            group["decay"] = decay * batch_size / (rate * group["speed"])
        super().__init__(groups, {"lr": rate})
        self._dtype = hardware.fast_dtype(parameters[0].device) if fast else torch.float32

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                is_filter = weight.ndim > 2
                gradient = weight.grad if is_filter else weight.grad.add(weight, alpha=group["decay"])
                momentum = _MOMENTUM["filters" if is_filter else "others"]
                if "velocity" not in self.state[weight]:
                    self.state[weight]["velocity"] = torch.zeros_like(weight)
                change = gradient.add(self.state[weight]["velocity"].mul_(momentum).add_(gradient), alpha=momentum)
                if is_filter:
                    weight.mul_(len(weight) ** 0.5 / weight.norm())
                    change = orthogonalised(change.flatten(1), self._dtype).reshape(weight.shape)
                weight.sub_(change, alpha=group["lr"])
