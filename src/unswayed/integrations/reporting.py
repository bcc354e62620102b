"""Writing the ranked labels at the end of a framework's run."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from unswayed.errors import InputError
from unswayed.recorder import Recorder


def write_with_any_rows(
    recorder: Recorder, out: str | os.PathLike | None, data: Any, classes: Sequence[Any] | None, overwrite: bool
) -> Path | None:
    """Rows that cannot be shown, or names that do not fit, must not cost a finished run its ranking."""
    try:
        return recorder.write(out, data, classes=classes, overwrite=overwrite)
    except InputError as error:
        cause = error
    try:
        folder = recorder.write(out, classes=classes, overwrite=overwrite)
    except InputError:
        folder = recorder.write(out, overwrite=overwrite)
    warnings.warn(f"The report names the rows and cannot show them. {cause}", stacklevel=3)
    return folder
