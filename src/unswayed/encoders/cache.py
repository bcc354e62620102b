"""Features on disk, keyed by the content that they were computed from."""

import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager

import numpy as np

from unswayed.errors import InputError
from unswayed.files import cache_folder

DTYPE = np.float16


class FeatureCache:
    """One SQLite file per encoder: each write is atomic, and several runs can share it."""

    def __init__(self, encoder_key: str) -> None:
        self.path = cache_folder("features") / f"{encoder_key}.sqlite"
        with self._transaction() as database:
            database.execute("CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, vector BLOB, crc INT)")

    def read(self, keys: Sequence[bytes]) -> dict[bytes, np.ndarray]:
        """The vectors held for `keys`. A damaged one counts as absent, so it is computed again."""
        query = f"SELECT key, CAST(vector AS BLOB), crc FROM features WHERE key IN ({','.join('?' * len(keys))})"
        with self._transaction() as database:
            rows = database.execute(query, keys).fetchall()
        return {key: np.frombuffer(blob, DTYPE) for key, blob, crc in rows if blob and zlib.crc32(blob) == crc}

    def write(self, vectors: Mapping[bytes, np.ndarray]) -> None:
        blobs = {key: vector.astype(DTYPE).tobytes() for key, vector in vectors.items()}
        rows = [(key, blob, zlib.crc32(blob)) for key, blob in blobs.items()]
        with self._transaction() as database:
            database.executemany("INSERT OR REPLACE INTO features VALUES (?, ?, ?)", rows)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, timeout=120)) as database, database:
                yield database
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"The feature cache {self.path} cannot be used ({error}). "
                "Delete it, or set UNSWAYED_CACHE to another folder."
            ) from error
