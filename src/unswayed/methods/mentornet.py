from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from unswayed.losses.functional import pick, require_range
from unswayed.methods.base import Batch, Method, Run, label_loss
from unswayed.methods.estimation import noise_rate_or_estimate
from unswayed.methods.registry import register

_BURN_IN, _SOFTEN_AT = 0.18, 0.9
_DROPOUT_IN_BURN_IN, _DROPOUT_AFTER = 0.5, 0.05


@register("mentornet", "Jiang et al. 2018")
class MentorNet(Method):
    """A mentor weighs each row by its loss: by a fixed rule, or as learned from trusted rows."""

    threshold: Tensor

    def __init__(
        self,
        run: Run,
        *,
        mentor: Literal["predefined", "data-driven"] = "predefined",
        percentile: float = 0.7,
        noise_rate: float | None = None,
    ) -> None:
        super().__init__(run)
        self.percentile = require_range("percentile", percentile, 0, 1)
        self.first_epoch = max(1, self.epoch_at(_BURN_IN))
        self.register_buffer("threshold", torch.zeros(()))
        self.mentor: _Mentor | None = None
        if mentor == "data-driven":
            self.trusted = run.task.trusted_rows("The data-driven mentor")
            self.facts["noise_rate"] = self.noise_rate = noise_rate_or_estimate(run, noise_rate)
            self.mentor = _Mentor()

    def start_epoch(self, epoch: int) -> None:
        super().start_epoch(epoch)
        if self.mentor is not None and epoch == self.first_epoch:
            # A trusted row shows the loss of a right label and, under any other label, that of a wrong one.
            task, losses = self.run.task, -self.run.predict(self.trusted).clamp(min=1e-12).log()
            right = task.labels[self.trusted]
            wrong = (right + torch.randint_like(right, 1, task.num_classes)) % task.num_classes
            self.mentor.learn(pick(losses, right), pick(losses, wrong), self.threshold, self.noise_rate)

    def losses(self, logits: Sequence[Tensor], batch: Batch) -> list[Tensor]:
        losses = label_loss(logits[0], batch.labels)
        with torch.no_grad():
            self.threshold.lerp_(losses.quantile(self.percentile), 0.5)
            dropout = _DROPOUT_IN_BURN_IN if self.epoch < self.first_epoch else _DROPOUT_AFTER
            weights = self.weights(losses) * (torch.rand_like(losses) >= dropout)
        return [weights * losses]

    def weights(self, losses: Tensor) -> Tensor:
        if self.epoch < self.first_epoch:
            return torch.ones_like(losses)
        if self.mentor is not None:
            return self.mentor(losses, self.threshold).sigmoid()
        excess = losses - self.threshold
        return (excess <= 0).float() if self.epoch < self.epoch_at(_SOFTEN_AT) else (1 - excess).clamp(0, 1)


class _Mentor(nn.Module):
    """The paper's label and progress inputs are constant for this mentor, so its biases stand for them."""

    def __init__(self) -> None:
        super().__init__()
        self.reader = nn.LSTM(2, 1, bidirectional=True)
        self.judge = nn.Sequential(nn.Linear(2, 20), nn.Tanh(), nn.Linear(20, 1))

    def forward(self, losses: Tensor, threshold: Tensor) -> Tensor:
        states, _ = self.reader(torch.stack([losses, losses - threshold], 1)[None])
        return self.judge(states[0]).squeeze(1)

    def learn(self, right: Tensor, wrong: Tensor, threshold: Tensor, noise_rate: float) -> None:
        optimiser = torch.optim.Adam(self.parameters(), 0.1)
        for _ in range(100):
            for_right, for_wrong = self(torch.cat([right, wrong]), threshold).chunk(2)
            softplus = nn.functional.softplus
            loss = (1 - noise_rate) * softplus(-for_right).mean() + noise_rate * softplus(for_wrong).mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
