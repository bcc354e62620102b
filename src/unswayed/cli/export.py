"""`unswayed export`."""

from pathlib import Path

import click


@click.command()
@click.argument("run", metavar="DIR")
@click.option("--onnx", "path", required=True, type=click.Path(path_type=Path), metavar="FILE.onnx", help="The file.")
@click.option("--overwrite", is_flag=True, help="Replace the file and its description.")
def export(run: str, path: Path, overwrite: bool) -> None:
    """Write the model in DIR, encoder and all, as one ONNX file."""
    from unswayed.integrations.onnx import export_onnx

    description = export_onnx(run, path, overwrite=overwrite)
    click.echo(f"Wrote {path}. {description} says how to prepare its inputs.")
