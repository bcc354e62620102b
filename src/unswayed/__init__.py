"""Train good classifiers on partly wrong labels, and find the wrong ones."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from unswayed.errors import InputError
    from unswayed.estimator import UnswayedClassifier, rank_labels
    from unswayed.model import load
    from unswayed.recorder import Recorder
    from unswayed.workflow import fit

__version__ = "0.1.0"
__all__ = ["InputError", "Recorder", "UnswayedClassifier", "fit", "load", "rank_labels"]

# Imported on first use, so that `--help` and `unswayed.losses` load nothing heavy.
_HOMES = {
    "InputError": "errors",
    "UnswayedClassifier": "estimator",
    "rank_labels": "estimator",
    "Recorder": "recorder",
    "load": "model",
    "fit": "workflow",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'unswayed' has no attribute '{name}'")
    return getattr(import_module(f"unswayed.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
