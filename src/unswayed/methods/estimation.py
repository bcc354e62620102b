"""The noise rate, for methods that want one."""

import torch

from unswayed.audit.belief import belief_from
from unswayed.audit.ranking import judge
from unswayed.losses.functional import require_range
from unswayed.methods.base import Run
from unswayed.methods.simple import cross_entropy

# Short, so that the pilot has learned the classes but not yet the wrong labels.
_PILOT_SHARE = 0.25
_FOLDS = 4


def noise_rate_or_estimate(run: Run, given: float | None) -> float:
    """The estimate comes from a quarter of the labels, which a pilot run is not shown."""
    if given is not None:
        return require_range("noise_rate", given, 0, 0.99)
    evidence = run.task.evidence()
    held = (evidence.folds(_FOLDS, 0) == 0) & (evidence.labels >= 0)
    if held.sum() < _FOLDS:
        return 0.0
    hidden = torch.from_numpy(held).to(run.task.labels.device)
    record, evidence = run.pilot(cross_entropy, _PILOT_SHARE, hidden=hidden).record[hidden], evidence.take(held)
    return judge(evidence, belief_from(record.cpu().numpy(), evidence, seen=False)).noise_rate or 0.0
