"""Parquet files."""

import io
from collections.abc import Iterator

from ragstage.errors import InputError
from ragstage.formats.limits import too_large_unpacked, unpacked_allowance
from ragstage.formats.rows import Row

_BATCH_ROWS = 2000
_LEAST_ROW_BYTES = 16


def parquet_rows(data: bytes, name: str) -> Iterator[Row]:
    import polars

    allowance = unpacked_allowance(len(data))
    try:
        table = polars.scan_parquet(io.BytesIO(data))
        unpacked = table.select(polars.len()).collect().item() * _LEAST_ROW_BYTES
        number = 0
        for batch in table.collect_batches(chunk_size=_BATCH_ROWS):
            unpacked += batch.estimated_size()
            if unpacked > allowance:
                raise too_large_unpacked(name, allowance)
            for values in batch.drop("__index_level_0__", strict=False).iter_rows(named=True):
                number += 1
                yield Row(values, f"{name}, row {number}", flat=True)
    except (polars.exceptions.PolarsError, polars.exceptions.PanicException) as error:
        raise InputError(f"{name}: cannot be read as Parquet: it is damaged or cut short.") from error
