from collections.abc import Sequence

import torch
from torch import Tensor, nn

from unswayed.losses.functional import require_range
from unswayed.methods.base import Batch, Method, Run, flat, flat_gradient, label_loss
from unswayed.methods.registry import register


@register("bilevel", "Jenni & Favaro 2018")
class Bilevel(Method):
    """Weighs parts of a batch by how well their gradients agree with another part's."""

    changes_batches = takes_gradients = True

    def __init__(self, run: Run, *, parts: int = 8, mu: float = 0.01) -> None:
        super().__init__(run)
        self.parts, self.mu = int(require_range("parts", parts, 2)), require_range("mu", mu, 1e-12)
        labels = run.task.labels
        self.rows_by_label = labels.argsort(stable=True)[int((labels < 0).sum()) :]
        self.counts = labels[self.rows_by_label].bincount(minlength=run.task.num_classes)
        self.starts = self.counts.cumsum(0) - self.counts

    def prepare(self, batch: Batch) -> Batch:
        """Every part gets the same list of labels, with rows drawn afresh."""
        labels = batch.labels[: max(2, len(batch.labels) // self.parts)].repeat(self.parts)
        offsets = torch.randint_like(labels, 2**31) % self.counts[labels]
        return self.run.batch(self.rows_by_label[self.starts[labels] + offsets])

    def logits(self, network: nn.Module, view: Tensor) -> Tensor:
        # Separate passes keep the parts' batch statistics, and so their gradients, apart.
        self.part_logits = [network(part).float() for part in view.chunk(self.parts)]
        return torch.cat(self.part_logits)

    def losses(self, logits: Sequence[Tensor], batch: Batch) -> list[Tensor]:
        labels, weights = batch.labels.chunk(self.parts)[0], self.trained_weights
        judge = flat_gradient(label_loss(self.part_logits.pop(0), labels).mean(), weights)
        direction, total = torch.zeros_like(judge), judge.new_zeros(())
        while self.part_logits:
            gradient = flat_gradient(label_loss(self.part_logits.pop(), labels).mean(), weights)
            weight = gradient @ judge / (gradient @ gradient + self.mu)
            direction.addcmul_(gradient, weight)
            total += weight.abs()
        # The update is known by now. A term with that gradient and no value spares a second backward pass.
        carrier = flat(weights) @ direction / total.clamp(min=1e-12)
        return [label_loss(logits[0].detach(), batch.labels) + (carrier - carrier.detach())]
