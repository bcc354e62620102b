"""What training remembers of each row and class. With very many of both, only each row's largest entries."""

import torch
from torch import Tensor, nn

from unswayed.audit import computed
from unswayed.audit.computed import Computed, Table

_KEPT = 16


class Shortlists(nn.Module):
    """Read and written by row like a tensor [rows, classes]. A row's smaller entries come back as their mean."""

    kept: Tensor

    def __init__(self, rows: int, classes: int, device: torch.device) -> None:
        super().__init__()
        self.classes = classes
        self.register_buffer("kept", torch.zeros(rows, 2 * _KEPT + 1, device=device))

    def __getitem__(self, index: Tensor) -> Tensor:
        values, columns, rest = self.kept[index].split(_KEPT, 1)
        return rest.repeat(1, self.classes).scatter_(1, columns.long(), values)

    def __setitem__(self, index: Tensor, rows: Tensor) -> None:
        values, columns = rows.topk(_KEPT)
        rest = rows.scatter(1, columns, 0.0).sum(1, keepdim=True) / (self.classes - _KEPT)
        self.kept[index] = torch.cat([values, columns, rest], 1)


ClassTable = Tensor | Shortlists


class OnDevice:
    """A computed table, read as a tensor is."""

    def __init__(self, table: Computed) -> None:
        self._table = table

    def __getitem__(self, index: Tensor) -> Tensor:
        return torch.from_numpy(self._table[index.cpu().numpy()]).to(index.device, torch.float32)


def class_table(rows: int, classes: int, device: torch.device) -> ClassTable:
    if computed.too_large(rows, classes) and classes > 4 * _KEPT:
        return Shortlists(rows, classes, device)
    return torch.zeros(rows, classes, device=device)


def stored(table: ClassTable) -> Tensor:
    return table if isinstance(table, Tensor) else table.kept


def for_audit(table: ClassTable) -> Table:
    if isinstance(table, Tensor):
        return table.cpu().numpy()
    return Computed(lambda rows: table[torch.from_numpy(rows).to(table.kept.device)].cpu().numpy())


def for_training(table: Table, device: torch.device) -> Tensor | OnDevice:
    return OnDevice(table) if isinstance(table, Computed) else torch.from_numpy(table).to(device, torch.float32)
