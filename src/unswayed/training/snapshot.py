"""Nested state as JSON and tensors, so that storing it needs no pickle."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

_OWN_TO_TORCH = set(vars(nn.Module()))
_SEQUENCES = {"list": list, "tuple": tuple}


def module_state(root: nn.Module) -> dict[str, Any]:
    """Weights, buffers and plain attributes. A method needs no code of its own to be resumable."""
    attributes = {
        name: {key: value for key, value in vars(module).items() if key not in _OWN_TO_TORCH and _is_plain(value)}
        for name, module in root.named_modules()
    }
    return {"attributes": attributes, "tensors": dict([*root.named_parameters(), *root.named_buffers()])}


@torch.no_grad()
def restore_module(root: nn.Module, state: dict[str, Any], device: torch.device) -> None:
    for name, tensor in [*root.named_parameters(), *root.named_buffers()]:
        tensor.copy_(state["tensors"][name])
    for name, module in root.named_modules():
        # A checkpoint from before a part was added leaves that part as a new run has it.
        vars(module).update(moved(state["attributes"].get(name, {}), device))


def restore_optimiser(optimiser: torch.optim.Optimizer, state: dict[str, Any]) -> None:
    optimiser.load_state_dict(state)
    # Stored tensors are contiguous, and fused optimisers take a weight's own layout for granted.
    for weight, kept in optimiser.state.items():
        alike = {name: value for name, value in kept.items() if getattr(value, "shape", None) == weight.shape}
        kept.update({name: torch.empty_like(weight).copy_(value) for name, value in alike.items() if weight.ndim})


def random_state(device: torch.device) -> dict[str, Tensor]:
    own = {} if device.type == "cpu" else {device.type: torch.get_device_module(device).get_rng_state(device)}
    return {"cpu": torch.get_rng_state(), **own}


def restore_random_state(state: dict[str, Tensor], device: torch.device) -> None:
    torch.set_rng_state(state["cpu"])
    if device.type != "cpu" and device.type in state:
        torch.get_device_module(device).set_rng_state(state[device.type], device)


def moved(state: Any, device: torch.device) -> Any:
    return unpacked(*packed(state), device)


def packed(state: Any) -> tuple[Any, dict[str, Tensor]]:
    """An outline that JSON can hold, and copies of the tensors that it names."""
    tensors: dict[str, Tensor] = {}

    def outline(value: Any) -> Any:
        if isinstance(value, Tensor | np.ndarray):
            name, tensor = str(len(tensors)), torch.as_tensor(value).detach()
            tensors[name] = tensor.to("cpu", copy=True, memory_format=torch.contiguous_format)
            return {"tensor" if isinstance(value, Tensor) else "array": name}
        if isinstance(value, dict):
            return {"dict": [[outline(key), outline(item)] for key, item in value.items()]}
        if isinstance(value, list | tuple):
            return {"list" if isinstance(value, list) else "tuple": [outline(item) for item in value]}
        return value.item() if isinstance(value, np.generic) else value

    return outline(state), tensors


def unpacked(outline: Any, tensors: dict[str, Tensor], device: torch.device | str = "cpu") -> Any:
    if not isinstance(outline, dict):
        return outline
    ((kind, content),) = outline.items()
    if kind in ("tensor", "array"):
        return tensors[content].to(device) if kind == "tensor" else tensors[content].numpy()
    if kind == "dict":
        return {unpacked(key, tensors): unpacked(item, tensors, device) for key, item in content}
    return _SEQUENCES[kind](unpacked(item, tensors, device) for item in content)


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return all(map(_is_plain, value.items() if isinstance(value, dict) else value))
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biuf"
    # A recurrent layer lists its own parameters, which must stay the same objects.
    return isinstance(value, Tensor | str | int | float | None) and not isinstance(value, nn.Parameter)
