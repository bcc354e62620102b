"""What a network's last layer reads."""

import torch
from torch import Tensor, nn


class WithFeatures(nn.Module):
    """Gives the logits and, in further columns, the features. One tensor, so it is split and compiled as logits are."""

    def __init__(self, layers: list[nn.Module]) -> None:
        super().__init__()
        self.body, self.last = nn.Sequential(*layers[:-1]), layers[-1]

    def forward(self, inputs: Tensor) -> Tensor:
        features = self.body(inputs)
        return torch.cat([self.last(features), features.detach()], 1)


def with_features(network: nn.Module) -> nn.Module:
    """The network as it is, unless it is a sequence that ends in a linear layer."""
    layers = _in_sequence(network)
    return WithFeatures(layers) if isinstance(layers[-1], nn.Linear) else network


def _in_sequence(module: nn.Module) -> list[nn.Module]:
    # A subclass may do more than call its layers in turn.
    return [layer for part in module for layer in _in_sequence(part)] if type(module) is nn.Sequential else [module]
