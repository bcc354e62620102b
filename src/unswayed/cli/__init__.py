"""The `unswayed` command: parsing and printing only. Heavy imports wait until a command runs."""

import os
import re
import warnings
from typing import Any

import click

from unswayed import __version__
from unswayed.cli import commands
from unswayed.cli.check import check
from unswayed.cli.export import export
from unswayed.cli.reproduce import reproduce
from unswayed.errors import InputError


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        from unswayed.progress import showing

        # Damaged photos are named in the summary, and hub advice is not the user's concern.
        warnings.filterwarnings("ignore", module=r"PIL\.")
        os.environ.setdefault("HF_HUB_VERBOSITY", "error")
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
        # Huge pages spare torch a page fault for every 4 kB of each large tensor.
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
        try:
            with showing():
                return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (InputError, OSError) as error:
            raise click.ClickException(" ".join(str(error).splitlines())) from error
        except (MemoryError, RuntimeError) as error:
            # torch reports a failed allocation as a RuntimeError.
            if isinstance(error, RuntimeError) and not re.search("out of memory|can't allocate memory", str(error)):
                raise
            raise click.ClickException("Out of memory. Use fewer rows, or a smaller --image-size.") from error


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="unswayed")
@click.option(
    "--plugin",
    "plugins",
    multiple=True,
    metavar="MODULE|FILE.py",
    help="Import your own methods and networks first. Repeatable.",
)
def main(plugins: tuple[str, ...]) -> None:
    """Train a good classifier on partly wrong labels, and find the wrong ones."""
    from unswayed.cli.plugins import load_plugins

    load_plugins(plugins)


for command in (*commands.COMMANDS, export, check, reproduce):
    main.add_command(command)
