import json
import subprocess
import sys
import threading
from contextlib import aclosing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from qdrant_client import QdrantClient, models

from tests.support.indexes import settled
from wakeline.services.memory.search import mirror
from wakeline.services.memory.search.catalogue import Document
from wakeline.services.memory.search.embedder import Embedder
from wakeline.services.memory.search.fusion import best, fuse
from wakeline.services.memory.search.index import MAX_SCANNED, HybridIndex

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


@pytest.mark.parametrize("crowd", [250, MAX_SCANNED + 1])
async def test_a_filter_finds_what_better_matches_would_crowd_out(index, crowd):
    await index.upsert("repo", [Document(str(number), "flaky test", {"tags": ["ci"]}) for number in range(crowd)])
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
    async with Embedder("local", pathlib.Path(sys.argv[1])) as embedder, aclosing(HybridIndex(embedder)) as index:
        await index.upsert("repo", [])
        print(await index.search("repo", "anything"), embedder.status.state)
asyncio.run(main())
print([name for name in ("qdrant_client", "fastembed", "litellm") if name in sys.modules])
"""
    ran = subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True, text=True, timeout=60)
    assert (ran.stdout, ran.stderr) == ("[] idle\n[]\n", "")


class _QdrantOverHttp(BaseHTTPRequestHandler):
    """The routes that the index uses, answered by qdrant-client's own local engine."""

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.heard.append((self.path, self.headers["api-key"], body))
        _, _, name, *route = self.path.partition("?")[0].split("/")
        reply = json.dumps({"result": self.result(name, route, body) if self.server.engine else None}).encode()
        self.send_response(200 if self.server.engine else 503)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_PUT = do_POST = answer

    def result(self, name, route, body):
        engine = self.server.engine
        match route:
            case ["exists"]:
                return {"exists": engine.collection_exists(name)}
            case []:
                made = models.CreateCollection.model_validate_json(body)
                return engine.create_collection(name, made.vectors, made.sparse_vectors)
            case ["points"]:
                return engine.upsert(name, models.PointsList.model_validate_json(body).points).model_dump()
            case ["points", "query"]:
                asked = models.QueryRequest.model_validate_json(body)
                return engine.query_points(name, asked.query, using=asked.using, limit=asked.limit).model_dump()

    def log_message(self, *_):
        pass


@pytest.mark.filterwarnings("ignore:Api key is used with an insecure connection")
async def test_a_server_gets_vectors_but_no_text_and_is_refilled_after_an_outage(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(mirror, "RETRY_SECONDS", 0.02)
    with ThreadingHTTPServer(("127.0.0.1", 0), _QdrantOverHttp) as server:
        server.engine, server.heard = QdrantClient(":memory:"), []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        async with aclosing(HybridIndex(Embedder("none", tmp_path), url, api_key="key")) as index:
            await index.upsert("repo", DOCUMENTS)
            await settled(index)
            assert await ids(index, "repo", "TS2345") == ["code"]
            assert server.heard[-1][0].endswith("/points/query")
            assert all(key == "key" and b"TS2345" not in body for _, key, body in server.heard)

            server.engine = None
            assert await ids(index, "repo", "TS2345") == ["code"]
            assert "503" in caplog.text

            server.engine = QdrantClient(":memory:")
            await settled(index)
            (collection,) = server.engine.get_collections().collections
            assert server.engine.count(collection.name).count == len(DOCUMENTS)
        server.shutdown()
