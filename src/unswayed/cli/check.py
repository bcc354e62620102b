"""`unswayed check`."""

import click


@click.command()
@click.argument("names", nargs=-1, required=True, metavar="NAME...")
def check(names: tuple[str, ...]) -> None:
    """Run the contract tests on a method or a network, such as one from --plugin."""
    from unswayed.research.contract import checks_for

    failures = 0
    for title, run in [pair for name in names for pair in checks_for(name).items()]:
        try:
            run()
        except Exception as error:  # A user's code can fail in any way, and the other checks should still run.
            failures += 1
            click.echo(f"FAILED  {title}\n        {type(error).__name__}: {' '.join(str(error).split())[:300]}")
        else:
            click.echo(f"ok      {title}")
    if failures:
        raise click.ClickException(f"{failures} of the checks failed.")
