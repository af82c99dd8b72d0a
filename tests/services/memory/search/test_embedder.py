import asyncio
from contextlib import aclosing

import psutil
import pytest

from tests.support.indexes import settled
from tests.support.waiting import eventually
from wakeline.services.memory.code.index import CodeIndex
from wakeline.services.memory.search.embedder import Embedder, EmbedderStatus, Timeouts
from wakeline.services.memory.search.index import HybridIndex
from wakeline.services.memory.search.keyword_index import Document

PATIENT = Timeouts(answer=120, loading=120)
CAR = Document("car", "The car will not start on cold mornings")
BANANA = Document("banana", "A banana ripens faster in a paper bag")


def model_processes():
    return [each for each in psutil.Process().children() if {"the model", "Qdrant"} & set(each.cmdline())]


async def first(index, query):
    return next((hit.id for hit in await index.search("repo", query)), None)


async def test_the_local_model_finds_by_meaning_and_a_restart_embeds_nothing(tmp_path):
    async with aclosing(Embedder("local", tmp_path, PATIENT)) as embedder, aclosing(HybridIndex(embedder)) as index:
        await index.upsert("repo", [BANANA, CAR])
        assert embedder.status == EmbedderStatus("ready")
        before = await index.search("repo", "automobile engine trouble")
        assert before[0].id == "car"
        assert 0.25 < before[0].similarity < 0.8
        assert all(hit.similarity < 0.2 for hit in before[1:])
        await settled(index)
        assert await index.search("repo", "automobile engine trouble") == before
        assert (await index.search("repo", CAR.text))[0].similarity == 1

        texts = {"a.py": "def brew_espresso(cup):\n    pass\n", "b.py": "def erase_folder(path):\n    pass\n"}
        tree = {path: path for path in texts}
        async with aclosing(CodeIndex(embedder, tmp_path)) as code:
            await code.update(tree, lambda _: asyncio.sleep(0, texts))
            await settled(code)
            assert [match.path for match in await code.matches(tree, "delete a directory")] == ["b.py"]
    assert not model_processes()

    async with aclosing(Embedder("local", tmp_path)) as embedder, aclosing(HybridIndex(embedder)) as index:
        await index.upsert("repo", [BANANA, Document("car", "\ufeff" + CAR.text + "\r\n")])
        await settled(index)
        assert embedder.status == EmbedderStatus("idle")


async def test_search_goes_on_while_a_provider_hangs_or_refuses_and_vectors_fill_in(tmp_path, provider):
    embedder = Embedder("litellm/openai/m", tmp_path, Timeouts(answer=0.3, loading=0, retry=0.05))
    async with aclosing(embedder), aclosing(HybridIndex(embedder)) as index:
        provider.open.clear()
        await index.upsert("repo", [CAR])
        await eventually(lambda: provider.asked)
        assert embedder.status == EmbedderStatus("loading")
        assert await first(index, "cold mornings") == "car"
        assert await first(index, "automobile") is None

        provider.refusal = "no credit left"
        provider.open.set()
        await eventually(lambda: "no credit left" in embedder.status.cause)
        await index.upsert("repo", [BANANA, Document("refused", "an unspeakable text")])
        assert await first(index, "paper bag") == "banana"

        async def found_by_meaning():
            return (await first(index, "automobile"), await first(index, "fruit")) == ("car", "banana")

        provider.refusal = None
        await eventually(found_by_meaning)

        provider.open.clear()
        await index.upsert("repo", [Document("late", "still unanswered at exit")])
    assert not model_processes()


async def test_a_model_that_dies_is_reported(tmp_path):
    async with aclosing(Embedder("local", tmp_path)) as embedder:
        embedder.start()
        (await eventually(model_processes))[0].kill()
        assert await embedder.check(60) == EmbedderStatus("failed", "the model's process ended")
        assert await embedder.embed(["text"]) == [None]


@pytest.mark.parametrize("choice", ["", "openai/m", "litellm/"])
def test_an_unknown_embedder_is_refused(tmp_path, choice):
    with pytest.raises(ValueError, match="write local, none or litellm/MODEL"):
        Embedder(choice, tmp_path)
