"""Importing the user's own methods and networks. Nothing in a model's folder is ever taken for one."""

import os
import sys
from collections.abc import Iterable
from importlib import import_module
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

from unswayed.errors import InputError

ENTRY_POINTS = "unswayed.plugins"


def load_plugins(named: Iterable[str]) -> None:
    """Import the modules that installed packages declare, then the `named` modules and files."""
    for name in [*(entry.module for entry in entry_points(group=ENTRY_POINTS)), *named]:
        module = _module_of(Path(name).expanduser()) if name.endswith(".py") else name
        try:
            import_module(module)
        except InputError:
            raise
        except Exception as error:  # A user's code can fail in any way.
            raise InputError(
                f"The plugin '{name}' cannot be imported ({type(error).__name__}: {error}). "
                "Name an installed module or a .py file that runs."
            ) from error


def _module_of(file: Path) -> str:
    """A file is imported by name, so that the processes of --devices can import it too."""
    if not file.is_file():
        raise InputError(f"There is no plugin file '{file}'. Check the path.")
    if str(folder := file.resolve().parent) not in sys.path:
        sys.path.append(str(folder))
    found = None if "." in file.stem else find_spec(file.stem)
    if not (found and found.origin and os.path.realpath(found.origin) == os.path.realpath(file)):
        raise InputError(f"'{file}' cannot be imported as '{file.stem}'. Give it a name that no other module has.")
    return file.stem
