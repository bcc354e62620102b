"""The residual networks of the TCR and PSDR papers, for small images of any size."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional


class Normalise(nn.Module):
    """Standardises pixels from 0 to 255. `mean` and `deviation` are per channel, on the scale of 0 to 1."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, mean: Sequence[float], deviation: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("mean", 255.0 * torch.tensor(mean)[:, None, None])
        self.register_buffer("deviation", 255.0 * torch.tensor(deviation)[:, None, None])

    def forward(self, pixels: Tensor) -> Tensor:
        return (pixels.to(self.mean.dtype) - self.mean) / self.deviation


def _convolution(inputs: int, outputs: int, stride: int = 1, size: int = 3) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)


def _activation(width: int) -> list[nn.Module]:
    return [nn.BatchNorm2d(width), nn.ReLU(inplace=True)]


class _PaddedShortcut(nn.Module):
    """He's shortcut without weights: skips pixels and fills the new channels with zeros."""

    def __init__(self, added: int, stride: int) -> None:
        super().__init__()
        self.added, self.stride = added, stride

    def forward(self, maps: Tensor) -> Tensor:
        return functional.pad(maps[:, :, :: self.stride, :: self.stride], [0, 0, 0, 0, 0, self.added])


class _BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, *, project: bool = False) -> None:
        super().__init__()
        first, second = _convolution(inputs, outputs, stride), _convolution(outputs, outputs)
        self.residual = nn.Sequential(first, *_activation(outputs), second, nn.BatchNorm2d(outputs))
        self.shortcut: nn.Module = nn.Identity()
        if inputs != outputs and project:
            self.shortcut = nn.Sequential(_convolution(inputs, outputs, stride, 1), nn.BatchNorm2d(outputs))
        elif inputs != outputs:
            self.shortcut = _PaddedShortcut(outputs - inputs, stride)

    def forward(self, maps: Tensor) -> Tensor:
        return (self.residual(maps) + self.shortcut(maps)).relu_()


class _PreActivationBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        first, second = _convolution(inputs, outputs, stride), _convolution(outputs, outputs)
        self.activation = nn.Sequential(*_activation(inputs))
        self.residual = nn.Sequential(first, *_activation(outputs), second)
        self.projection = _convolution(inputs, outputs, stride, 1) if inputs != outputs else None

    def forward(self, maps: Tensor) -> Tensor:
        active = self.activation(maps)
        return self.residual(active) + (maps if self.projection is None else self.projection(active))


def _resnet(
    block: Callable[[int, int, int], nn.Module],
    stem: int,
    widths: Sequence[int],
    depths: Sequence[int],
    num_classes: int,
) -> nn.Module:
    blocks, inputs = [], stem
    for stage, (width, depth) in enumerate(zip(widths, depths, strict=True)):
        for place in range(depth):
            blocks.append(block(inputs, width, 2 if stage and not place else 1))
            inputs = width
    body = [*blocks, *_activation(inputs)] if block is _PreActivationBlock else [*_activation(stem), *blocks]
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, num_classes)
    network = nn.Sequential(_convolution(3, stem), *body, *head)
    return network.to(memory_format=torch.channels_last)


PAPER_NETWORKS: dict[str, Callable[[int], nn.Module]] = {
    "preact-resnet18": partial(_resnet, _PreActivationBlock, 64, (64, 128, 256, 512), (2, 2, 2, 2)),
    "resnet32": partial(_resnet, _BasicBlock, 16, (16, 32, 64), (5, 5, 5)),
    "resnet34": partial(_resnet, partial(_BasicBlock, project=True), 64, (64, 128, 256, 512), (3, 4, 6, 3)),
    "resnet44": partial(_resnet, _BasicBlock, 16, (16, 32, 64), (7, 7, 7)),
    "wrn-28-10": partial(_resnet, _PreActivationBlock, 16, (160, 320, 640), (4, 4, 4)),
    "preact-resnet10-narrow": partial(_resnet, _PreActivationBlock, 16, (16, 32, 64, 128), (1, 1, 1, 1)),
}
"""Each takes the number of classes. The networks take normalised images and end in a linear layer."""
