"""Small formulas that several losses share. Rows are samples, columns are classes."""

import math

import torch
from torch import Tensor

from unswayed.errors import InputError


def widened(logits: Tensor) -> Tensor:
    """At least float32: half precision loses the small probabilities that these losses turn on."""
    return logits.to(torch.promote_types(logits.dtype, torch.float32))


def pick(rows: Tensor, target: Tensor) -> Tensor:
    return rows.gather(1, target[:, None]).squeeze(1)


def one_hot(target: Tensor, like: Tensor) -> Tensor:
    return torch.zeros_like(like).scatter_(1, target[:, None], 1.0)


def cross_entropy(log_p: Tensor, soft_target: Tensor) -> Tensor:
    return -(soft_target * log_p).sum(1)


def entropy(log_p: Tensor) -> Tensor:
    return cross_entropy(log_p, log_p.exp())


def normalised_or(rows: Tensor, fallback: Tensor) -> Tensor:
    """Rows scaled to sum to 1. A row of zeros, which was never written, becomes `fallback`'s."""
    total = rows.sum(1, keepdim=True)
    return torch.where(total > 0, rows / total, fallback)


def require_range(name: str, value: float, low: float, high: float = math.inf) -> float:
    if not (low <= value <= high and math.isfinite(value)):
        bounds = f"a finite number, at least {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
        raise InputError(f"{name} must be {bounds}, not {value}.")
    return value
