from torch import Tensor, nn

from unswayed.errors import InputError
from unswayed.losses.base import Reduction, checked_reduction
from unswayed.losses.functional import require_range, widened


class PSDRLoss(nn.Module):
    """Paired Softmax Divergence Regularization (Chen et al.): `alpha * KL(first view || second view)`.

    Both arguments are logits [batch, classes] of the same rows under independent augmentations. The gradient
    flows through both, as in the paper, unless `detach_first` makes the first a fixed target.
    """

    def __init__(self, alpha: float = 1.0, *, detach_first: bool = False, reduction: Reduction = "mean") -> None:
        super().__init__()
        self.alpha = require_range("alpha", alpha, 0)
        self.detach_first, self.reduction = detach_first, checked_reduction(reduction)

    def forward(self, logits: Tensor, second_logits: Tensor) -> Tensor:
        if logits.ndim != 2 or logits.shape != second_logits.shape:
            raise InputError(
                "Pass the logits of two views of the same rows, both of shape [batch, classes], not "
                f"{list(logits.shape)} and {list(second_logits.shape)}."
            )
        first = widened(logits.detach() if self.detach_first else logits).log_softmax(1)
        losses = self.alpha * (first.exp() * (first - widened(second_logits).log_softmax(1))).sum(1)
        if self.reduction == "none":
            return losses
        return losses.sum() if self.reduction == "sum" else losses.mean()
