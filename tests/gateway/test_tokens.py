import asyncio
import re
from contextlib import asynccontextmanager

import httpx
import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from tests.gateway.story import ENDED, envelopes, forked, gate, repository, started
from wakeline.contracts import gateway as api
from wakeline.contracts import preview
from wakeline.contracts.base import Refused
from wakeline.contracts.batches import Origin, Work
from wakeline.contracts.gateway import NewToken
from wakeline.contracts.github import GitHubAccess
from wakeline.contracts.history import DiffQuery, FilesQuery
from wakeline.contracts.integrity import Purge
from wakeline.contracts.repository import Included
from wakeline.contracts.session import SessionForked
from wakeline.contracts.tokens import Caller, TokenCreated
from wakeline.contracts.worker import StartRequest
from wakeline.contracts.workspace import BranchDelivered
from wakeline.event_store.secrets import Secrets
from wakeline.gateway import documents
from wakeline.gateway.client import Client
from wakeline.gateway.dashboard.previews import PreviewHosts, PreviewProxy
from wakeline.gateway.dashboard.site import all_pages
from wakeline.gateway.permissions import admit
from wakeline.gateway.rest.endpoint import Gateway
from wakeline.gateway.rest.routes import ENDPOINTS
from wakeline.gateway.server import serve_gateway
from wakeline.gateway.tokens import TokenRegistry, stored_hash

SCOPES = ("read", "steer", "admin")
# Any other GET needs `read`, and any other POST `steer`.
EXCEPTIONS = {
    "GET /blobs/{digest}": "admin",
    "GET /packs/{digest}": "admin",
    "GET /sessions/{session_id}/archive": "admin",
    "GET /sessions/{session_id}/file": "admin",
    "GET /sessions/{session_id}/packs/{digest}": "steer",
    "GET /tokens": "admin",
    "POST /audit/csv": "read",
    "POST /audit/table": "read",
    "POST /blame": "read",
    "POST /export": "admin",
    "POST /import": "admin",
    "POST /memory/patterns/preview": "read",
    "POST /memory/search": "read",
    "POST /query": "read",
    "POST /rebuild": "admin",
    "POST /sessions/{session_id}/branches": "admin",
    "POST /tokens": "admin",
    "POST /tokens/{name}/revoke": "admin",
    "POST /verify": "read",
}
GOAL = {"goal": "Fix it", "repo": "/project"}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture
def issue(client):
    return lambda name, scope: client.create_token(NewToken(name=name, scope=scope, by="root"))


@asynccontextmanager
async def another_gateway(log, **options):
    async with (
        serve_gateway(Gateway(log, **options), "another-token") as url,
        httpx.AsyncClient(base_url=url, trust_env=False) as http,
    ):
        yield http


async def test_every_route_and_page_admits_only_its_scope_and_those_above(http, issue):
    tokens = {scope: await issue(f"may-{scope}", scope) for scope in SCOPES}
    routes = [*((api.API, each) for each in ENDPOINTS), *(("", each) for each in all_pages())]
    assert EXCEPTIONS.keys() <= {f"{route.method} {route.path}" for _, route in routes}
    for prefix, route in routes:
        needed = EXCEPTIONS.get(f"{route.method} {route.path}", "read" if route.method == "GET" else "steer")
        # Bad input stops an admitted request before it does anything.
        path = prefix + re.sub(r"\{.*?\}", "none", route.path) + "?unknown=1"
        for scope, token in (*tokens.items(), (None, "wlt_" + "a" * 43)):
            status = (await http.request(route.method, path, headers=bearer(token), content=b"[")).status_code
            wanted = 401 if scope is None else 403 if SCOPES.index(scope) < SCOPES.index(needed) else None
            assert (status if status in (401, 403) else None) == wanted, (route.method, path, scope, status)
        if prefix:
            operation = documents.openapi()["paths"][prefix + route.path.replace(":path", "")][route.method.lower()]
            assert operation["security"] == [{"token": [needed]}]


def test_every_request_that_records_something_says_who_sent_it():
    acting = (each for each in ENDPOINTS if each.method == "POST" and each.scope == "steer" and not each.upload)
    unsigned = {each.path for each in acting if "by" not in each.takes.model_fields}
    # The first only reads, and the second has its `by` one level down.
    assert unsigned == {"/checkouts/compare", "/sessions/{session_id}/feedback"}


def queued(**fields):
    return api.NewItems(items=(Work(**{"request": StartRequest(**GOAL)} | fields),))


