"""The one exception that means "the input is at fault", and help for wording it."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A problem that the user can fix. The command prints its one-line message, without a traceback."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one that is."""
    names = list(known)
    if not names:
        return InputError(f"Unknown {kind} '{name}': there are none.")
    nearest = get_close_matches(name.lower(), names, n=1, cutoff=0)[0]
    return InputError(f"Unknown {kind} '{name}'. Did you mean '{nearest}'? Choose from: {', '.join(names)}.")
