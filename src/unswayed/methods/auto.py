from unswayed.methods.base import Method, Run
from unswayed.methods.registry import register
from unswayed.methods.simple import tcr


@register("auto")
def auto(run: Run) -> Method:
    """Needs no noise rate."""
    return tcr(run)
