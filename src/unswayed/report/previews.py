"""What a row looks like: its pictures, texts and other cells."""

import base64
import io
from dataclasses import dataclass, field

import pandas as pd
from PIL import Image

from unswayed.data.cells import cell_text
from unswayed.data.dataset import Dataset
from unswayed.data.images import UnreadableImage, open_image

_THUMBNAIL_SIDE, _MOST_CHARACTERS, _MOST_CELLS = 224, 420, 14


@dataclass
class Preview:
    id: str
    pictures: list[str] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    cells: list[tuple[str, str]] = field(default_factory=list)
    hidden_cells: int = 0


def preview(dataset: Dataset, row: int) -> Preview:
    shown = Preview(dataset.ids[row])
    for column, kind in dataset.kinds.items():
        if kind == "image":
            try:
                shown.pictures.append(_thumbnail(dataset.images[column].read(row)))
            except UnreadableImage as error:
                shown.cells.append((column, str(error)))
        elif kind == "text":
            shown.texts.append(shortened(cell_text(dataset.cells[column].iloc[row]), _MOST_CHARACTERS))
        elif len(shown.cells) < _MOST_CELLS:
            shown.cells.append((column, _formatted(dataset.cells[column].iloc[row])))
        else:
            shown.hidden_cells += 1
    return shown


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def _formatted(cell: object) -> str:
    if isinstance(cell, pd.Timestamp):
        return str(cell).removesuffix(" 00:00:00")
    if isinstance(cell, float) and cell == cell and not cell.is_integer():
        return f"{cell:.6g}"
    return shortened(cell_text(cell), 80)


def _thumbnail(content: bytes) -> str:
    image, encoded = open_image(content, at_least=_THUMBNAIL_SIDE), io.BytesIO()
    image.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE), Image.Resampling.BICUBIC)
    # Tiny pictures are shown enlarged, where lossy artefacts would swamp them.
    image.save(encoded, "WEBP", lossless=max(image.size) <= 64, quality=75, method=1)
    return "data:image/webp;base64," + base64.b64encode(encoded.getvalue()).decode()
