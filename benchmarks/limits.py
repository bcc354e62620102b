"""How long input past each limit takes to refuse, in a process whose memory is capped. For Linux."""

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from PIL import Image

from unswayed.data.images import UnreadableImage, open_image
from unswayed.data.labels import Classes
from unswayed.data.reading import read_dataset
from unswayed.errors import InputError

MEMORY_CAP = 1 << 30


def _text(make: Callable[[], str]) -> Callable[[Path], object]:
    return lambda path: path.write_text(make())


def _header(columns: int) -> str:
    return "label" + "".join(f",c{column}" for column in range(columns))


def _vast_workbook(path: Path) -> None:
    with (
        ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/sharedStrings.xml", "w", force_zip64=True) as part,
    ):
        for _ in range(210):
            part.write(b" " * 10_000_000)


CASES = {
    "400 million pixels.png": lambda path: Image.new("1", (20_000, 20_000)).save(path),
    "a cell of 50 million characters.csv": _text(lambda: f"x,label\n1,a\n{'word ' * 10_000_000},b\n"),
    "a cell of 50 million characters.jsonl": _text(lambda: f'{{"x": "{"word " * 10_000_000}", "label": "a"}}\n'),
    "200,000 columns.csv": _text(lambda: _header(200_000) + ("\na" + ",1" * 200_000) * 50),
    "200,000 columns.jsonl": _text(lambda: "".join(f'{{"label": "a", "{row}": 1}}\n' for row in range(200_000))),
    "a million short rows under 15,000 columns.csv": _text(lambda: _header(15_000) + "\na,1" * 1_000_000),
    "2.1 GB unpacked.xlsx": _vast_workbook,
    "100,000 classes.csv": _text(lambda: "x,label\n" + "".join(f"{row % 7},c{row // 3}\n" for row in range(300_000))),
}


def refuse(path: Path) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    started = time.process_time()
    try:
        open_image(path.read_bytes()) if path.suffix == ".png" else Classes.infer(read_dataset(path).labels)
    except (InputError, UnreadableImage) as error:
        message = str(error).replace(str(path), "FILE")
        print(f"| {path.stem} ({path.suffix[1:]}) | {time.process_time() - started:.1f} | {message} |")
    else:
        raise SystemExit(f"{path.name} was accepted")


def main() -> None:
    print("| Input | CPU seconds | Message |\n|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        for name, write in CASES.items():
            write(Path(folder, name))
            subprocess.run([sys.executable, __file__, Path(folder, name)], check=False)


if __name__ == "__main__":
    refuse(Path(sys.argv[1])) if sys.argv[1:] else main()
