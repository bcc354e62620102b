"""A network that learns small images in few epochs. The design follows Keller Jordan's cifar10-airbench."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

NARROW, WIDE = "small", "small-wide"
WIDTHS = {NARROW: (64, 128, 256, 256, 256), WIDE: (64, 256, 256, 256, 256)}
_PATCH_NUMBERS = 3 * 2 * 2
_WHITENED_IMAGES = 2000
_NO_ENERGY = 1e-9


def whitening_filters(pixels: np.ndarray) -> Tensor:
    """2 x 2 filters whose outputs are uncorrelated on these images, each also negated. For pixels from -2 to 2."""
    sample = pixels[np.unique(np.linspace(0, len(pixels) - 1, _WHITENED_IMAGES).astype(int))][..., :64, :64]
    patches = (
        functional.unfold(torch.from_numpy(sample) / 63.75 - 2, 2, stride=2).transpose(1, 2).flatten(0, 1).double()
    )
    energies, axes = torch.linalg.eigh(patches.T @ patches / len(patches))
    # What never varies, such as colour in grey images, gives its place to the rest. Magnified, it would swamp an image
    # that has it.
    varying = (axes / (energies + 5e-4).sqrt()).T[energies > _NO_ENERGY]
    filters = varying[torch.arange(_PATCH_NUMBERS) % len(varying)].reshape(-1, 3, 2, 2).float()
    return torch.cat([filters, -filters])


def small_network(num_classes: int, size: int, filters: Tensor | None = None, name: str = NARROW) -> nn.Module:
    """A fixed whitening layer, then groups of two convolutions that each halve the side, until it is about 4."""
    widths = list(WIDTHS[name][: max(2, round(math.log2(size / 4)))])
    widths[-1] = max(widths[-1], min(1024, 64 * math.ceil(num_classes / 64)))
    channels = 2 * _PATCH_NUMBERS
    stem = nn.Conv2d(3, channels, 2, bias=False).requires_grad_(False)
    if filters is not None:
        stem.weight.copy_(filters)
    layers: list[nn.Module] = [stem, nn.GELU()]
    for width in widths:
        # Pooling before the normalisation leaves it a quarter of the work.
        layers += [_convolution(channels, width), nn.MaxPool2d(2, ceil_mode=size < 24), _norm(width), nn.GELU()]
        layers += [_convolution(width, width), _norm(width), nn.GELU()]
        channels = width
    network = nn.Sequential(*layers, nn.AdaptiveMaxPool2d(1), nn.Flatten(), _MeanLinear(channels, num_classes, False))
    return network.to(memory_format=torch.channels_last)


def _convolution(inputs: int, outputs: int) -> nn.Conv2d:
    """Starts as the identity on its first channels, so that the whitened input reaches every layer."""
    layer = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    nn.init.dirac_(layer.weight[:inputs])
    return layer


def _norm(width: int) -> nn.BatchNorm2d:
    layer = nn.BatchNorm2d(width, momentum=0.4)
    layer.weight.requires_grad_(False)
    return layer


class _MeanLinear(nn.Linear):
    """Averages where a linear layer sums, so that one learning rate suits any width."""

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight)

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features) / self.in_features
