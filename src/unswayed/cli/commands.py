"""The commands that train, predict and follow up a review."""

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
@click.argument("data")
@click.argument("decisions", metavar="DECISIONS.csv")
@click.option("--out", required=True, metavar="PATH", help="The copy: a new file of DATA's type, or a new folder.")
@click.option("--label", metavar="COLUMN", help="The label column. Default: as the decisions say, or `label`.")
@click.option("--id", "id_column", metavar="COLUMN", help="The id column. Default: as the decisions say, or inferred.")
def apply(data: str, decisions: str, **options: Any) -> None:
    """Write a copy of DATA with the decisions of a review.

    The copy has DATA's format, and differs only in the decided labels and the dropped rows.
    """
    from unswayed.review import applying

    applied = applying.apply(data, decisions, **options)
    for note in applied.notes:
        click.echo(note, err=True)
    click.echo(f"Wrote {applied.out}: {_decided(vars(applied))}.")


@click.command()
@click.argument("run", metavar="DIR")
@click.argument("decisions", metavar="DECISIONS.csv")
@click.option("--data", metavar="DATA", help="The corrected copy, or the original if it has moved.")
@click.option("--test", metavar="DATA", help="Default: the run's test rows.")
@click.option("--out", metavar="DIR", help="Where the new run goes. Default: a new folder, DIR-reviewed.")
@click.option("--overwrite", is_flag=True, help="Replace the run in --out, once the new one is complete.")
@click.option("--devices", type=int, metavar="N", help="Default: as in the run.")
def refit(run: str, decisions: str, **options: Any) -> None:
    """Train again as in DIR, trusting the decisions of a review, and compare."""
    from unswayed import ranks, workflow

    with ranks.under_torchrun():
        _print_run(
            workflow.refit(run, decisions, **{name: value for name, value in options.items() if value is not None})
        )


@click.command()
@click.argument("run", metavar="DIR")
@click.option("--out", required=True, metavar="DIR", help="A new folder, for tasks.json and config.xml.")
@click.option("--top", type=click.IntRange(1), default=1000, metavar="N", show_default=True, help="The most tasks.")
@click.option("--data", metavar="DATA", help="The run's data, if it has moved.")
def tasks(run: str, out: str, **options: Any) -> None:
    """Export the flagged rows of DIR as Label Studio tasks."""
    from unswayed.review.label_studio import export_tasks

    click.echo(f"Wrote {export_tasks(run, out, **options):,} tasks to {Path(out, 'tasks.json')}")
    click.echo(f"Set up the project's labelling interface with {Path(out, 'config.xml')}")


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


COMMANDS = (fit, predict, apply, refit, tasks, methods, demo, compare)


def _print_run(run: FitResult) -> None:
    from unswayed.progress import duration

    summary = run.summary
    _print_skipped(summary["skipped"], "rows")
    _print_skipped(summary.get("test_skipped", []), "test rows, counted as errors")
    click.echo(f"\nDone in {duration(summary['timings']['total'])}.")
    if summary["reliability"] != "weak":
        share = summary["expected_precision"]
        precision = "" if share is None else f"; about {share:.0%} of those should be wrong"
        click.echo(f"About {summary['estimated_noise_rate']:.1%} of the labels look wrong.")
        labels = summary["rows"] - summary["unlabelled_rows"]
        click.echo(f"Flagged {summary['flagged']:,} of {labels:,} labels{precision}.")
    if summary["caution"]:
        click.echo(summary["caution"])
    if "review" in summary:
        _print_before_and_after(summary)
    elif "test_accuracy" in summary:
        click.echo(f"Test accuracy: {summary['test_accuracy']:.2%}")
    for name, purpose in (
        ("report.html", "Review the suspects"),
        ("labels.csv", "Every row, ranked"),
        ("model", "Model"),
    ):
        click.echo(f"  {purpose:21} {run.out / name}")


def _decided(counts: dict[str, Any]) -> str:
    return ", ".join(f"{counts[name]:,} {name}" for name in ("kept", "relabelled", "dropped"))


def _print_before_and_after(summary: dict[str, Any]) -> None:
    click.echo(f"Decisions taken: {_decided(summary['review'])}. Inputs encoded anew: {summary['newly_encoded']:,}.")
    click.echo(f"  {'':21} {'before':>9} {'after':>9}")
    for name, title, form in (
        ("estimated_noise_rate", "Labels that look wrong", ".1%"),
        ("flagged", "Rows flagged", ","),
        ("test_accuracy", "Test accuracy", ".2%"),
    ):
        if name in summary:
            figures = (
                "unknown" if side[name] is None else format(side[name], form)
                for side in (summary["review"]["before"], summary)
            )
            click.echo("  {:22}{:>9} {:>9}".format(title, *figures))
    click.echo()


def _print_skipped(skipped: list[dict[str, Any]], what: str) -> None:
    if skipped:
        click.echo(f"Skipped {len(skipped):,} of the {what}:", err=True)
    for entry in skipped[:_NAMED_SKIPS]:
        click.echo(f"  row {entry['row']}, {entry['reason']}", err=True)
    if len(skipped) > _NAMED_SKIPS:
        click.echo(f"  and {len(skipped) - _NAMED_SKIPS:,} more", err=True)
