"""Forward and backward loss correction, with a given or an estimated noise matrix."""

import math

import torch
from torch import Tensor

from unswayed.errors import InputError
from unswayed.losses import BackwardLoss, ForwardLoss
from unswayed.losses.correction import checked_matrix
from unswayed.losses.functional import require_range
from unswayed.methods.base import LossMethod, Method, Run
from unswayed.methods.registry import register
from unswayed.methods.simple import cross_entropy

Matrix = list[list[float]]
_ANCHOR_PERCENTILE = 0.97


def anchor_matrix(probabilities: Tensor, class_shares: Tensor) -> Tensor:
    """Row i is the prediction for class i's anchor: the sample just below the 97th percentile of p_i.

    A class that holds under 3% of the rows lies above that percentile, so its anchor is the maximum.
    """
    ordered, rows = probabilities.sort(0)
    threshold = ordered[math.ceil(_ANCHOR_PERCENTILE * (len(ordered) - 1))]
    below = (ordered < threshold).sum(0) - 1
    usable = (class_shares > 1 - _ANCHOR_PERCENTILE) & (below >= 0)
    anchors = rows.gather(0, torch.where(usable, below, len(ordered) - 1)[None])[0]
    return probabilities[anchors] / probabilities[anchors].sum(1, keepdim=True)


def _corrected(
    run: Run, loss: type[ForwardLoss | BackwardLoss], given: Matrix | None, pilot: float, blend: float
) -> Method:
    classes, labels = run.task.num_classes, run.task.labels
    require_range("blend", blend, 0, 1)
    if given is None:
        probabilities = run.pilot(cross_entropy, require_range("pilot", pilot, 0, 1)).predict()
        shares = labels[labels >= 0].bincount(minlength=classes) / (labels >= 0).sum()
        matrix = checked_matrix(anchor_matrix(probabilities, shares))
    elif len(matrix := checked_matrix(given)) != classes:
        raise InputError(f"The noise matrix is for {len(matrix)} classes and the data has {classes}.")
    matrix = blend * torch.eye(classes) + (1 - blend) * matrix
    # Two classes can share an anchor, which leaves an estimate without an inverse.
    while given is None and loss is BackwardLoss and torch.linalg.cond(matrix) > 100:
        matrix = 0.1 * torch.eye(classes) + 0.9 * matrix
    method = LossMethod(run, loss(matrix))
    method.facts["matrix"] = matrix.tolist()
    return method


@register("forward", "Patrini et al. 2017", tables=4)
def forward(run: Run, *, matrix: Matrix | None = None, pilot: float = 0.25, blend: float = 0.0) -> Method:
    """Passes the prediction through the noise matrix, estimated by a pilot run unless given."""
    return _corrected(run, ForwardLoss, matrix, pilot, blend)


@register("backward", "Patrini et al. 2017", tables=4)
def backward(run: Run, *, matrix: Matrix | None = None, pilot: float = 0.25, blend: float = 0.0) -> Method:
    """Passes the loss through the noise matrix's inverse, estimated by a pilot run unless given."""
    return _corrected(run, BackwardLoss, matrix, pilot, blend)
