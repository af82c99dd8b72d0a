import json
import subprocess
import sys
import threading
from contextlib import aclosing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from qdrant_client import QdrantClient, models

from tests.gateway.story import started
from tests.support.indexes import settled
from tests.support.waiting import eventually
from wakeline.contracts.integrity import Purge
from wakeline.services.memory.knowledge.store import MemoryStore
from wakeline.services.memory.search import qdrant
from wakeline.services.memory.search.embedder import Embedder, Timeouts
from wakeline.services.memory.search.index import HybridIndex
from wakeline.services.memory.search.keyword_index import Document
from wakeline.services.memory.search.qdrant import QdrantTarget
from wakeline.services.memory.search.scoring import best, fuse

TEXTS = {
    "camel": "NullPointerException in HttpClient.readBody when the stream is empty",
    "snake": "Call load_user_config before anything else",
    "code": "The build stops with error TS2345 on the generics",
    "path": "Never edit src/legacy/billing-v2.py by hand",
    "quote": "Deploys\nThe log of the long nightly job ended with: connection reset by peer, and the job was run again",
    "jumble": "Peer reset\nreset the peer connection",
    "chinese": "数据库连接超时需要重试",
    "accent": "Le café est fermé",
}
DOCUMENTS = [Document(*each) for each in TEXTS.items()]


@pytest.fixture
async def index(tmp_path):
    async with aclosing(HybridIndex(Embedder("none", tmp_path))) as index:
        yield index


async def ids(index, *arguments, **options):
    return [hit.id for hit in await index.search(*arguments, **options)]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("null pointer", "camel"),
        ("nullpointerexception", "camel"),
        ("read_body", "camel"),
        ("loadUserConfig", "snake"),
        ("ts2345", "code"),
        ("stopping builds", "code"),
        ("billing-v2.py", "path"),
        ("connection reset by peer", "quote"),
        ("连接超时", "chinese"),
        ("CAFE\u0301", "accent"),
    ],
)
async def test_identifiers_and_error_strings_are_found(index, query, expected):
    await index.upsert("repo", DOCUMENTS)
    at_once = await index.search("repo", query)
    await settled(index)
    assert at_once[0].id == expected
    assert await index.search("repo", query) == at_once


async def test_similarity_without_vectors_is_of_the_two_texts_alone(index):
    await index.upsert("repo", [Document("same", "pin the compiler"), Document("half", "pin the linker")])
    hits = await index.search("repo", "\ufeffPin the compiler\r\n")
    assert [(hit.id, hit.similarity) for hit in hits] == [("same", 1), ("half", 0.5)]
    await index.upsert("repo", DOCUMENTS)
    assert await index.search("repo", "pin the compiler") == hits
    assert await ids(index, "repo", "pin the compiler", min_similarity=0.6) == ["same"]


@pytest.mark.parametrize("query", ["", " ", "the", "(*[", "zebra", "\ud800"])
async def test_a_query_that_matches_nothing_finds_nothing(index, query, caplog):
    await index.upsert("repo", [Document("blank", ""), Document("one", "pin compiler")])
    await settled(index)
    assert await ids(index, "repo", query) == []
    assert "Qdrant failed" not in caplog.text


async def test_only_the_named_collections_are_searched(index):
    for collection in ("ours", "theirs", "global"):
        await index.upsert(collection, [Document("same id", f"retry uploads, says {collection}")])
    hits = await index.search(["ours", "global", "empty"], "retry")
    assert sorted(hit.collection for hit in hits) == ["global", "ours"]


async def test_edits_and_removals_show_at_once(index):
    await index.upsert("repo", [Document("a", "old words", {"kind": "x"}), Document("b", "other words")])
    await settled(index)
    await index.upsert("repo", [Document("a", "new words", {"kind": "x"})])
    await index.upsert("repo", [Document("a", "new words", {"kind": "y"})])
    await index.remove("repo", ["b", "unknown"])
    assert await ids(index, "repo", "old other") == []
    assert await ids(index, "repo", "words", where={"kind": "x"}) == []
    assert await ids(index, "repo", "words", where={"kind": "y"}) == ["a"]


async def test_a_filter_finds_what_better_matches_would_crowd_out(index):
    await index.upsert("repo", [Document(str(number), "flaky test", {"tags": ["ci"]}) for number in range(250)])
    await index.upsert("repo", [Document("rare", "one flaky thing among many", {"tags": ["ci", "db"], "open": True})])
    await settled(index)
    assert await ids(index, "repo", "flaky test", where={"tags": ["db", "ui"], "open": True}) == ["rare"]
    assert len(await ids(index, "repo", "flaky test", 120, where={"tags": "ci"})) == 120


def test_fusion_prefers_agreement_and_does_not_punish_a_missing_vector():
    keywords = np.array([3, 2, 0, 1], np.float32)
    assert best(fuse(keywords, np.array([-0.1, 0.8, 0.9, 0.1], np.float32)), 1).tolist() == [1]
    assert best(fuse(keywords, np.array([np.nan, 0.8, 0.9, 0.1], np.float32)), 1).tolist() == [0]


