"""Ways to train on wrong labels. Importing a method's module registers it."""

from unswayed.methods import (  # noqa: F401
    auto,
    bilevel,
    correction,
    coteaching,
    d2l,
    decoupling,
    joint,
    mentornet,
    mixup,
    reweight,
    simple,
)
from unswayed.methods.base import Batch, LossMethod, Method, Run, Task
from unswayed.methods.registry import METHODS, MethodChoice, register

__all__ = ["METHODS", "Batch", "LossMethod", "Method", "MethodChoice", "Run", "Task", "register"]
