"""Methods by name, with their options."""

import inspect
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, Literal, get_args, get_origin

from unswayed.errors import InputError, unknown_name
from unswayed.losses import PSDRLoss
from unswayed.methods.base import Method, Run

PSDR_SUFFIX = "+psdr"


def _regulariser(*, psdr_alpha: float = 1.0, psdr_detach_first: bool = False) -> PSDRLoss:
    return PSDRLoss(psdr_alpha, detach_first=psdr_detach_first, reduction="none")


def _options_of(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(function, eval_str=True).parameters
    return {name: option for name, option in parameters.items() if option.kind is option.KEYWORD_ONLY}


PSDR_OPTIONS = _options_of(_regulariser)


@dataclass(frozen=True)
class Entry:
    build: Callable[..., Method]
    source: str
    includes_psdr: bool
    tables: int = 0

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.build) or "").partition("\n")[0]

    @property
    def options(self) -> dict[str, inspect.Parameter]:
        return _options_of(self.build)


METHODS: dict[str, Entry] = {}


def register[Builder: Callable[..., Method]](
    name: str, source: str = "", *, includes_psdr: bool = False, tables: int = 0
) -> Callable[[Builder], Builder]:
    """Add a `Method` class, or a function that returns a method, under `name`.

    It takes the run, and its options as keyword-only arguments with defaults. Its docstring's first line is
    its summary. `tables` counts the whole tables of rows by classes that it holds, to refuse a run that cannot fit.
    """

    def add(build: Builder) -> Builder:
        if name in METHODS or name != name.lower() or "+" in name or "," in name:
            raise InputError(f"A new method needs an unused lower-case name without '+' or ',', not '{name}'.")
        METHODS[name] = Entry(build, source, includes_psdr, tables)
        return build

    return add


@dataclass(frozen=True)
class MethodChoice:
    """A method's name and options, checked before any work starts."""

    base: str
    psdr: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def parse(cls, name: str, options: Mapping[str, Any] | None = None) -> MethodChoice:
        """Option values may be text, as typed on a command line."""
        name = str(name).strip().lower()
        base, plus, suffix = name.partition("+")
        if base == "psdr":
            raise InputError("psdr is added to another method, as in 'ce+psdr' or 'coteaching+psdr'.")
        if base not in METHODS:
            raise unknown_name("method", base, METHODS)
        if plus and plus + suffix != PSDR_SUFFIX:
            raise unknown_name("method", name, [base, base + PSDR_SUFFIX])
        psdr = bool(plus) or METHODS[base].includes_psdr
        known = cls(base, psdr).known_options
        given = {key.replace("-", "_"): value for key, value in (options or {}).items()}
        for key in given.keys() - known:
            raise unknown_name(f"{name} option", key, known)
        return cls(base, psdr, {key: _converted(known[key], value) for key, value in given.items()})

    @property
    def name(self) -> str:
        return self.base + PSDR_SUFFIX * (self.psdr and not METHODS[self.base].includes_psdr)

    @property
    def known_options(self) -> dict[str, inspect.Parameter]:
        return METHODS[self.base].options | (PSDR_OPTIONS if self.psdr else {})

    @property
    def resolved_options(self) -> dict[str, Any]:
        return {name: option.default for name, option in self.known_options.items()} | dict(self.options)

    def build(self, run: Run) -> Method:
        return METHODS[self.base].build(run, **{k: v for k, v in self.options.items() if k not in PSDR_OPTIONS})

    def regulariser(self) -> PSDRLoss | None:
        """None where it would add nothing, which spares the second view."""
        loss = _regulariser(**{k: v for k, v in self.options.items() if k in PSDR_OPTIONS})
        return loss if self.psdr and loss.alpha else None


def _converted(option: inspect.Parameter, value: Any) -> Any:
    if get_origin(option.annotation) is Literal:
        if value not in get_args(option.annotation):
            raise unknown_name(option.name, str(value), get_args(option.annotation))
        return value
    kinds = [get_origin(kind) or kind for kind in get_args(option.annotation) or [option.annotation]]
    if get_origin(option.annotation) is list:
        kinds = [list]
    if isinstance(value, str) and str not in kinds:
        with suppress(ValueError):
            value = json.loads(value.lower().replace("none", "null"))
        if isinstance(value, str):
            with suppress(ValueError):
                value = float(value)
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, tuple) and list in kinds:
        value = list(value)
    if not isinstance(value, bool):
        if int in kinds and isinstance(value, Integral):
            return int(value)
        if float in kinds and isinstance(value, Real):
            return float(value)
    if type(value) in kinds or {Any, inspect.Parameter.empty} & set(kinds):
        return value
    wanted = {int: "a whole number", float: "a number", bool: "true or false", list: "a list"}
    raise InputError(f"The option {option.name} takes {wanted.get(kinds[0], kinds[0].__name__)}, not '{value}'.")
