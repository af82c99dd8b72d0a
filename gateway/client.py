"""A typed client of the gateway. A refusal raises `Refused`, and a gateway that stays silent raises `Unreachable`."""

import uuid
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import IO, Any
from urllib.parse import quote

from wakeline.contracts import gateway as api
from wakeline.contracts import history as past
from wakeline.contracts.ask import Ask, Asked, NewFollowUp, NewProfile
from wakeline.contracts.audit import Query, QueryResult, Rebuilt
from wakeline.contracts.base import Refused, digest_of
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.evaluation import EvalPage, EvalView
from wakeline.contracts.gateway import DiscoveryPage
from wakeline.contracts.github import IssueFiled, PullRequestPublished
from wakeline.contracts.health import Health, HealthQuery
from wakeline.contracts.images import Image
from wakeline.contracts.integrity import Verification
from wakeline.contracts.session import SessionForked
from wakeline.contracts.tokens import Caller
from wakeline.gateway.checkout_mark import mark_of
from wakeline.gateway.transport import NO_TIMEOUT, Transport, Unreachable, query_of

__all__ = ["Client", "Unreachable", "mark_of"]


class Client(Transport):
    async def start(self, session: api.NewSession, *, key: str | None = None) -> api.SessionView:
        """Starts one session, however often it must be sent. With your own `key`, also across your restarts."""
        return await self.post("sessions", session, api.SessionView, key=key or str(uuid.uuid4()))

    async def resume(self, session_id: str, resumption: api.Resumption) -> api.SessionView:
        return await self._post_slow(_path(session_id, "resume"), resumption, api.SessionView)

    async def fork(self, session_id: str, fork: api.NewFork, *, key: str | None = None) -> api.SessionView:
        return await self.post(_path(session_id, "fork"), fork, api.SessionView, key=key or str(uuid.uuid4()))

    async def sync(self, session_id: str, sync: api.NewSync, *, key: str | None = None) -> api.SessionView:
        return await self.post(_path(session_id, "sync"), sync, api.SessionView, key=key or str(uuid.uuid4()))

    async def follow_up(self, session_id: str, more: NewFollowUp, *, key: str | None = None) -> api.SessionView:
        """Gives a new session, which adds to this one's branch."""
        return await self.post(_path(session_id, "follow-ups"), more, api.SessionView, key=key or str(uuid.uuid4()))

    async def change_profile(self, session_id: str, change: NewProfile) -> api.Recorded:
        return await self.post(_path(session_id, "profile"), change, api.Recorded)

    async def ask(self, ask: Ask, *, key: str | None = None) -> Asked:
        return await self.post("ask", ask, Asked, key=key or str(uuid.uuid4()))

    async def session(self, session_id: str) -> api.SessionView:
        return await self._send("GET", _path(session_id), api.SessionView)

    async def sessions(
        self,
        *,
        limit: int,
        prefix: str = "",
        unfinished: bool = False,
        repo: str | None = None,
        repo_identity: str | None = None,
    ) -> list[api.SessionSummary]:
        """The newest sessions first."""
        found: list[api.SessionSummary] = []
        query: dict[str, Any] = {"limit": min(limit, 200), "prefix": prefix, "unfinished": unfinished}
        query |= {
            name: value for name, value in (("repo", repo), ("repo_identity", repo_identity)) if value is not None
        }
        while True:
            page = await self._send("GET", "sessions", api.SessionPage, params=query)
            found += page.sessions
            if page.next_cursor is None or len(found) >= limit:
                return found[:limit]
            query["cursor"] = page.next_cursor

    async def evals(self) -> EvalPage:
        return await self._send("GET", "evals", EvalPage)

    async def evaluation(self, eval_id: str) -> EvalView:
        return await self._send("GET", f"evals/{quote(eval_id, safe='')}", EvalView)

    async def answer(self, session_id: str, gate_id: str, answer: api.Answer) -> api.Recorded:
        return await self.post(_path(session_id, "gates", gate_id, "answer"), answer, api.Recorded)

    async def message(self, session_id: str, message: api.NewMessage) -> api.Recorded:
        return await self.post(_path(session_id, "messages"), message, api.Recorded)

    async def cancel(self, session_id: str, steering: api.Cancellation | api.Steering) -> api.Recorded:
        return await self.post(_path(session_id, "cancel"), steering, api.Recorded)

    async def pause(self, session_id: str, steering: api.Steering) -> api.Recorded:
        return await self.post(_path(session_id, "pause"), steering, api.Recorded)

    async def unpause(self, session_id: str, steering: api.Steering) -> api.Recorded:
        return await self.post(_path(session_id, "unpause"), steering, api.Recorded)

    async def intervene(self, session_id: str, intervention: api.NewIntervention) -> api.Recorded:
        return await self.post(_path(session_id, "interventions"), intervention, api.Recorded)

    async def discoveries(self, query: api.DiscoveryQuery) -> DiscoveryPage:
        return await self.get("discoveries", query, DiscoveryPage)

    async def accept(self, session_id: str, discovery_id: str, signed: api.Signed) -> api.Recorded:
        return await self.post(_path(session_id, "discoveries", discovery_id, "accept"), signed, api.Recorded)

    async def health(self, session_id: str | None = None) -> Health:
        return await self.get("health", HealthQuery(session_id=session_id), Health)

    async def tasks(self, query: api.TaskQuery) -> api.TaskPage:
        return await self.get("tasks", query, api.TaskPage)

    async def task(self, task: str) -> api.TaskView:
        """`task` is `SESSION.TASK`, and so is each `sandbox` below."""
        return await self._send("GET", _joined("tasks", task), api.TaskView)

    async def approvals(self, query: api.Listing) -> api.GatePage:
        return await self.get("approvals", query, api.GatePage)

    async def questions(self, query: api.Listing) -> api.GatePage:
        return await self.get("questions", query, api.GatePage)

    async def sandboxes(self, query: api.SandboxQuery) -> api.SandboxPage:
        return await self.get("sandboxes", query, api.SandboxPage)

    async def sandbox(self, sandbox: str) -> api.SandboxDetail:
        return await self._send("GET", _joined("sandboxes", sandbox), api.SandboxDetail)

    async def sandbox_events(self, sandbox: str, query: api.HistoryQuery) -> api.EventPage:
        return await self.get(_joined("sandboxes", sandbox, "events"), query, api.EventPage)

    async def message_sandbox(self, sandbox: str, message: api.SandboxMessage) -> api.Recorded:
        return await self.post(_joined("sandboxes", sandbox, "messages"), message, api.Recorded)

    async def fail_sandbox(self, sandbox: str, signed: api.Signed) -> api.Recorded:
        return await self.post(_joined("sandboxes", sandbox, "fail"), signed, api.Recorded)

    async def batches(self) -> api.BatchPage:
        return await self._send("GET", "batches", api.BatchPage)

    async def batch(self, batch_id: str) -> api.BatchView:
        """Here and below, `queue` names the newest queue."""
        return await self._send("GET", _joined("batches", batch_id), api.BatchView)

    async def report(self, batch_id: str) -> api.BatchReport:
        return await self._send("GET", _joined("batches", batch_id, "report"), api.BatchReport, timeout=NO_TIMEOUT)

    async def open_batch(self, batch: api.NewBatch) -> api.BatchView:
        return await self.post("batches", batch, api.BatchView)

    async def add_items(self, batch_id: str, new: api.NewItems) -> api.AddedItems:
        """Takes as many requests as the items' size needs."""
        ids: list[str] = []
        for items in new.in_parts(api.MAX_BODY_BYTES):
            path, part = _joined("batches", batch_id, "items"), api.NewItems(items=items, by=new.by)
            added = await self.post(path, part, api.AddedItems, key=str(uuid.uuid4()))
            batch_id, ids = added.batch_id, [*ids, *added.item_ids]
        return api.AddedItems(batch_id=batch_id, item_ids=tuple(ids))

    async def remove_items(self, batch_id: str, removal: api.Removal) -> api.Recorded:
        return await self.post(_joined("batches", batch_id, "remove"), removal, api.Recorded)

    async def prioritise_item(self, batch_id: str, item_id: str, change: api.NewPriority) -> api.Recorded:
        return await self.post(_joined("batches", batch_id, "items", item_id, "priority"), change, api.Recorded)

    async def run_batch(self, batch_id: str, run: api.BatchRun) -> api.BatchView:
        """Follow the batch's events from the reply's `seq`: a `BATCH_STOPPED` is sure to come."""
        return await self.post(_joined("batches", batch_id, "run"), run, api.BatchView, key=str(uuid.uuid4()))

    async def query(self, query: Query) -> QueryResult:
        return await self._post_slow("query", query, QueryResult)

    async def rebuild(self) -> Rebuilt:
        return await self._send("POST", "rebuild", Rebuilt, timeout=NO_TIMEOUT)

    async def verify(self, request: api.NewVerification) -> Verification:
        return await self._post_slow("verify", request, Verification)

    @asynccontextmanager
    async def export(self, request: api.NewExport) -> AsyncIterator[tuple[api.ExportReport, AsyncIterator[bytes]]]:
        """Gives the report, and the file's lines as they arrive."""
        body = request.model_dump(mode="json") | {"report": True}
        async with self._stream("the export", "POST", "export", json=body) as response:
            lines = (f"{line}\n".encode() async for line in response.aiter_lines())
            yield api.ExportReport.model_validate_json(await anext(lines), extra="ignore"), lines

    async def import_files(self, files: Iterable[tuple[str, bytes]]) -> api.ImportReport:
        """Takes each file's name and content."""
        parts = [("file", each) for each in files]
        return await self._send("POST", "import", api.ImportReport, files=parts, timeout=NO_TIMEOUT)

    async def own_github(self) -> api.OwnGitHub:
        return await self._send("GET", "github", api.OwnGitHub)

    async def queue_issues(self, issues: api.NewIssues) -> api.QueuedIssues:
        return await self._post_slow("github/issues", issues, api.QueuedIssues)

    async def ask_for_pull_request(self, session_id: str, wish: api.PullRequestWish) -> api.Recorded:
        return await self.post(_path(session_id, "pull-request", "ask"), wish, api.Recorded)

    async def publish_pull_request(self, session_id: str, request: api.NewPullRequest) -> PullRequestPublished:
        return await self._post_slow(_path(session_id, "pull-request"), request, PullRequestPublished)

    async def read_feedback(self, session_id: str, request: api.GitHubRequest) -> api.PullRequestFeedback:
        return await self._post_slow(_path(session_id, "feedback", "read"), request, api.PullRequestFeedback)

    async def record_feedback(self, session_id: str, taken: api.TakenFeedback) -> api.Recorded:
        return await self.post(_path(session_id, "feedback"), taken, api.Recorded)

    async def file_issue(self, session_id: str, discovery_id: str, request: api.GitHubRequest) -> IssueFiled:
        return await self._post_slow(_path(session_id, "discoveries", discovery_id, "issue"), request, IssueFiled)

    async def blob_text(self, digest: str) -> str:
        return (await self._send("GET", f"blobs/{digest}", api.BlobText)).text

    async def patch_text(self, digest: str) -> str:
        return (await self._send("GET", f"patches/{digest}", api.BlobText)).text

    async def whoami(self) -> Caller:
        return await self._send("GET", "whoami", Caller)

    async def tokens(self) -> api.TokenPage:
        return await self._send("GET", "tokens", api.TokenPage)

    async def create_token(self, new: api.NewToken) -> str:
        return (await self.post("tokens", new, api.IssuedToken)).token

    async def revoke_token(self, name: str, signed: api.Signed) -> api.TokenView:
        return await self.post(_joined("tokens", name, "revoke"), signed, api.TokenView)

    async def sees(self, checkout: api.Checkout) -> bool:
        return (await self.post("checkouts/compare", checkout, api.Seen)).same

    async def put_pack(self, pack: bytes) -> str:
        """Gives its digest, for `Repository.pack`."""
        return (await self._send("POST", "packs", api.StoredPack, key=digest_of(pack), content=pack)).digest

    async def get_pack(self, digest: str, *, session_id: str | None = None) -> bytes:
        """With the id of a session that has the pack, whoever started that needs only `steer`."""
        path = _path(session_id, "packs", digest) if session_id else _joined("packs", digest)
        pack = await self._request("GET", path)
        if digest_of(pack) != digest:
            raise Refused("damaged", f"pack {digest[:12]} has changed in the store, as when a secret is purged from it")
        return pack

    async def put_image(self, content: bytes, name: str) -> Image:
        """Takes an image file's bytes, and gives an item for `NewSession.images`."""
        return await self._send("POST", "images", Image, key=digest_of(content), content=content, params={"name": name})

    async def get_image(self, digest: str) -> bytes:
        return await self._request("GET", _joined("images", digest))

    async def history(self, session_id: str) -> list[Envelope]:
        """A session's events, after those that it inherits as a fork."""
        own = [envelope async for envelope in self.events(session_id=session_id)]
        if not own or not isinstance(fork := own[0].event, SessionForked):
            return own
        parents = await self.history(fork.parent_id)
        if fork.at_id not in (ids := [envelope.id for envelope in parents]):
            detail = f"session {session_id} was forked from an event of {fork.parent_id} that is not here"
            raise Refused("damaged", detail)
        return [*parents[: ids.index(fork.at_id) + 1], *own]

    async def diff(self, session_id: str, query: past.DiffQuery) -> past.SessionDiff:
        return await self._get_slow(_path(session_id, "diff"), query, past.SessionDiff)

    async def files(self, session_id: str, query: past.FilesQuery) -> past.FilesAtEvent:
        return await self._get_slow(_path(session_id, "files"), query, past.FilesAtEvent)

    async def file(self, session_id: str, query: past.FileQuery) -> bytes:
        return await self._request("GET", _path(session_id, "file"), params=query_of(query), timeout=NO_TIMEOUT)

    async def archive(self, session_id: str, query: past.ArchiveQuery, file: IO[bytes]) -> None:
        """Writes a tar archive of the files at an event to `file`."""
        async with self._stream("the archive", "GET", _path(session_id, "archive"), params=query_of(query)) as response:
            async for chunk in response.aiter_bytes():
                file.write(chunk)

    async def line_origin(self, query: past.BlameQuery) -> past.LineOrigin:
        return await self._post_slow("blame", query, past.LineOrigin)

    async def make_branches(self, session_id: str, query: past.BranchQuery) -> past.Branches:
        return await self._post_slow(_path(session_id, "branches"), query, past.Branches)

    async def model_request(self, session_id: str, seq: int) -> past.SentRequest:
        return await self.get(_path(session_id, "request"), past.RequestQuery(at=seq), past.SentRequest)

    async def check_replay(self, session_id: str, until: int | None = None) -> past.ReplayResult:
        return await self._get_slow(_path(session_id, "replay-check"), past.ReplayQuery(until=until), past.ReplayResult)


def _path(*parts: str) -> str:
    return _joined("sessions", *parts)


def _joined(*parts: str) -> str:
    return "/".join(quote(part, safe="") for part in parts)
