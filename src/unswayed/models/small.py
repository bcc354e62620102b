"""A network that learns small images in few epochs."""

import math

import torch
from torch import nn

_WIDTHS = (32, 64, 128, 192, 256)


def small_network(num_classes: int, size: int) -> nn.Module:
    """Groups of two convolutions, each group halving the side, until about 4 pixels are left."""
    groups = min(len(_WIDTHS), max(2, round(math.log2(size / 4))))
    layers: list[nn.Module] = []
    channels = 3
    for width in _WIDTHS[:groups]:
        # Pooling before the normalisation leaves it a quarter of the work.
        layers += [nn.Conv2d(channels, width, 3, padding=1, bias=False), nn.MaxPool2d(2)]
        layers += [nn.BatchNorm2d(width), nn.GELU()]
        layers += [nn.Conv2d(width, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.GELU()]
        channels = width
    network = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, num_classes))
    return network.to(memory_format=torch.channels_last)
