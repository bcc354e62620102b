"""Per-sample state."""

import torch
import torch.distributed as dist
from torch import Tensor, nn

from unswayed.errors import InputError


class SampleTable(nn.Module):
    """One float32 row per sample, addressed by data set index and zero until written.

    It is extra state, not a buffer: DDP would overwrite a buffer with rank 0's, and `.half()` would cast it.
    """

    across_ranks = True
    """False where each rank sees whole batches, or trains by itself."""

    def __init__(self, num_samples: int, width: int) -> None:
        super().__init__()
        self.rows = torch.zeros(num_samples, width, dtype=torch.float32)

    def read(self, index: Tensor) -> Tensor:
        if self.rows.device != index.device:
            self.rows = self.rows.to(index.device)
        return self.rows.index_select(0, index)

    def write(self, index: Tensor, rows: Tensor) -> None:
        """Store every rank's rows. For a repeated index, the last one of the highest rank wins."""
        rows = rows.detach().float()
        if self.across_ranks and dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1:
            index, rows = _gather(index), _gather(rows)
        self.rows = self.rows.to(index.device)
        # Repeats all carry the winner's row, so the order in which they land does not matter.
        ordered, order = index.sort(stable=True)
        winners = order[torch.searchsorted(ordered, ordered, right=True) - 1]
        self.rows.index_copy_(0, ordered, rows.index_select(0, winners))

    def get_extra_state(self) -> Tensor:
        return self.rows

    def set_extra_state(self, state: Tensor) -> None:
        if state.shape != self.rows.shape:
            raise InputError(
                f"The saved state has shape {tuple(state.shape)} and this loss has {tuple(self.rows.shape)}. "
                "It belongs to another data set: build the loss with the saved sizes, or start afresh."
            )
        self.rows = state.to(self.rows.device, torch.float32, copy=True)


def _gather(part: Tensor) -> Tensor:
    """Every rank's rows in rank order. The last batch of an epoch may differ in size between ranks."""
    sizes = [part.new_zeros(1, dtype=torch.long) for _ in range(dist.get_world_size())]
    dist.all_gather(sizes, part.new_tensor([len(part)], dtype=torch.long))
    counts = torch.cat(sizes).tolist()
    padded = torch.cat([part, part.new_zeros(max(counts) - len(part), *part.shape[1:])])
    parts = [torch.empty_like(padded) for _ in counts]
    dist.all_gather(parts, padded)
    return torch.cat([rows[:count] for rows, count in zip(parts, counts, strict=True)])
