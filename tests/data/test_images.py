import io
import struct
import unicodedata
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from unswayed.data.images import ImageColumn, UnreadableImage, image_size, open_image

NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (24, 32, 3), dtype=np.uint8))


@pytest.mark.parametrize(
    ("image", "format", "shown"),
    [
        (Image.new("CMYK", (4, 4), (0, 255, 255, 0)), "JPEG", (255, 0, 0)),
        (Image.new("RGB", (4, 4), (0, 0, 255)).quantize(), "GIF", (0, 0, 255)),
        (Image.new("RGBA", (4, 4), (0, 0, 0, 0)), "PNG", (255, 255, 255)),
        (Image.new("RGBA", (4, 4), (255, 0, 0, 51)), "PNG", (255, 204, 204)),
        (Image.new("LA", (4, 4), (0, 0)), "PNG", (255, 255, 255)),
        (Image.new("L", (4, 4), 90), "BMP", (90, 90, 90)),
        (Image.new("1", (4, 4), 1), "PNG", (255, 255, 255)),
        (Image.new("I;16", (4, 4), 100 * 257), "PNG", (100, 100, 100)),
        (Image.new("I;16B", (4, 4), 100 * 257), "TIFF", (100, 100, 100)),
        (Image.new("F", (4, 4), 0.2), "TIFF", (51, 51, 51)),
    ],
)
def test_every_mode_comes_out_as_a_viewer_shows_it(encode, image, format, shown):
    opened = open_image(encode(image, format))
    assert (opened.mode, opened.getpixel((1, 1))) == ("RGB", shown)


def test_a_transparent_palette_entry_is_white(encode):
    image = Image.new("RGB", (4, 4), "blue").quantize()
    assert open_image(encode(image, transparency=0)).getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation(encode, orientation, format):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encode(NOISE, format, exif=exif)
    assert np.array_equal(open_image(data), ImageOps.exif_transpose(Image.open(io.BytesIO(data))))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("exif", [b"Exif\0\0garbage", b"Exif\0\0II*\0\x08\0\0\0\xff\xff\x12\x01"])
def test_malformed_exif_leaves_the_image_as_stored(encode, exif):
    assert open_image(encode(NOISE, "JPEG", exif=exif)).size == (32, 24)


def test_reduced_decoding_keeps_the_shorter_side_large_enough(encode):
    data = encode(NOISE.resize((800, 400)), "JPEG")
    assert open_image(data, at_least=100).size == (200, 100)
    assert open_image(data, at_least=101).size == (400, 200)
    assert open_image(data).size == image_size(data) == (800, 400)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "BMP"])
def test_a_truncated_image_is_refused(encode, format):
    data = encode(NOISE.resize((200, 200)), format)
    with pytest.raises(UnreadableImage, match="truncated"):
        open_image(data[: len(data) // 2])


@pytest.mark.parametrize("read", [open_image, image_size])
@pytest.mark.parametrize(
    ("data", "reason"),
    [(b"", "empty"), (b"<html>", "not an image"), (b"%!PS-Adobe-3.0 EPSF", "not an image")],
)
def test_other_files_are_refused(read, data, reason):
    with pytest.raises(UnreadableImage, match=reason):
        read(data)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [13_300, 60_000])
def test_the_pixel_limit_is_read_from_the_header(encode, side):
    data = encode()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    with pytest.raises(UnreadableImage, match="175,000,000 pixels"):
        open_image(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])


@pytest.mark.filterwarnings("ignore")
@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.sampled_from(["JPEG", "PNG", "GIF", "WEBP"]), st.integers(0, 400), st.integers(0, 255))
def test_damage_gives_a_picture_or_a_reason(format, position, byte):
    stream = io.BytesIO()
    NOISE.save(stream, format)
    data = bytearray(stream.getvalue())
    data[position % len(data)] = byte
    with suppress(UnreadableImage):
        assert open_image(bytes(data)).mode == "RGB"


def test_paths_are_found_as_windows_and_macos_would(write, tmp_path):
    write(b"picture", unicodedata.normalize("NFD", "my photos/Café 1.JPG"))
    typed = ["my photos/Café 1.JPG", ".\\my photos\\Café 1.JPG", "My Photos/café 1.jpg"]
    column = ImageColumn.from_cells([*typed, tmp_path / typed[0]], tmp_path)
    assert [column.read(row) for row in range(4)] == [b"picture"] * 4
    assert column.name(1) == typed[1]


@pytest.mark.parametrize(
    ("cell", "reason"),
    [("gone/a.png", "not found"), (".", "not found"), ("x" * 5000, "not found"), (None, "empty cell")],
)
def test_a_missing_file_has_a_reason(tmp_path, cell, reason):
    with pytest.raises(UnreadableImage, match=reason):
        ImageColumn.from_cells([cell], tmp_path).read(0)


def test_a_changed_file_is_read_afresh(write, tmp_path):
    column = ImageColumn.from_cells([write(b"old", "a.png")])
    assert column.read(0) == b"old"
    write(b"new", "a.png")
    assert column.read(0) == b"new"


def test_embedded_cells_of_every_form(write, tmp_path):
    write(b"on disk", "b.png")
    cells = [{"bytes": b"inside", "path": "a.png"}, {"bytes": None, "path": "b.png"}, b"bare", NOISE]
    column = ImageColumn.from_cells(cells, tmp_path).take([3, 2, 1, 0])
    assert [column.read(row) for row in (1, 2, 3)] == [b"bare", b"on disk", b"inside"]
    assert np.array_equal(open_image(column.read(0)), NOISE)
    assert (len(column), column.name(3)) == (4, "a.png")


def test_threads_do_not_mix_up_embedded_images():
    cells = [str(row).encode() * 3000 for row in range(500)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ImageColumn.from_cells(cells).read, range(500))) == cells
