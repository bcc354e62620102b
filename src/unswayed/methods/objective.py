"""A method's loss on a batch. PSDR is added here and nowhere else."""

import torch
from torch import Tensor, nn

from unswayed.losses import PSDRLoss
from unswayed.methods.base import Batch, Method


def objective(
    method: Method,
    regulariser: PSDRLoss | None,
    networks: list[nn.Module],
    batch: Batch,
    unlabelled: Batch | None,
    dtype: torch.dtype,
) -> tuple[Tensor, Tensor]:
    """The loss to descend, summed over the networks, and the first network's logits.

    The regulariser covers every row: those that the method discards, and the `unlabelled` ones too.
    """
    classes = method.run.task.num_classes
    with torch.autocast(batch.index.device.type, dtype, enabled=dtype != torch.float32):
        logits = [method.logits(network, batch.views[0]).float() for network in networks]
        pairs = []
        for network, first in zip(networks, logits, strict=True) if regulariser is not None else ():
            second = network(batch.views[1])[:, :classes].float()
            if unlabelled is not None:
                extra = network(torch.cat(unlabelled.views))[:, :classes].float().chunk(2)
                first, second = torch.cat([first, extra[0]]), torch.cat([second, extra[1]])
            pairs.append((first, second))
    terms = method.losses(logits, batch)
    if (weights := method.run.task.weights) is not None:
        terms = [term * weights[batch.index] for term in terms]
    if regulariser is not None:
        terms += [regulariser(first, second) for first, second in pairs]
    return torch.stack([term.mean() for term in terms]).sum(), logits[0].detach()
