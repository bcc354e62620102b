"""The small network that is trained on frozen features."""

from torch import nn

HIDDEN_UNITS = 256


def head(width: int, num_classes: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, HIDDEN_UNITS), nn.ReLU(inplace=True), nn.Linear(HIDDEN_UNITS, num_classes))
