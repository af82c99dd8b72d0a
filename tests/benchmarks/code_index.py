"""How soon a folder of code can be searched: `python tests/benchmarks/code_index.py FOLDER [QUERY...]`.

It takes the first 3,000 files that are in a language with a grammar, and runs without an embedder.
"""

import asyncio
import hashlib
import random
import sys
import tempfile
import time
from contextlib import aclosing
from pathlib import Path
from statistics import quantiles

from wakeline.services.kit.grammars import grammar_for
from wakeline.services.memory.code.chunks import is_wanted
from wakeline.services.memory.code.index import CodeIndex
from wakeline.services.memory.code.unpacking import chunks_of
from wakeline.services.memory.search.embedder import Embedder

FILES = 3000
SAMPLED = 200


def load(folder):
    paths = (str(path.relative_to(folder)) for path in sorted(folder.rglob("*")) if path.is_file())
    chosen = [path for path in paths if grammar_for(path) and is_wanted(path)][:FILES]
    return {path: (folder / path).read_text(errors="replace") for path in chosen}


async def timed(label, work):
    began = time.perf_counter()
    await work
    print(f"{label}: {time.perf_counter() - began:.2f} s")


async def look_up_symbols(index, tree, texts):
    chance, seconds, found = random.Random(0), [], 0
    for path in chance.sample(sorted(texts), min(SAMPLED, len(texts))):
        if symbols := [chunk.symbol for chunk in chunks_of(texts[path], grammar_for(path)) if chunk.signature]:
            symbol, began = chance.choice(symbols), time.perf_counter()
            answer = await index.search(tree, symbol)
            seconds.append(time.perf_counter() - began)
            found += answer.partition("\n")[0].endswith(symbol)
    print(f"a symbol's name puts its definition first: {found} of {len(seconds)}")
    print(f"search p95: {quantiles(seconds, n=20)[-1] * 1000:.0f} ms")


async def main(folder, queries, cache):
    texts = load(folder)
    if not texts:
        sys.exit(f"{folder} holds no code")
    tree = {path: hashlib.sha1(text.encode()).hexdigest() for path, text in texts.items()}
    print(f"{len(tree):,} files, {sum(text.count(chr(10)) for text in texts.values()):,} lines")

    async def read(paths):
        return {path: texts[path] for path in paths}

    async with aclosing(CodeIndex(Embedder("none", cache), cache)) as index:
        await timed("first index", index.update(tree, read))
    async with aclosing(CodeIndex(Embedder("none", cache), cache)) as index:
        await timed("from the cache", index.update(tree, read))
        await timed("one file changed", index.update(tree | {next(iter(tree)): "changed"}, read))
        await look_up_symbols(index, tree, texts)
        for query in queries:
            print(f"\n# {query}\n{await index.map(tree, query)}\n\n{await index.search(tree, query, limit=3)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(sys.argv[1]), sys.argv[2:], Path(scratch)))
