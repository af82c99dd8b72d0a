"""The endpoints for the log as a whole: export, import and verify.

The converters are imported when they are first used, so that they add nothing to a host's start.
"""

import asyncio
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import chain

from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from wakeline.contracts import gateway as api
from wakeline.contracts.base import Refused
from wakeline.contracts.integrity import Verification, Verify
from wakeline.event_store.client import LONG_SECONDS
from wakeline.gateway.exchange import files
from wakeline.gateway.rest.endpoint import Endpoint, Gateway, stream_bounded

JSON_LINES = "application/jsonl"
MULTIPART = "multipart/form-data"
CHUNK_BYTES = 256 * 1024
PART_HEADER_BYTES = 300


async def export_sessions(gateway: Gateway, body: api.NewExport) -> Response:
    """Stream sessions as an archive or as ATIF, as they stand at this moment."""
    from wakeline.gateway.exchange import exporting

    report, lines = await exporting.export(gateway.log, body)
    if report.left_out and not body.report:
        raise Refused(exporting.PURGED, f"{report.left_out[0]}. Name the other sessions, or ask for the `report`")
    first = [files.line_of(report.model_dump(mode="json"))] if body.report else []
    return StreamingResponse(_in_chunks(chain(first, lines)), media_type=JSON_LINES)


async def import_sessions(gateway: Gateway, _: api.NoInput, request: Request) -> api.ImportReport:
    """Add the sessions in archives or ATIF files, all or none. Each part is a file, plain or gzipped."""
    from wakeline.gateway.exchange import importing

    bundles = await asyncio.to_thread(importing.load, await _files(request), gateway.log.secrets, datetime.now(UTC))
    return api.ImportReport(sessions=tuple(await importing.store(gateway.log, bundles)))


async def verify(gateway: Gateway, body: api.NewVerification) -> Verification:
    """Check the hash chain and the blobs. A damaged log also gets 200, with its first `fault`."""
    return await gateway.log.bus.ask(Verify(anchor=body.anchor), timeout=LONG_SECONDS)


async def _files(request: Request) -> list[files.File]:
    usage = f"send each file as a part of a {MULTIPART} body, as `curl -F file=@FILE` does"
    if not request.headers.get("content-type", "").lower().startswith(MULTIPART):
        raise Refused("invalid", usage)
    limit = files.MAX_BYTES + files.MAX_FILES * PART_HEADER_BYTES
    body = stream_bounded(request, "the upload", limit)
    parser = MultiPartParser(request.headers, body, max_files=files.MAX_FILES, max_fields=0)
    parser.spool_max_size = limit  # The files may hold secrets, so they stay off the disk.
    try:
        form = await parser.parse()
    except MultiPartException as error:
        raise Refused("invalid", f"{error.message.rstrip('.')}; {usage}") from error
    parts = [part for _, part in form.multi_items() if isinstance(part, UploadFile)]
    found = [files.File(part.filename or "the file", await part.read()) for part in parts]
    await form.close()
    if not found:
        raise Refused("invalid", usage)
    return found


def _in_chunks(lines: Iterable[bytes]) -> Iterator[bytes]:
    """Starlette takes each item in a thread, which costs more than a short line does."""
    chunk = bytearray()
    for line in lines:
        chunk += line
        if len(chunk) >= CHUNK_BYTES:
            yield bytes(chunk)
            chunk.clear()
    yield bytes(chunk)


ENDPOINTS = (
    Endpoint("POST", "/export", "admin", api.NewExport, (JSON_LINES,), export_sessions),
    Endpoint("POST", "/import", "admin", api.NoInput, api.ImportReport, import_sessions, upload=MULTIPART),
    Endpoint("POST", "/verify", "read", api.NewVerification, Verification, verify),
)
