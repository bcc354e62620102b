"""The papers' tables and figures, read from the TOML files in this folder.

A recipe is a list of grids. Each name in it stands for some settings, which the recipe's `parts` or the files
in common/ define. A cell merges those of the recipe's `uses`, its group, column and row, and its grid's
`uses`; later ones win. A grid's row lists the published figures, column by column, as far as there are any.
"""

import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from unswayed.errors import InputError, unknown_name

_FOLDER = Path(__file__).parent
SCALES = "full", "reduced"


@dataclass(frozen=True)
class Settings:
    """Everything that a recipe decides about one cell."""

    dataset: str
    method: str
    network: str
    """One of `PAPER_NETWORKS`, or a pretrained encoder."""
    epochs: int
    batch_size: int
    optimiser: Any
    rate: float
    weight_decay: float
    seeds: int
    decay_on: Any = "all"
    steps: tuple[tuple[float, float], ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    noise: str = "none"
    outside: str | None = None
    """The set that open-set noise draws from."""
    labels: str | None = None
    """A CIFAR-N label set to train on."""
    trusted: float = 0.0
    """The share of the training rows that the method is told have right labels."""
    rows: int | None = None
    side: int = 32
    augment: bool = True
    shift: int = 4
    test_every: int = 1


@dataclass(frozen=True)
class Cell:
    group: str
    row: str
    column: str
    paper: str
    settings: Settings

    @property
    def name(self) -> str:
        return "/".join(map(_slug, (self.group, self.row, self.column)))


@dataclass(frozen=True)
class Experiment:
    name: str
    title: str
    scale: str
    """`full` only for the paper's own recipe."""
    cells: list[Cell]
    notes: list[str]
    plot: str = "curves"
    plot_from: float = 0.0
    sweep: str = ""

    def select(self, patterns: Sequence[str]) -> list[Cell]:
        """The cells that match any pattern. `tcr/symmetric-40` matches a name with both parts."""
        names = [set(cell.name.split("/")) for cell in self.cells]
        known = dict.fromkeys(part for cell in self.cells for part in cell.name.split("/"))
        wanted = []
        for pattern in (piece for text in patterns for piece in text.split(",") if piece.strip()):
            wanted.append(parts := {_slug(part) for part in pattern.split("/") if part.strip()})
            for part in sorted(parts - known.keys()):
                raise unknown_name("cell", part, known)
            if not any(parts <= name for name in names):
                nearest = max(self.cells, key=lambda cell: len(parts & set(cell.name.split("/"))))
                raise InputError(f"No cell is '{pattern}'. Did you mean '{nearest.name}'?")
        matches = (not patterns or any(parts <= name for parts in wanted) for name in names)
        if chosen := [cell for cell, match in zip(self.cells, matches, strict=True) if match]:
            return chosen
        raise InputError(f"--only needs a cell's name or a part of it, as in '{self.cells[0].name}'.")


def titles() -> dict[str, str]:
    return {path.stem: _read(path.stem)["title"] for path in sorted(_FOLDER.glob("*.toml"))}


def load(
    name: str, scale: str = "full", *, seeds: int | None = None, epochs: int | None = None, rows: int | None = None
) -> Experiment:
    if (name := name.strip().lower()) not in titles():
        raise unknown_name("recipe", name, titles())
    if scale not in SCALES:
        raise unknown_name("scale", scale, SCALES)
    recipe = _read(name)
    if "like" in recipe:
        recipe = _read(recipe["like"]) | recipe
    notes = list(recipe.get("notes", []))
    papers = list(_cells(recipe, notes))
    changes: dict[str, Any] = {}
    if scale == "reduced":
        changes = _read("common/scales")["clothing1m" if papers[0].settings.dataset == "clothing1m" else "cifar"]
        if recipe.get("compares_networks"):
            del changes["network"]
    sizes = {key: value for key, value in {"epochs": epochs, "rows": rows}.items() if value is not None}
    changes |= sizes | ({} if seeds is None else {"seeds": seeds})
    cells = [replace(cell, settings=replace(cell.settings, **changes)) for cell in papers]
    if sizes:
        scale = "-".join([scale.replace("full", "altered"), *(f"{n}-{key}" for key, n in sizes.items())])
    if scale != "full":
        shown = ", ".join(f"{key.replace('_', ' ')} {n}" for key, n in changes.items() if key != "seeds")
        notes.insert(0, f"Not the paper's recipe: {shown}. Published figures are for the full scale.")
    plotting = {key: recipe[key] for key in ("plot", "plot_from", "sweep") if key in recipe}
    return Experiment(name, recipe["title"], scale, cells, list(dict.fromkeys(notes)), **plotting)


def _cells(recipe: dict[str, Any], notes: list[str]) -> Iterator[Cell]:
    parts = _read("common/protocols") | _read("common/parts") | recipe.get("parts", {})

    def merged(layers: Sequence[str | dict[str, Any]]) -> dict[str, Any]:
        values: dict[str, Any] = {"options": {}}
        for layer in layers:
            part = dict(parts[layer] if isinstance(layer, str) else layer)
            if "like" in part:
                part = merged([part.pop("like"), part])
            values |= part | {"options": values["options"] | part.get("options", {})}
        return values

    for grid in recipe["grids"]:
        for row, figures in grid["rows"].items():
            if row not in recipe.get("keep_rows", [row]):
                continue
            for place, column in enumerate(grid["columns"]):
                own = [row, {"options": {recipe["sweep"]: column}}] if "sweep" in recipe else [column, row]
                values = merged([*recipe["uses"], grid["group"], *own, *grid.get("uses", [])])
                notes += [values.pop("note")] if "note" in values else []
                steps = tuple((epoch / values["epochs"], factor) for epoch, factor in values.pop("drops", []))
                values["options"] = {
                    key: steps[0][0] if value == "first drop" else value for key, value in values["options"].items()
                }
                figure = figures[place] if place < len(figures) else ""
                paper = figure if isinstance(figure, str) else f"{figure:.2f}"
                yield Cell(grid["group"], row, str(column), paper, Settings(**values, steps=steps))


def _read(name: str) -> dict[str, Any]:
    return tomllib.loads((_FOLDER / f"{name}.toml").read_text("utf-8"))


def _slug(text: str) -> str:
    slug = re.sub(r"[^a-z0-9+.]+", "-", text.lower()).strip("-")
    # These two are spelt as the data folders and the methods are.
    return slug.replace("cifar-", "cifar").replace("co-teaching", "coteaching")
