"""Reads a large request body, which a program may have packed."""

import asyncio
import zlib

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from ragstage.errors import InputError
from ragstage.pages.responses import read_body

_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


async def unpacked_body(request: Request, most_bytes: int, if_larger: str, seconds: float) -> bytes:
    """Returns the body. `most_bytes` holds for it both packed and unpacked."""
    too_large = HTTPException(413, if_larger)
    encoding = request.headers.get("content-encoding", "").strip().lower()
    if encoding not in ("", "identity", "gzip", "deflate"):
        raise HTTPException(415, "Send the body as it is, or packed with gzip or deflate.")
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise too_large
    try:
        async with asyncio.timeout(seconds):
            body = await read_body(request, most_bytes, too_large)
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"The body did not arrive in {seconds} s.") from None
    if encoding in ("", "identity"):
        return body
    unpacker = zlib.decompressobj(_GZIP_OR_ZLIB)
    try:
        unpacked = await run_in_threadpool(unpacker.decompress, body, most_bytes + 1)
    except zlib.error:
        unpacked = b""
    if len(unpacked) > most_bytes:
        raise too_large
    if not unpacker.eof or unpacker.unused_data:
        raise InputError(f"The body is not one whole {encoding} stream.")
    return unpacked
