"""Images: where their bytes are kept, and how those become the picture that a viewer shows."""

import io
import os
import tempfile
import threading
import unicodedata
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from unswayed.data.limits import MAX_IMAGE_BYTES, MAX_PIXELS

# HEIC is listed although Pillow needs a plug-in for it, so that such photos are named rather than overlooked.
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".avif", ".heic", ".heif"),
)
# Left to itself, Pillow would also hand PostScript to an outside program.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "JPEG2000", "AVIF", "HEIF")
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_NOT_EMBEDDED = (-1, -1)
EMPTY_CELL = "empty cell"

Image.init()


class UnreadableImage(Exception):
    """One image cannot be used. The message is a short reason, without the image's name."""


def open_image(data: bytes, at_least: int | None = None) -> Image.Image:
    """Decode to upright RGB. With `at_least`, a JPEG may come out smaller, but no side below that size."""
    with _opened(data) as image:
        if at_least:
            image.draft(None, (at_least, at_least))
        image.load()
        return _as_viewed(image)


def image_size(data: bytes) -> tuple[int, int]:
    """Width and height as the header gives them, before any EXIF rotation."""
    with _opened(data) as image:
        return image.size


@contextmanager
def _opened(data: bytes) -> Iterator[Image.Image]:
    if not data:
        raise UnreadableImage("empty file")
    try:
        image = Image.open(io.BytesIO(data), formats=[name for name in _FORMATS if name in Image.OPEN])
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        yield image
    except Image.DecompressionBombError as error:
        raise UnreadableImage(f"over the limit of {MAX_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        raise UnreadableImage("not an image in a supported format") from error
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders report damage through many exception types.
        raise UnreadableImage("truncated or damaged") from error


def _as_viewed(image: Image.Image) -> Image.Image:
    turn = None
    with suppress(Exception):  # Viewers show an image with malformed EXIF as it is stored.
        turn = _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    if image.mode.startswith(("I", "F")):
        image = _to_eight_bits(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB")
    return image if turn is None else image.transpose(turn)


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Scale deep grey levels, which Pillow's own conversion would clip to white."""
    levels = np.nan_to_num(np.asarray(image, dtype=np.float32), posinf=0, neginf=0)
    black, white = 0.0, 1.0 if image.mode == "F" else 65535.0
    if levels.min() < black or levels.max() > white:
        black, white = min(black, float(levels.min())), float(levels.max())
    return Image.fromarray(np.rint((levels - black) * (255 / (white - black or 1))).astype(np.uint8))


class _Spill:
    """An anonymous temporary file that holds embedded images, so that they need not stay in memory."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the column does)
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def append(self, data: bytes) -> tuple[int, int]:
        return self._file.tell(), self._file.write(data)

    def read(self, start: int, length: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(length)


@dataclass(frozen=True, eq=False)
class ImageColumn:
    """One image per row, read on demand: from a file below `folder`, or from the bytes a cell embedded."""

    paths: np.ndarray  # as typed, and "" where a cell has none
    folder: Path
    _spans: np.ndarray = field(repr=False)
    _spill: _Spill | None = field(repr=False)
    _listings: dict[Path, dict[str, str]] = field(default_factory=dict, repr=False)

    @classmethod
    def from_cells(cls, cells: Iterable[object], folder: Path = Path()) -> Self:
        """Collect paths, bytes, `{bytes, path}` mappings or PIL images. Any other cell counts as empty."""
        paths, spans, spill = [], [], None
        for cell in cells:
            data, path = _bytes_and_path(cell)
            paths.append(path)
            if data is None:
                spans.append(_NOT_EMBEDDED)
            else:
                spill = spill or _Spill()
                spans.append(spill.append(data))
        return cls(np.array(paths, dtype=object), folder.absolute(), np.array(spans).reshape(-1, 2), spill)

    def __len__(self) -> int:
        return len(self.paths)

    def name(self, row: int) -> str:
        """What to call this image in a message: its path where it has one."""
        return self.paths[row] or "image without a path"

    def exists(self, row: int) -> bool:
        return self._spans[row, 0] >= 0 or self._locate(self.paths[row]) is not None

    def read(self, row: int) -> bytes:
        """The image's encoded bytes. Safe to call from several threads."""
        start, length = self._spans[row]
        if self._spill and start >= 0:
            return self._spill.read(start, length)
        file = self._locate(self.paths[row])
        if file is None:
            raise UnreadableImage("file not found" if self.paths[row] else EMPTY_CELL)
        try:
            if file.stat().st_size > MAX_IMAGE_BYTES:
                raise UnreadableImage(f"over the limit of {MAX_IMAGE_BYTES:,} bytes")
            return file.read_bytes()
        except OSError as error:
            raise UnreadableImage((error.strerror or "cannot be read").lower()) from error

    def take(self, rows: Sequence[int] | np.ndarray) -> Self:
        return replace(self, paths=self.paths[rows], _spans=self._spans[rows])

    def _locate(self, typed: str) -> Path | None:
        """Find a file as Windows and macOS would: whatever the slashes, letter case and form of accents."""
        with suppress(OSError, ValueError):
            if (file := self.folder / typed).is_file():
                return file
            file = self.folder
            for part in Path(typed.strip().replace("\\", "/")).parts:
                file /= part if (file / part).exists() else self._listing(file).get(fold_path(part), part)
            if file.is_file():
                return file
        return None

    def _listing(self, folder: Path) -> dict[str, str]:
        if folder not in self._listings:
            self._listings[folder] = {fold_path(entry.name): entry.name for entry in sorted(folder.iterdir())}
        return self._listings[folder]


def fold_path(name: str) -> str:
    """What two paths share if Windows or macOS takes them for one."""
    return unicodedata.normalize("NFC", name).casefold()


def _bytes_and_path(cell: object) -> tuple[bytes | None, str]:
    if isinstance(cell, str | os.PathLike):
        return None, os.fspath(cell)
    if isinstance(cell, bytes | bytearray | memoryview):
        return bytes(cell), ""
    if isinstance(cell, Mapping):
        data, path = cell.get("bytes"), cell.get("path")
        return data if isinstance(data, bytes) else None, path if isinstance(path, str) else ""
    if isinstance(cell, Image.Image):
        encoded = io.BytesIO()
        with suppress(OSError):  # A damaged image is left empty, to be named and skipped when it is read.
            _as_viewed(cell).save(encoded, "PNG", compress_level=1)
        return encoded.getvalue(), os.fsdecode(getattr(cell, "filename", ""))
    return None, ""