def test_an_empty_index_imports_no_heavy_library(tmp_path):
    program = """
import asyncio, pathlib, sys
from contextlib import aclosing
from wakeline.services.memory.search.embedder import Embedder
from wakeline.services.memory.search.index import HybridIndex
async def main():
    embedder = Embedder("local", pathlib.Path(sys.argv[1]))
    async with aclosing(embedder), aclosing(HybridIndex(embedder)) as index:
        await index.upsert("repo", [])
        print(await index.search("repo", "anything"), embedder.status.state, index.qdrant._process.is_running)
asyncio.run(main())
print([name for name in ("qdrant_client", "fastembed", "litellm") if name in sys.modules])
"""
    ran = subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True, text=True, timeout=60)
    assert (ran.stdout, ran.stderr) == ("[] idle False\n[]\n", "")


class _QdrantOverHttp(BaseHTTPRequestHandler):
    """The routes that the index uses, answered by qdrant-client's own local engine."""

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.heard.append((self.path, self.headers["api-key"], body))
        route = self.path.partition("?")[0].split("/")[2:]
        reply = json.dumps({"result": self.result(route, body) if self.server.engine else None}).encode()
        self.send_response(200 if self.server.engine else 503)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_PUT = do_POST = do_DELETE = answer

    def result(self, route, body):
        engine = self.server.engine
        match route:
            case []:
                return engine.get_collections().model_dump()
            case [name, "exists"]:
                return {"exists": engine.collection_exists(name)}
            case [name] if self.command == "DELETE":
                return engine.delete_collection(name)
            case [name]:
                return engine.create_collection(name, models.CreateCollection.model_validate_json(body).vectors)
            case [name, "points"] if self.command == "PUT":
                return engine.upsert(name, models.PointsBatch.model_validate_json(body).batch).model_dump()
            case [name, "points"]:
                return [each.model_dump() for each in engine.retrieve(name, json.loads(body)["ids"], with_vectors=True)]
            case [name, "points", "count"]:
                return engine.count(name).model_dump()
            case [name, "points", "query"]:
                asked = models.QueryRequest.model_validate_json(body)
                return engine.query_points(name, asked.query, limit=asked.limit).model_dump()

    def log_message(self, *_):
        pass


class TwoTopics(Embedder):
    """Knows vehicles from everything else, with no model."""

    async def embed(self, texts, *, keep=True):
        is_vehicle = [any(word in text for word in ("car", "automobile")) for text in texts]
        return [np.array([0.6, 0.8] if each else [1, 0], np.float32) for each in is_vehicle]


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("QDRANT_API_KEY", "key")
    with ThreadingHTTPServer(("127.0.0.1", 0), _QdrantOverHttp) as server:
        server.engine, server.heard = QdrantClient(":memory:"), []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


async def test_a_server_searches_vectors_gets_no_text_and_is_refilled_after_an_outage(
    tmp_path, server, monkeypatch, caplog
):
    monkeypatch.setattr(qdrant, "RETRY_SECONDS", 0)
    target = QdrantTarget(f"http://127.0.0.1:{server.server_port}", "home", purge_seq=7)
    before_the_purge, of_another_home = (QdrantTarget(None, home, 3).name_of("repo", 2) for home in ("home", "other"))
    for name in (before_the_purge, of_another_home):
        server.engine.create_collection(name, models.VectorParams(size=2, distance=models.Distance.DOT))
    cars = [Document(f"car {number}", "a car", {"kind": "common"}) for number in range(900)]
    others = [Document(f"other {number}", "a tree", {"kind": "far"}) for number in range(900)]

    async with aclosing(HybridIndex(TwoTopics("none", tmp_path, Timeouts(answer=120)), target)) as index:
        await index.upsert("repo", [*DOCUMENTS, *cars, *others])
        assert (await ids(index, "repo", "automobile"))[0].startswith("car")
        assert len(await ids(index, "repo", "automobile", 100, where={"kind": "far"})) == 100
        assert ("code", 0.6) in [(hit.id, hit.similarity) for hit in await index.search("repo", "automobile TS2345")]
        assert all(key == "key" and b"TS2345" not in body for _, key, body in server.heard)
        assert not server.engine.collection_exists(before_the_purge)
        assert server.engine.collection_exists(of_another_home)

        server.engine = None
        assert await ids(index, "repo", "automobile TS2345") == ["code"]
        assert "503" in caplog.text

        server.engine = QdrantClient(":memory:")
        assert (await ids(index, "repo", "automobile"))[0].startswith("car")


async def test_a_purge_deletes_this_homes_collections_from_a_server_with_no_search(log, tmp_path, server):
    url = f"http://127.0.0.1:{server.server_port}"
    name = QdrantTarget(url, str(tmp_path)).name_of("repo", 2)
    server.engine.create_collection(name, models.VectorParams(size=2, distance=models.Distance.DOT))

    async with MemoryStore(log, tmp_path, "none", url):
        await log.append("s1", "test", [started("Log in with Hunter2Hunter2")])
        await log.ask(Purge(secret="Hunter2Hunter2", by="test"))

        await eventually(lambda: not server.engine.collection_exists(name))
