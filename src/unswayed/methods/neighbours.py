"""A second opinion on a row from the rows that the network finds most like it.

A network learns a row's target by heart, and its prediction then confirms that target. The neighbours' targets owe
little to the row's own label.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

MOST_RECENT_ROWS, VOTERS = 8192, 10
_MOST_SHARE = 0.8
# With fewer recent rows than this, a class cannot fill its own rows' neighbourhoods, and would be voted away.
_FULL_COMPANY = 10 * VOTERS


class Neighbours(nn.Module):
    """Holds the latest rows only, so that a step costs the same on any number of rows."""

    def __init__(self, rows: int) -> None:
        super().__init__()
        self.size = min(rows, MOST_RECENT_ROWS)
        self.recent: list[Tensor] = []
        """Row numbers, directions of the features, and targets, the newest first."""

    def can_vote(self, classes: int) -> bool:
        return self.size >= 2 * VOTERS * classes

    def consult(self, index: Tensor, labels: Tensor, features: Tensor, own: Tensor, targets: Tensor) -> Tensor:
        """The rows' `own` probabilities, moved toward their neighbours' mean target. The rows then join the voters."""
        new = index, functional.normalize(features - features.mean(0)), targets
        self.recent = self.recent or [part.new_zeros(self.size, *part.shape[1:]) for part in new]
        rows, directions, votes = self.recent
        likeness = (new[1] @ directions.T).masked_fill_(index[:, None] == rows, -2)
        vote = votes[likeness.topk(VOTERS, sorted=False).indices].mean(1)
        company, guessed = votes.sum(0), own.argmax(1)
        fewest = company[guessed].minimum(company[labels.where(labels >= 0, guessed)])
        # In place, so that a replayed step finds them where it left them.
        for kept, part in zip(self.recent, new, strict=True):
            kept.copy_(torch.cat([part, kept])[: self.size])
        return own.lerp(vote, _MOST_SHARE * (fewest[:, None] / _FULL_COMPANY).clamp(max=1))
