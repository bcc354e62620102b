"""Pictures and cells in the form in which a person is shown them."""

import base64
import io
from typing import Any

import pandas as pd
from PIL import Image

from unswayed.data.cells import cell_text
from unswayed.data.images import open_image

_SAVING: dict[str, dict[str, Any]] = {
    "png": {},
    "jpeg": {"quality": 92, "subsampling": 0, "optimize": True},
    "webp": {"quality": 72, "method": 0},
}


def picture_uri(content: bytes, side: int) -> str:
    """The image as a viewer shows it, no larger than `side`, as a data URI."""
    image, encoded = open_image(content, at_least=side), io.BytesIO()
    image.info.clear()  # Such as a comment or a colour profile, which can outweigh the picture.
    image.thumbnail((side, side), Image.Resampling.BICUBIC)
    # Small pictures are shown enlarged, where artefacts would swamp them. WebP is also slow to start on each.
    size = max(image.size)
    kind = "png" if size <= 16 else "jpeg" if size <= 64 else "webp"
    image.save(encoded, kind, **_SAVING[kind])
    return f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}"


def shown_cell(cell: object) -> str:
    if isinstance(cell, pd.Timestamp):
        return str(cell).removesuffix(" 00:00:00")
    if isinstance(cell, float) and cell == cell and not cell.is_integer():
        return f"{cell:.2f}" if abs(cell) >= 1000 else f"{cell:.5g}"
    return cell_text(cell)


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
