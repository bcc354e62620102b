"""Joint Optimization: learn soft labels along with a network, then train a fresh network on them."""

from collections.abc import Sequence
from functools import partial

from torch import Tensor

from unswayed.losses import JointLoss
from unswayed.losses.functional import cross_entropy, require_range
from unswayed.methods.base import Batch, LossMethod, Method, Run
from unswayed.methods.registry import register


@register("joint", "Tanaka et al. 2018", tables=3)
def joint(
    run: Run,
    *,
    alpha: float = 1.0,
    beta: float = 0.5,
    relabel_at: float = 0.35,
    window: float = 0.05,
    retrain: bool = True,
) -> Method:
    """Replaces the labels with the network's recent predictions, then retrains on those."""
    task = run.task
    first = max(1, round(require_range("relabel_at", relabel_at, 0, 1) * run.epochs))
    epochs_averaged = max(1, round(require_range("window", window, 0, 1) * run.epochs))
    loss = JointLoss(len(task.labels), task.num_classes, alpha, beta, first, epochs_averaged)
    if not retrain:
        return LossMethod(run, loss)
    run.pilot(partial(LossMethod, loss=loss), 1.0, constant_rate=True)
    return _SoftLabels(run, loss.soft_labels(loss.table.rows, task.labels.clamp(min=0)))


class _SoftLabels(Method):
    def __init__(self, run: Run, soft_labels: Tensor) -> None:
        super().__init__(run)
        self.soft_labels = soft_labels

    def losses(self, logits: Sequence[Tensor], batch: Batch) -> list[Tensor]:
        return [cross_entropy(logits[0].log_softmax(1), self.soft_labels[batch.index])]
