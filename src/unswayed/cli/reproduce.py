"""`unswayed reproduce`."""

from pathlib import Path

import click


@click.command()
@click.argument("name", required=False)
@click.option(
    "--data",
    type=click.Path(path_type=Path),
    help="The data set's folder, or a parent with cifar10/ and cifar100/. Without it, CIFAR is downloaded.",
)
@click.option(
    "--scale",
    type=click.Choice(["full", "reduced"], case_sensitive=False),
    default="full",
    show_default=True,
    help="The paper's recipe, or a smaller one that fits a CPU.",
)
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    default="reproduced",
    show_default=True,
    help="Where runs, tables and plots go. Runs that are already there are skipped.",
)
@click.option(
    "--only",
    multiple=True,
    metavar="CELL",
    help="Run only these cells, as in tcr or tcr/symmetric-40. Repeat it or use commas.",
)
@click.option("--seeds", type=click.IntRange(1), help="Runs for each cell.")
@click.option("--epochs", type=click.IntRange(1), help="Another length for each run.")
@click.option("--rows", type=click.IntRange(16), help="Train on this many images.")
@click.option("--dry-run", is_flag=True, help="List the missing runs and their expected time, then stop.")
def reproduce(
    name: str | None,
    data: Path | None,
    scale: str,
    out: Path,
    only: tuple[str, ...],
    seeds: int | None,
    epochs: int | None,
    rows: int | None,
    dry_run: bool,
) -> None:
    """Run a table or figure from the papers. Without NAME, list them."""
    from unswayed.research import recipes

    if name is None:
        for recipe, title in recipes.titles().items():
            click.echo(f"{recipe:<14}{title}")
        return
    experiment = recipes.load(name, scale, seeds=seeds, epochs=epochs, rows=rows)
    chosen = experiment.select(only)

    from unswayed.errors import InputError
    from unswayed.progress import duration
    from unswayed.research.reproduce import Reproduction

    reproduction = Reproduction(experiment, data, out, chosen, download=not dry_run)
    click.echo(reproduction.title)
    jobs, device = reproduction.plan(), reproduction.runner.device.type
    total, seconds = sum(cell.settings.seeds for cell in chosen), sum(job.seconds for job in jobs)
    expected = f" Expected time on this {device}: about {duration(seconds)}." if jobs else ""
    click.echo(f"{total - len(jobs)} of {total} runs are finished.{expected}")
    if scale == "full" and device == "cpu" and seconds > 3600:
        click.echo("The full scale is meant for a GPU. --scale reduced fits a CPU.")
    if dry_run:
        width = max(len(cell.name) for cell in chosen)
        for cell in chosen:
            times = [job.seconds for job in jobs if job.cell is cell]
            state = f"{len(times)} to run, {duration(sum(times))}" if times else "finished"
            click.echo(f"{cell.name:<{width}}  {state}")
        return
    failures = reproduction.run(jobs)
    paths = reproduction.write()
    click.echo(f"\n{paths[0].read_text('utf-8')}\nWrote {', '.join(map(str, paths))}")
    if failures:
        raise InputError(f"{len(failures)} of {len(jobs)} runs failed. The first was {failures[0]}")
