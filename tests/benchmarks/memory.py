"""Recall and latency through a real `wakeline up`: `python tests/benchmarks/memory.py DUPLICATES.json.gz...`.

A file holds `{documents: [{id, text}], queries: [{id, text, relevant: [id]}]}`. With `--vectors FOLDER`, the documents
are embedded only on the first run.
"""

import argparse
import asyncio
import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, contextmanager
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import mean, median, quantiles

import bm25s
import httpx
import numpy as np
from py_rust_stemmers import SnowballStemmer

from wakeline.launcher.home import Home
from wakeline.services.memory.search.embedder import Embedder

CUTS = (5, 20)
BASELINE_DEPTH = 100
BASELINE_K = 60
WRITERS = 16


@contextmanager
def service(home, vectors):
    cache = Home(home).memory_cache
    cache.parent.mkdir(parents=True)
    cache.symlink_to(vectors.resolve())
    command = [sys.executable, "-I", "-m", "wakeline.cli", "up", "--port", "0"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("WAKELINE_")}
    environment["WAKELINE_HOME"] = str(home)
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as up:
        try:
            told = dict(word.split("=", 1) for word in up.stdout.readline().split()[1:])
            headers = {"Authorization": f"Bearer {told['WAKELINE_TOKEN']}"}
            with httpx.Client(base_url=f"{told['WAKELINE_URL']}/api/v1/memory", headers=headers, timeout=120) as client:
                yield client
        finally:
            up.terminate()


def store(client, project, documents):
    for each in documents:
        body = {"project": project, "task_id": each["id"], "task_description": each["text"]}
        client.post("store", json=body).raise_for_status()


def search(client, project, text, limit):
    found = client.post("search", json={"project": project, "query": text, "top_k": limit}).raise_for_status()
    return [each["task_id"] for each in found.json()]


async def embedded(entries, cache):
    vectors = {}
    async with aclosing(Embedder("local", cache)) as embedder:
        if (status := await embedder.check(600)).state != "ready":
            sys.exit(f"the embedder is not ready: {status}")
        async for batch in embedder.fill([each["text"] for each in entries]):
            vectors |= batch
    return np.array([vectors[at] for at in range(len(entries))])


def baselines(documents, queries, cache):
    """Each query's ranking by bm25s, and by plain RRF of that with the same embedder."""

    def tokens(entries):
        stem = SnowballStemmer("english").stem_words
        return bm25s.tokenize([each["text"] for each in entries], stopwords="en", stemmer=stem, show_progress=False)

    bm25 = bm25s.BM25()
    bm25.index(tokens(documents), show_progress=False)
    by_keywords, _ = bm25.retrieve(tokens(queries), k=min(BASELINE_DEPTH, len(documents)), show_progress=False)
    vectors = asyncio.run(embedded(documents + queries, cache))
    by_meaning = np.argsort(-vectors[len(documents) :] @ vectors[: len(documents)].T)[:, :BASELINE_DEPTH]
    fused = []
    for orders in zip(by_keywords, by_meaning, strict=True):
        scores = Counter()
        for order in orders:
            scores.update({row: 1 / (BASELINE_K + rank) for rank, row in enumerate(order, 1)})
        fused.append([row for row, _ in scores.most_common()])
    rankings = {"BM25": by_keywords, "plain RRF": fused}
    return {name: [[documents[row]["id"] for row in order] for order in orders] for name, orders in rankings.items()}


def recall(queries, rankings):
    """The share of a query's duplicates that is found, averaged over queries."""
    pairs = [(set(query["relevant"]), ranking) for query, ranking in zip(queries, rankings, strict=True)]
    return " / ".join(
        f"{mean(len(wanted & set(ranking[:cut])) / len(wanted) for wanted, ranking in pairs):.3f}" for cut in CUTS
    )


def report_recall(client, name, documents, queries, cache):
    rankings = baselines(documents, queries, cache)
    store(client, name, documents)
    rankings["Wakeline"] = [search(client, name, query["text"], max(CUTS)) for query in queries]
    print(f"{name}: recall@5 / @20 on all {len(queries)} queries, and on every second one (held out)")
    for method, ranked in rankings.items():
        print(f"  {method:10} {recall(queries, ranked)}   {recall(queries[1::2], ranked[1::2])}", flush=True)


def report_latency(client, documents, queries, memories):
    """The documents are repeated, under new ids, until there are enough."""
    repeated = islice(cycle(documents), memories)
    with ThreadPoolExecutor(WRITERS) as writers:
        numbered = ([{"id": str(number), "text": each["text"]}] for number, each in enumerate(repeated))
        list(writers.map(partial(store, client, "latency"), numbered))
    whole = [query["text"] for query in queries]
    for kind, texts in {"titles": [text.strip().partition("\n")[0] for text in whole], "whole reports": whole}.items():
        waits = []
        for text in texts:
            began = time.perf_counter()
            search(client, "latency", text, max(CUTS))
            waits.append((time.perf_counter() - began) * 1000)
        print(f"{memories:,} memories, {kind}: median {median(waits):.0f} ms, p95 {quantiles(waits, n=20)[-1]:.0f} ms")
    print(f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


def main(scratch):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--vectors", type=Path, default=scratch / "vectors")
    parser.add_argument("--memories", type=int, default=10_000, help="for the latency; 0 leaves it out")
    options = parser.parse_args()
    options.vectors.mkdir(parents=True, exist_ok=True)
    documents, queries = [], []
    with service(scratch / "home", options.vectors) as client:
        for path in options.files:
            data = json.loads(gzip.decompress(path.read_bytes()))
            report_recall(client, path.name.partition(".")[0], data["documents"], data["queries"], options.vectors)
            documents += data["documents"]
            queries += data["queries"]
        if options.memories:
            report_latency(client, documents, queries, options.memories)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
