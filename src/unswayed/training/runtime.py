"""A network's training pass, spread over the processes or compiled for a GPU.

Only that pass is split. Every process draws the same batch and gets back the logits of all of it, so a method's
per-sample state and its choice of rows are global without the method knowing.
"""

import importlib.util
import shutil
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel
from torch.overrides import TorchFunctionMode

from unswayed import ranks

# Compiling takes about a minute, which a GPU wins back over a few thousand steps.
_STEPS_WORTH_COMPILING = 5000


def training_pass(network: nn.Module, example: Tensor, steps: int) -> nn.Module:
    """What to call in place of `network` for `steps` steps on inputs like `example`."""
    if ranks.count() > 1:
        return Split(network, example)
    has_compiler = importlib.util.find_spec("triton") and shutil.which("gcc")
    if example.is_cuda and example.ndim == 4 and steps >= _STEPS_WORTH_COMPILING and has_compiler:
        return compiled(network)
    return network


def compiled(network: nn.Module) -> nn.Module:
    """With fused kernels, since moving activations about takes a small network longer than its arithmetic."""
    return torch.compile(network, dynamic=False)  # type: ignore[return-value]


def seeded(device: torch.device) -> Any:
    """A block whose random draws leave no trace."""
    return torch.random.fork_rng([device] if device.type == "cuda" else [])


@contextmanager
def repeatable(device: torch.device, seed: int) -> Iterator[None]:
    """A block that `seed` decides. cuDNN would otherwise pick kernels that sum in any order."""
    before, torch.backends.cudnn.deterministic = torch.backends.cudnn.deterministic, True
    try:
        with seeded(device):
            torch.manual_seed(seed)
            yield
    finally:
        torch.backends.cudnn.deterministic = before


class Split(nn.Module):
    def __init__(self, network: nn.Module, example: Tensor) -> None:
        super().__init__()
        self._drops_out = any(isinstance(layer, nn.Dropout) and layer.p for layer in network.modules())
        unused = _has_unused_weights(network, example)
        # The successor of broadcast_buffers is not in torch 2.11.
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            self.network = DistributedDataParallel(network, broadcast_buffers=False, find_unused_parameters=unused)

    def forward(self, inputs: Tensor) -> Tensor:
        if len(inputs) < ranks.count():
            return self.network(inputs)
        own = ranks.share(len(inputs))
        # Dropout must differ between the shares, and the processes' generators must stay in step.
        with seeded(inputs.device), _WholeBatchStatistics(len(inputs)):
            torch.manual_seed(int(torch.randint(2**31, ())) + ranks.rank())
            part = self.network(inputs[own.start : own.stop]).float()
        if self._drops_out:
            # Moves the generator on, so that a second view gets other masks.
            torch.rand(())
        # DDP averages the processes' gradients, and here each is a part of one sum.
        part.register_hook(lambda gradient: gradient * ranks.count())
        whole = functional.pad(part.detach(), (0, 0, own.start, len(inputs) - own.stop))
        dist.all_reduce(whole)
        return torch.cat([whole[: own.start], part, whole[own.stop :]])


def _has_unused_weights(network: nn.Module, example: Tensor) -> bool:
    """A pretrained encoder may hold layers that its features do not pass through."""
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    gradients = torch.autograd.grad(network.eval()(example).sum(), weights, allow_unused=True)
    network.train()
    return any(gradient is None for gradient in gradients)


class _Summed(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, part: Tensor) -> Tensor:
        total = part.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return _Summed.forward(context, gradient)


class _WholeBatchStatistics(TorchFunctionMode):
    """Batch normalisation over every process's rows. torch's SyncBatchNorm does not run on a CPU."""

    def __init__(self, rows: int) -> None:
        super().__init__()
        self.rows = rows

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (self.normalise if function is functional.batch_norm else function)(*args, **kwargs or {})

    def normalise(
        self,
        inputs: Tensor,
        running_mean: Tensor | None,
        running_var: Tensor | None,
        weight: Tensor | None,
        bias: Tensor | None,
        training: bool,
        momentum: float,
        eps: float,
    ) -> Tensor:
        if not training:
            return functional.batch_norm(inputs, running_mean, running_var, weight, bias, False, momentum, eps)
        axes, shape = [0, *range(2, inputs.ndim)], [-1] + [1] * (inputs.ndim - 2)
        own_variance, own_mean = torch.var_mean(inputs.float(), axes, correction=0)
        moments = torch.stack([own_mean.double(), own_variance + own_mean.double() ** 2]) * len(inputs) / self.rows
        mean, square = _Summed.apply(moments)
        mean, variance = mean.float(), (square - mean**2).clamp(min=0).float()
        if running_mean is not None and running_var is not None:
            values = self.rows * inputs[0, 0].numel()
            running_mean.lerp_(mean.detach(), momentum)
            running_var.lerp_(variance.detach() * values / (values - 1), momentum)
        scale = (variance + eps).rsqrt() * (1 if weight is None else weight)
        shift = (0 if bias is None else bias) - mean * scale
        return torch.addcmul(shift.view(shape), inputs, scale.view(shape)).to(inputs.dtype)
