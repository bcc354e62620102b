"""Parquet: the same schema, metadata and compression, copied batch by batch."""

from pathlib import Path

import numpy as np
from pyarrow.parquet import ParquetWriter

from unswayed.data.tables import RawTable, open_parquet
from unswayed.review.rewriting import Edits

_BATCH_BYTES = 1 << 26


def rewrite(table: RawTable, edits: Edits, target: Path) -> list[str]:
    position = table.columns.index(edits.column)
    with open_parquet(table.file) as file:
        schema, rows = file.schema_arrow, file.metadata.num_rows
        sources, remains = np.arange(rows), np.ones(rows, bool)
        sources[list(edits.copied)] = list(edits.copied.values())
        remains[list(edits.dropped)] = False
        labels = file.read([schema.names[position]]).column(0).combine_chunks().take(sources)
        groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
        batch_size = max(1, rows * _BATCH_BYTES // max(_BATCH_BYTES, sum(group.total_byte_size for group in groups)))
        compression = groups[0].column(0).compression.replace("UNCOMPRESSED", "NONE").replace("_RAW", "")
        with ParquetWriter(target, schema, compression=compression) as writer:
            start = 0
            for batch in file.iter_batches(batch_size, use_threads=False):
                part = slice(start, start := start + len(batch))
                writer.write_batch(
                    batch.set_column(position, schema.field(position), labels[part]).filter(remains[part])
                )
    return []
