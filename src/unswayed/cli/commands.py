"""fit, predict, methods, demo and compare."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from unswayed.cli.options import data_and_training_options

if TYPE_CHECKING:
    from unswayed.workflow import FitResult

_NAMED_SKIPS = 10


@click.command()
@click.argument("data")
@click.option("--out", metavar="DIR", help="Where the run goes. Default: a new folder, unswayed-run.")
@click.option("--overwrite", is_flag=True, help="Replace the run in --out, once the new one is complete.")
@click.option("--resume", is_flag=True, help="Go on with the unfinished run of the same command.")
@click.option("--devices", type=int, default=1, metavar="N", help="GPUs to use, or without one, processes.")
@click.option("--method", default="auto", metavar="NAME", show_default=True, help="See `unswayed methods`.")
@data_and_training_options
def fit(data: str, **options: Any) -> None:
    """Train a model and rank the labels, most suspect first.

    DATA is a folder with one sub-folder of images per class, or a table (CSV, TSV, JSON Lines, Parquet, xlsx)
    of numbers, categories, dates, text and images.
    """
    from unswayed import ranks, workflow

    with ranks.under_torchrun():
        _print_run(workflow.fit(data, **options))


@click.command()
@click.argument("run", metavar="DIR")
@click.argument("data")
@click.option("--out", required=True, type=click.Path(path_type=Path), metavar="FILE.csv", help="The predictions.")
def predict(run: str, data: str, out: Path) -> None:
    """Predict each row of DATA with the model in DIR."""
    from unswayed.model import write_predictions

    table = write_predictions(run, data, out)
    _print_skipped([{"row": row, "reason": reason} for row, reason in table.attrs["skipped"].items()], "rows")
    click.echo(f"Wrote {len(table) - len(table.attrs['skipped']):,} predictions to {out}")


@click.command()
def methods() -> None:
    """List the methods and their options."""
    from unswayed.methods.registry import METHODS, PSDR_OPTIONS, PSDR_SUFFIX

    lines = [(name, METHODS[name].summary, METHODS[name].source, METHODS[name].options) for name in sorted(METHODS)]
    lines.append((f"NAME{PSDR_SUFFIX}", "Also makes two views of each row agree.", "Chen et al.", PSDR_OPTIONS))
    for name, summary, source, options in lines:
        click.echo(click.style(f"{name:21}", bold=True) + summary + (f" ({source})" if source else ""))
        if options:
            defaults = (f"{key}={json.dumps(option.default)}" for key, option in options.items())
            click.echo(" " * 21 + click.style("  ".join(defaults).replace('"', "").replace("null", "none"), dim=True))
    click.echo("\nFor example: unswayed fit DATA --method tcr+psdr --option beta=0.2")


@click.command()
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="Default: a new folder, unswayed-demo.")
def demo(out: Path | None) -> None:
    """Try it on handwritten digits with wrong labels, offline."""
    from unswayed.research.demo import run_demo

    shown = run_demo(out)
    _print_run(shown.ours)
    click.echo(f"\nOf the {shown.wrong:,} labels made wrong on purpose, the flags caught {shown.caught:,}.")
    click.echo(f"  Test accuracy, plain training  {shown.plain.summary['test_accuracy']:.1%}")
    click.echo(f"  Test accuracy, unswayed        {shown.ours.summary['test_accuracy']:.1%}")


@click.command()
@click.argument("data")
@click.option("--methods", "names", required=True, metavar="A,B,...", help="See `unswayed methods`.")
@click.option("--noise", metavar="KIND:RATE", help="Corrupt the training labels first, as in symmetric:0.4.")
@click.option("--seeds", type=click.IntRange(1), default=3, metavar="N", show_default=True, help="Runs per method.")
@click.option("--out", metavar="DIR", help="Default: a new folder, unswayed-compare.")
@data_and_training_options
def compare(data: str, names: str, **options: Any) -> None:
    """Train several methods on DATA, and write a table and curves.

    Without --test, a fifth of the rows is held out. An option applies to every method that has it;
    METHOD.NAME=VALUE sets it for one.
    """
    from unswayed.research import compare

    comparison = compare.compare(data, [name for name in names.split(",") if name.strip()], **options)
    _print_skipped(comparison.skipped, "rows")
    _print_skipped(comparison.test_skipped, "test rows, counted as errors")
    click.echo(f"{comparison.table}\nWritten to {comparison.out}")


COMMANDS = (fit, predict, methods, demo, compare)


def _print_run(run: "FitResult") -> None:
    from unswayed.progress import duration

    summary = run.summary
    _print_skipped(summary["skipped"], "rows")
    _print_skipped(summary.get("test_skipped", []), "test rows, counted as errors")
    click.echo(f"\nDone in {duration(summary['timings']['total'])}.")
    if summary["reliability"] != "weak":
        share = summary["expected_precision"]
        precision = "" if share is None else f"; about {share:.0%} of those should be wrong"
        click.echo(f"About {summary['estimated_noise_rate']:.1%} of the labels look wrong.")
        click.echo(f"Flagged {summary['flagged']:,} of {summary['rows']:,} rows{precision}.")
    if summary["caution"]:
        click.echo(summary["caution"])
    if "test_accuracy" in summary:
        click.echo(f"Test accuracy: {summary['test_accuracy']:.2%}")
    for name, purpose in (
        ("report.html", "Look at the suspects"),
        ("labels.csv", "Every row, ranked"),
        ("model", "Model"),
    ):
        click.echo(f"  {purpose:21} {run.out / name}")


def _print_skipped(skipped: list[dict[str, Any]], what: str) -> None:
    if skipped:
        click.echo(f"Skipped {len(skipped):,} of the {what}:", err=True)
    for entry in skipped[:_NAMED_SKIPS]:
        click.echo(f"  row {entry['row']}, {entry['reason']}", err=True)
    if len(skipped) > _NAMED_SKIPS:
        click.echo(f"  and {len(skipped) - _NAMED_SKIPS:,} more", err=True)
