import io

import pytest
from PIL import Image


@pytest.fixture
def encode():
    """A picture, or a 4x4 patch of one colour, as the bytes of a file."""

    def encode(image="red", format="PNG", **options):
        if not isinstance(image, Image.Image):
            image = Image.new("RGB", (4, 4), image)
        stream = io.BytesIO()
        image.save(stream, format, **options)
        return stream.getvalue()

    return encode


@pytest.fixture
def write(tmp_path):
    """Write text or bytes to a file below the test's folder."""

    def write(content, name="data.csv", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode(encoding) if isinstance(content, str) else content)
        return path

    return write
