"""The noise rate, for methods that want one."""

from unswayed.audit.belief import belief_from
from unswayed.audit.ranking import judge
from unswayed.losses.functional import require_range
from unswayed.methods.base import Run
from unswayed.methods.simple import cross_entropy

# Short, so that the pilot has learned the classes but not yet the wrong labels.
_PILOT_SHARE = 0.25


def noise_rate_or_estimate(run: Run, given: float | None) -> float:
    if given is not None:
        return require_range("noise_rate", given, 0, 0.99)
    evidence, record = run.task.evidence(), run.pilot(cross_entropy, _PILOT_SHARE).record
    return judge(evidence, belief_from(record.cpu().numpy(), evidence, decisive=True)).noise_rate or 0.0
