"""Refusing a job that cannot fit in memory before it starts. Every figure is a lower bound."""

import torch
from torch import Tensor, nn

from unswayed import hardware
from unswayed.audit.computed import MOST_CELLS_HELD
from unswayed.errors import InputError
from unswayed.methods import METHODS, MethodChoice

Needs = dict[str, float]
"""Bytes, by what they are for and what would lessen them."""

_TABLES_HELD, _MATRICES_HELD = 6, 6


def table_bytes(rows: int, classes: int, method: MethodChoice) -> Needs:
    return {
        "the scores (use fewer rows)": 4 * _TABLES_HELD * min(rows * classes, MOST_CELLS_HELD),
        "the noise matrix (use fewer classes)": 8 * _MATRICES_HELD * classes**2,
        f"the state of {method.base} (use --method auto)": 4 * METHODS[method.base].tables * rows * classes,
    }


def network_bytes(network: nn.Module, example: Tensor) -> tuple[int, int]:
    """Of the weights, and of what a float32 pass keeps of each row for its gradient."""
    own = {weight.untyped_storage().data_ptr(): weight.nbytes for weight in network.parameters()}
    kept: dict[int, Tensor] = {}

    def keep(tensor: Tensor) -> Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.detach()
        return tensor.detach()

    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        network.eval()(example[None])
    return sum(own.values()), sum(tensor.nbytes for place, tensor in kept.items() if place not in own)


def check_memory(needs: Needs) -> None:
    device, limit = hardware.best_device(), hardware.memory()
    if device.type == "cuda":
        limit += torch.cuda.get_device_properties(device).total_memory
    if (total := sum(needs.values())) > limit:
        largest = max(needs, key=needs.__getitem__)
        raise InputError(
            f"This job needs at least {total / 1e9:,.1f} GB of memory, and there are {limit / 1e9:,.1f} GB. "
            f"The largest part is {needs[largest] / 1e9:,.1f} GB for {largest}."
        )
