"""Fetching a published file into the cache."""

import hashlib
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from unswayed.errors import InputError
from unswayed.files import staged
from unswayed.progress import track

_MEGABYTE = 2**20


def download(url: str, md5: str, target: Path) -> None:
    """`target` appears only once it is whole and its checksum is right."""
    digest, advice = hashlib.md5(usedforsecurity=False), "Try again, or give --data a folder with a copy."
    with staged(target) as draft:
        try:
            with urlopen(url, timeout=60) as response, draft.open("wb") as file:
                size = int(response.headers.get("Content-Length", 0))
                with track(f"Downloading {target.name} (MB)", -(-size // _MEGABYTE)) as advance:
                    while chunk := response.read(_MEGABYTE):
                        digest.update(chunk)
                        file.write(chunk)
                        advance(1)
        except (OSError, HTTPException) as error:
            raise InputError(f"Cannot download {url} ({error}). {advice}") from error
        if digest.hexdigest() != md5:
            raise InputError(f"The download of {url} does not match its checksum. {advice}")
