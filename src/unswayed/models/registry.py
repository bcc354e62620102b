"""The networks that `--train scratch` can be given by name."""

from collections.abc import Callable

from torch import nn

from unswayed.errors import InputError
from unswayed.models.papers import PAPER_NETWORKS
from unswayed.models.small import WIDTHS

NETWORKS: dict[str, Callable[[int], nn.Module]] = dict(PAPER_NETWORKS)


def network_names() -> list[str]:
    return [*WIDTHS, *NETWORKS]


def register_network[Builder: Callable[[int], nn.Module]](name: str) -> Callable[[Builder], Builder]:
    """Add a function from the number of classes to a network that takes normalised images [batch, 3, side, side]."""

    def add(build: Builder) -> Builder:
        if name in network_names():
            raise InputError(f"A new network needs an unused name, not '{name}'.")
        NETWORKS[name] = build
        return build

    return add
