"""The routes that look into a session's past. Each passes its query to the service that owns the answer."""

import asyncio
import tempfile
from functools import partial

from starlette.background import BackgroundTask
from starlette.responses import Response, StreamingResponse

from wakeline.contracts import history as api
from wakeline.contracts import record
from wakeline.contracts.agent import AgentEvent, ModelRequested
from wakeline.contracts.base import Refused, Unavailable
from wakeline.contracts.gateway import RAW
from wakeline.contracts.store import CHUNK_BYTES
from wakeline.event_store.downloads import download, download_message
from wakeline.gateway.rest.endpoint import Endpoint, Gateway


async def get_diff(gateway: Gateway, query: api.DiffQuery, session_id: str) -> api.SessionDiff:
    """Read a session's work so far, or one task's, as a diff."""
    request = api.ReadSessionDiff(**dict(query), session_id=session_id)
    diff = await download_message(gateway.log.bus, request, api.SessionDiff)
    _refuse_server_secrets(gateway, diff.binary_patch)

    def shown(file: api.PatchedFile) -> api.PatchedFile:
        must_mask = query.patches == "masked" or _holds_server_secret(gateway, file.patch.encode())
        return file.model_copy(update={"patch": gateway.log.secrets.mask(file.patch)}) if must_mask else file

    return diff.model_copy(update={"files": await asyncio.to_thread(tuple, map(shown, diff.files))})


async def list_files(gateway: Gateway, query: api.FilesQuery, session_id: str) -> api.FilesAtEvent:
    """List the files of an event's workspace, as they were after that event."""
    request = api.ReadFilesAtEvent(**dict(query), session_id=session_id)
    return await download_message(gateway.log.bus, request, api.FilesAtEvent)


async def get_file(gateway: Gateway, query: api.FileQuery, session_id: str) -> Response:
    """Read one file at an event. A link's content is its target."""
    request = api.ReadFilesAtEvent(**query.model_dump(exclude={"masked"}), session_id=session_id)
    content = b"".join([part async for part in await download(gateway.log.bus, request)])
    if query.masked:
        text = await asyncio.to_thread(gateway.log.secrets.mask, content.decode(errors="surrogateescape"))
        content = text.encode(errors="surrogateescape")
    else:
        _refuse_server_secrets(gateway, content)
    return Response(content, media_type=RAW, headers={"X-Content-Type-Options": "nosniff"})


async def get_archive(gateway: Gateway, query: api.ArchiveQuery, session_id: str) -> Response:
    """Read the exact files at an event as a tar archive. Its pax header's `comment` is the listing, less `files`."""
    if query.masked:
        raise Refused("invalid", "an archive holds the exact files, with any secret in them; pass masked=false")
    request = api.ReadFilesAtEvent(at=query.at, repo=query.repo, session_id=session_id, as_archive=True)
    # A reply that has begun cannot be refused, so the whole archive is searched first.
    archive, previous = tempfile.TemporaryFile(), b""  # noqa: SIM115
    async for part in await download(gateway.log.bus, request):
        _refuse_server_secrets(gateway, previous + part)
        await asyncio.to_thread(archive.write, previous := part)
    archive.seek(0)
    chunks = iter(partial(archive.read, CHUNK_BYTES), b"")
    return StreamingResponse(chunks, media_type=api.TAR, background=BackgroundTask(archive.close))


def _holds_server_secret(gateway: Gateway, content: bytes) -> bool:
    """Always False for a home's host, which has no worker: it serves only the user whose variables it knows."""
    return gateway.worker is not None and any(value.encode() in content for value in gateway.log.secrets.hidden)


def _refuse_server_secrets(gateway: Gateway, content: bytes) -> None:
    if _holds_server_secret(gateway, content):
        raise Refused("conflict", "a file holds one of the server's own secrets, so its exact bytes are not sent")


async def find_line_origin(gateway: Gateway, query: api.BlameQuery) -> api.LineOrigin:
    """Follow a line of a commit through the session that delivered it, to the step that wrote it."""
    return await download_message(gateway.log.bus, api.FindLineOrigin(**dict(query)), api.LineOrigin)


async def make_branches(gateway: Gateway, query: api.BranchQuery, session_id: str) -> api.Branches:
    """Put a session's work on a branch as it stands, unverified."""
    request = api.MakeBranches(**dict(query), session_id=session_id)
    return await download_message(gateway.log.bus, request, api.Branches)


async def get_model_request(gateway: Gateway, query: api.RequestQuery, session_id: str) -> api.SentRequest:
    """Read exactly what a model was sent at one step."""
    history = record.existing(await gateway.log.history(session_id), session_id)
    named = record.event_at(history, query.at)
    agent_id = named.event.agent_id if isinstance(named.event, AgentEvent) else None
    requests = (each for each in reversed(record.through(history, query.at)) if each.type == ModelRequested.WIRE)
    sent = next((each for each in requests if each.data["agent_id"] == agent_id), None)
    if sent is None or sent.source not in api.SERVICES:
        raise Refused("invalid", f"event {query.at} ({named.type}) is not part of a step whose request was recorded")
    request = api.RebuildRequest(service=sent.source, session_id=session_id, until=sent.seq)
    return await download_message(gateway.log.bus, request, api.SentRequest)


async def check_replay(gateway: Gateway, query: api.ReplayQuery, session_id: str) -> api.ReplayResult:
    """Run today's decisions on the recorded events, and give the first divergence."""
    history = record.existing(await gateway.log.history(session_id), session_id)
    record.opening(history, "checked")
    checked = [each for each in history if query.until is None or each.append_end <= query.until]

    async def ask(service: api.ServiceName) -> api.Divergence | None:
        request = api.ReplayDecisions(service=service, session_id=session_id, until=checked[-1].seq)
        try:
            return (await download_message(gateway.log.bus, request, api.ReplayResult)).divergence
        except Unavailable as error:
            if any(each.source == service for each in checked):
                raise Unavailable(f"the {service} service does not answer, so its decisions are not checked") from error
            return None  # A deployment may leave out a service, such as memory, that its sessions do not use.

    found = filter(None, await asyncio.gather(*map(ask, api.SERVICES if checked else ())))
    first = min(found, key=lambda divergence: divergence.seq, default=None)
    return api.ReplayResult(session_id=session_id, events=len(checked), divergence=first)


SESSION = "/sessions/{session_id}"
ENDPOINTS = (
    Endpoint("GET", SESSION + "/diff", "read", api.DiffQuery, api.SessionDiff, get_diff),
    Endpoint("GET", SESSION + "/files", "read", api.FilesQuery, api.FilesAtEvent, list_files),
    Endpoint("GET", SESSION + "/file", "admin", api.FileQuery, (RAW,), get_file),
    Endpoint("GET", SESSION + "/archive", "admin", api.ArchiveQuery, (api.TAR,), get_archive),
    Endpoint("POST", "/blame", "read", api.BlameQuery, api.LineOrigin, find_line_origin),
    Endpoint("POST", SESSION + "/branches", "admin", api.BranchQuery, api.Branches, make_branches),
    Endpoint("GET", SESSION + "/request", "read", api.RequestQuery, api.SentRequest, get_model_request),
    Endpoint("GET", SESSION + "/replay-check", "read", api.ReplayQuery, api.ReplayResult, check_replay),
)
