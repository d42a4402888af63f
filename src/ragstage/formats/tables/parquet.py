"""Parquet files."""

import io
from collections.abc import Iterator

import msgspec

from ragstage.errors import InputError
from ragstage.formats.limits import MAX_RECORD_BYTES, too_large_record, too_large_unpacked, unpacked_allowance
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
            for values in batch.drop("__index_level_0__", strict=False).iter_rows(named=True, buffer_size=16):
                number += 1
                # Measured row by row, since polars holds a value that is repeated only once.
                size = len(msgspec.json.encode(values, enc_hook=str))
                if size > MAX_RECORD_BYTES:
                    raise too_large_record(f"{name}, row {number}")
                if (unpacked := unpacked + size) > allowance:
                    raise too_large_unpacked(name, allowance)
                yield Row(values, f"{name}, row {number}", flat=True)
    except (polars.exceptions.PolarsError, polars.exceptions.PanicException) as error:
        raise InputError(f"{name}: cannot be read as Parquet: it is damaged or cut short.") from error