@pytest.mark.parametrize(
    ("body", "power"),
    [
        (api.NewSession(**GOAL, sandbox="none"), "without a sandbox"),
        (api.NewCheck(repo="/project", sandbox="none"), "without a sandbox"),
        (api.NewFork(at=1, sandbox="none"), "without a sandbox"),
        (queued(request=StartRequest(**GOAL, sandbox="none")), "without a sandbox"),
        (api.Resumption(worker="w1"), "a worker"),
        (api.BatchRun(worker="w1"), "a worker"),
        (api.NewSession(**GOAL, include_uncommitted=True), "uncommitted"),
        (queued(pull_request=True), "GitHub token"),
        (queued(origin=Origin(kind="label")), "watcher"),
        (DiffQuery(patches="binary"), "unmasked"),
        (DiffQuery(patches="unmasked"), "unmasked"),
        (FilesQuery(repo="/elsewhere"), "a folder"),
    ],
)
def test_input_that_asks_for_the_servers_powers_needs_admin(body, power):
    with pytest.raises(Refused, match=f"{power}.* needs the admin scope, and the token ana has steer"):
        admit(body, Caller(name="ana", scope="steer"), ("api",))
    assert type(admit(body, Caller(name="ana", scope="admin"), ("api",))) is type(body)


def test_a_name_is_put_in_and_checked_at_every_depth():
    ana = Caller(name="ana", scope="steer")
    signed = admit(queued(), ana, ("api",))
    assert (signed.by, signed.items[0].request.by) == ("ana", "ana")
    with pytest.raises(Refused, match="only in its own name"):
        admit(queued(request=StartRequest(**GOAL, by="bo")), ana, ("api",))


async def test_a_named_token_acts_only_in_its_own_name(log, http, issue):
    await log.append("s1", "test", [started(), gate("plan-1")])
    ana = bearer(await issue("ana", "steer"))
    for by in ("bo", "Ana", "--yes", "dashboard"):
        answer = {"approved": True, "by": by}
        reply = await http.post(f"{api.API}/sessions/s1/gates/plan-1/answer", json=answer, headers=ana)
        assert reply.status_code == 403
    for headers, by in ((ana, {}), (ana, {"by": "ana"}), (ana, {"by": "api"}), ({}, {"by": "bo"}), ({}, {})):
        await http.post(f"{api.API}/sessions/s1/messages", json={"text": "Hello", **by}, headers=headers)
    assert [each.data["by"] for each in (await log.history("s1"))[2:]] == ["ana", "ana", "ana", "bo", "api"]


async def test_no_name_is_wakelines_own_or_given_twice(http, client, issue):
    await issue("gone", "read")
    await client.revoke_token("gone", api.Signed())
    racing = await asyncio.gather(*(issue("ana", "read") for _ in range(3)), return_exceptions=True)
    assert sorted(type(each).__name__ for each in racing) == ["Refused", "Refused", "str"]
    own = ("--yes", "Dashboard", "api", "guardian", "T1.coder2", "planner.1", "the queue", "telegram:1", "ana\n", "")
    for name, status in (*((name, 422) for name in own), ("ANA", 409), ("gone", 409), ("ana.lee@example.org", 201)):
        assert (await http.post(f"{api.API}/tokens", json={"name": name, "scope": "read"})).status_code == status, name


async def test_a_revocation_ends_requests_browsers_and_feeds_at_another_gateway(log, client, issue):
    token, kept = await issue("ana", "read"), await issue("bo", "read")
    async with another_gateway(log) as other:
        assert (await other.post("/board", data={"token": token})).headers["location"].startswith("/board#key=")
        assert (await other.get(f"{api.API}/whoami")).json() == {"name": "ana", "scope": "read"}
        feed = f"ws://{other.base_url.netloc.decode()}{api.API}{api.FEED}?after={await log.head()}&session_id=system"
        async with connect(feed, additional_headers=bearer(token), proxy=None) as socket:
            await client.revoke_token("ana", api.Signed(by="root"))

            assert (await other.get("/")).status_code == 401
            assert "revoked" in (await other.get(f"{api.API}/sessions", headers=bearer(token))).json()["detail"]
            with pytest.raises(ConnectionClosed, match=r"1008.*revoked"):
                async for _ in socket:
                    pass
        assert (await other.get("/", headers=bearer(kept))).status_code == 200
    listed = [(each.name, each.created_by, each.revoked_by) for each in (await client.tokens()).tokens]
    assert listed == [("ana", "root", "root"), ("bo", "root", None)]


async def test_a_preview_is_its_viewers_own_and_ends_with_their_token(log, client, issue):
    async def ports(_):
        return preview.Ports(ports=(8000,))

    async def page(_):
        return preview.PreviewResponse(status=200, headers=(), body=b"Hello")

    proxy, hosts = PreviewProxy(log.bus, TokenRegistry(log)), []
    async with (
        log.bus.serve(preview.ListPorts, ports, session_id="s1"),
        log.bus.serve(preview.FetchPreview, page, session_id="s1"),
        httpx.AsyncClient(transport=httpx.ASGITransport(PreviewHosts(None, proxy))) as http,
    ):
        for name in ("ana", "bo"):
            await issue(name, "steer")
            hosts += (await proxy.hosts("s1", "w1", Caller(name=name, scope="steer"))).values()
        await client.revoke_token("ana", api.Signed())
        assert [(await http.get(f"http://{host}/")).status_code for host in hosts] == [404, 200]


