"""The options that `fit` and `compare` share."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import click

from unswayed.settings import PRECISIONS, TRAIN_MODES


def _pairs(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    for value in values:
        if "=" not in value:
            raise click.BadParameter(f"write {parameter.metavar}, not '{value}'.")
    return {name.strip(): value.strip() for name, _, value in (pair.rpartition("=") for pair in values)}


_OPTIONS = [
    click.option("--label", default="label", metavar="COLUMN", show_default=True, help="The label column."),
    click.option("--test", metavar="DATA", help="Rows with trusted labels, to measure accuracy on."),
    click.option(
        "--train",
        type=click.Choice(TRAIN_MODES),
        default="head",
        show_default=True,
        help="A head on a frozen encoder, the encoder too, or a new network.",
    ),
    click.option(
        "--backbone",
        multiple=True,
        metavar="NAME",
        help="A hub name or folder; once for images, once for text. With --train scratch, a network's name.",
    ),
    click.option("--epochs", type=int, metavar="N", help="Default: fitted to the data and the way to train."),
    click.option("--seed", type=int, default=0, metavar="N", show_default=True),
    click.option(
        "--option",
        "options",
        multiple=True,
        metavar="NAME=VALUE",
        callback=_pairs,
        help="A method's option, as `unswayed methods` lists them. Repeatable.",
    ),
    click.option(
        "--kind",
        "kinds",
        multiple=True,
        metavar="COLUMN=KIND",
        callback=_pairs,
        help="number, category, date, text, image or ignore. Repeatable. Default: inferred.",
    ),
    click.option("--id", "id_column", metavar="COLUMN", help="Carried to the output and not learned from."),
    click.option("--trusted", metavar="COLUMN|FILE", help="Marks the rows whose labels are known to be right."),
    click.option("--votes", metavar="COLUMN|FILE", help="Every labeller's vote for a row, as in cat|cat|dog."),
    click.option("--group", metavar="COLUMN|FILE", help="Rows of one group do not vouch for each other."),
    click.option("--image-size", type=int, metavar="PIXELS", help="Default: fitted to the images."),
    click.option(
        "--precision",
        type=click.Choice(PRECISIONS),
        default="auto",
        show_default=True,
        help="auto uses the fastest that this hardware has.",
    ),
]


def data_and_training_options(command: Callable[..., Any]) -> Callable[..., Any]:
    return reduce(lambda decorated, option: option(decorated), reversed(_OPTIONS), command)
