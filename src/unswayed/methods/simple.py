"""The methods that are only a loss. The formulas are in `unswayed.losses`."""

from unswayed import losses
from unswayed.losses.functional import require_range
from unswayed.methods.base import LossMethod, Method, Run
from unswayed.methods.registry import register


def _table_size(run: Run) -> tuple[int, int]:
    return len(run.task.labels), run.task.num_classes


@register("ce")
def cross_entropy(run: Run) -> Method:
    """Plain cross-entropy: trusts every label."""
    return LossMethod(run, losses.LabelLoss())


@register("tcr", "Wu et al.", tables=1)
def tcr(
    run: Run,
    *,
    beta: float = 0.1,
    gamma: float = 1.1,
    squeeze_at: float | None = 0.533,
    delay: int = 1,
    momentum: float = 0.0,
) -> Method:
    """Trains toward the previous epoch's predictions, sharpened late in the run."""
    first = None if squeeze_at is None else round(require_range("squeeze_at", squeeze_at, 0, 1) * run.epochs)
    return LossMethod(run, losses.TCRLoss(*_table_size(run), beta, gamma, first, delay=delay, momentum=momentum))


@register("bootstrap-soft", "Reed et al. 2015")
def bootstrap_soft(run: Run, *, beta: float = 0.95) -> Method:
    """Mixes the label with the present prediction."""
    return LossMethod(run, losses.SoftBootstrapLoss(beta))


@register("bootstrap-hard", "Reed et al. 2015")
def bootstrap_hard(run: Run, *, beta: float = 0.8) -> Method:
    """Mixes the label with the presently predicted class."""
    return LossMethod(run, losses.HardBootstrapLoss(beta))


@register("gce", "Zhang & Sabuncu 2018")
def gce(run: Run, *, q: float = 0.7) -> Method:
    """Weighs each row by how likely its label looks."""
    return LossMethod(run, losses.GCELoss(q))


@register("temporal-ensembling", "Laine & Aila 2017", tables=1)
def temporal_ensembling(run: Run, *, strength: float = 30.0, momentum: float = 0.6, ramp: float = 0.267) -> Method:
    """Pulls predictions toward their average over past epochs."""
    ramp_epochs = require_range("ramp", ramp, 0, 1) * run.epochs
    return LossMethod(run, losses.TemporalEnsemblingLoss(*_table_size(run), strength, momentum, ramp_epochs))


@register("sce", "Wang et al. 2019")
def sce(run: Run, *, alpha: float = 0.1, beta: float = 1.0, log_zero: float = -9.21) -> Method:
    """Adds cross-entropy in the reverse direction, which is bounded."""
    return LossMethod(run, losses.SCELoss(alpha, beta, log_zero))


@register("elr", "Liu et al. 2020", tables=1)
def elr(run: Run, *, beta: float = 0.7, strength: float = 3.0) -> Method:
    """Rewards agreement with what was learned early."""
    return LossMethod(run, losses.ELRLoss(*_table_size(run), beta, strength))


@register("sop", "Liu et al. 2022", tables=1)
def sop(run: Run, *, lr_u: float = 1.0, lr_v: float = 10.0) -> Method:
    """Gives each row a sparse term that absorbs a wrong label."""
    # The paper's rates are for 300 epochs of means over 128 rows. u and v grow by a factor each epoch, so
    # a shorter run starts them higher, and they come into play after the same share of it. Their squares
    # are taken from the prediction, so at the start they may not sum to more than a small part of it.
    start = min(1e-8 ** min(1.0, run.epochs / 300), (0.1 / run.task.num_classes) ** 0.5)
    rates = require_range("lr_u", lr_u, 0) / 128, require_range("lr_v", lr_v, 0) / 128
    return LossMethod(run, losses.SOPLoss(*_table_size(run), *rates, start))