async def test_nothing_in_the_log_lets_anyone_in(log, http, url, issue):
    token = await issue("ana", "admin")
    stored = (await http.get(f"{api.API}/events")).text
    assert token not in stored and stored_hash(token) in stored
    smuggled = "wlt_" + "b" * 43
    minted = TokenCreated(name="eve", scope="admin", hash=stored_hash(smuggled), by="eve")
    await log.append("s1", "import", [started(), minted])
    as_system = {"id": "new", "session_id": "system", "stream": "system/tokens"}
    with pytest.raises(Refused, match="reserved"):
        await log.import_sessions([each.model_copy(update=as_system) for each in envelopes(minted)])
    cookie = {"Cookie": f"wakeline_{httpx.URL(url).port}={stored_hash(token)}"}
    for headers in (bearer(smuggled), bearer(stored_hash(token)), bearer("none") | cookie):
        assert (await http.get(f"{api.API}/sessions", headers=headers)).status_code == 401
    assert token[4:] not in Secrets([]).mask(f"I pasted {token} here") + Secrets([]).mask(token)


async def test_a_purge_of_a_name_neither_revives_nor_crosses_tokens(log, http, client, issue):
    revoked, kept = await issue("alexandra", "admin"), await issue("bo", "read")
    await client.revoke_token("alexandra", api.Signed())
    await log.bus.ask(Purge(secret="alexandra", by="root"))
    statuses = [(await http.get(f"{api.API}/whoami", headers=bearer(each))).status_code for each in (revoked, kept)]
    assert statuses == [401, 200] and "alexandra" not in (await http.get(f"{api.API}/tokens")).text


async def test_without_admin_the_only_blobs_are_patches_and_ones_own_branch(log, url, http, issue):
    patch, file, pack = [await log.put(each) for each in (b"diff --git a/x b/x\n", b"PASSWORD=1\n", b"PACK")]
    delivered = BranchDelivered(branch="b", commits=("c" * 40,), pack=pack)
    await log.append("s1", "test", [started().model_copy(update={"by": "ana"}), delivered, ENDED])
    ana, bo = await issue("ana", "steer"), await issue("bo", "steer")
    for path, token, status in (
        (f"{api.API}/patches/{patch}", bo, 200),
        (f"{api.API}/patches/{file}", bo, 404),
        (f"/diffs/{file}", bo, 404),
        (f"{api.API}/sessions/s1/packs/{pack}", bo, 403),
        (f"{api.API}/sessions/s1/packs/{file}", ana, 404),
    ):
        assert (await http.get(path, headers=bearer(token))).status_code == status, path
    async with Client.connect(url, ana) as client:
        assert await client.get_pack(pack, session_id="s1") == b"PACK"


async def test_a_base_goes_only_to_whoever_sent_it(log, http, issue):
    sent, downloaded, uncommitted = [await log.put(b"PACK" + each) for each in (b"1", b"2", b"3")]
    tokens = {name: bearer(await issue(name, "steer")) for name in ("ana", "bo")}
    on_the_server = repository(included=Included(parent=None, pack=uncommitted, paths=()))
    for name, first, by, base, pack, status in (
        ("s1", started(), "ana", repository(pack=sent), sent, 200),
        ("s2", forked(), "ana", repository(pack=sent), sent, 200),
        ("s3", forked(), "bo", repository(pack=sent), sent, 403),
        ("s4", started(), "bo", repository(pack=sent), sent, 403),
        ("s5", started(), "bo", repository(pack=downloaded, url="https://example.com/a/b"), downloaded, 403),
        ("s6", started(), "bo", on_the_server, uncommitted, 403),
    ):
        at = {"at_id": (await log.history("s1"))[0].id} if isinstance(first, SessionForked) else {}
        await log.append(name, "test", [first.model_copy(update={"by": by, "repository": base, **at})])
        path = f"{api.API}/sessions/{name}/packs/{pack}"
        assert [(await http.get(path, headers=each)).status_code for each in (tokens[by], {})] == [status, 200], name


async def test_only_admin_borrows_the_servers_github_token(log, url, issue):
    await log.append("s1", "test", [started()])
    ana = bearer(await issue("ana", "steer"))
    async with another_gateway(log, github=GitHubAccess(api_url=url, token="the-servers-own")) as other:
        body = {"urls": [f"{url}/a/b/issues/1"], "request": {"repo": "/project"}}
        reply = await other.post(f"{api.API}/github/issues", json=body, headers=ana)
    assert reply.status_code == 403 and "the server's GitHub token" in reply.json()["detail"]


async def test_a_named_token_cannot_be_a_gateways_own(log, issue):
    with pytest.raises(Refused, match="holds a named token"):
        async with serve_gateway(Gateway(log), await issue("ana", "read")):
            pass
