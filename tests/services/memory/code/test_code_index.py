import hashlib
from contextlib import aclosing

import numpy as np
import pytest

from wakeline.services.kit.paths import PathClassifier
from wakeline.services.memory.code import index as code_index
from wakeline.services.memory.code.index import CodeIndex
from wakeline.services.memory.code.ranking import Ranking
from wakeline.services.memory.code.unpacking import chunks_of
from wakeline.services.memory.search.embedder import Embedder

FILES = {
    "shop/cart.py": "class Cart:\n    def add_item(self, item):\n        self.items.append(item)\n",
    "shop/tax.py": "def vat(price):\n" + "    price += 1\n" * 30 + "    raise ValueError('unknown country')\n",
    "tests/test_cart.py": "def test_add_item():\n    Cart().add_item(1)\n    Cart().add_item(2)\n",
    "README.md": "# Shop\n\nRefunds take a week.\n",
    "vendor/cart.py": "def add_item(): ...\n",
    "picture.dat": None,
}


class Checkout:
    def __init__(self, texts):
        self.texts, self.asked = texts, []
        self.tree = {path: hashlib.sha1(repr(text).encode()).hexdigest() for path, text in texts.items()}

    async def read(self, paths):
        self.asked += paths
        return {path: self.texts[path] for path in paths}


@pytest.fixture
async def index(tmp_path):
    async with aclosing(CodeIndex(Embedder("none", tmp_path), tmp_path)) as index:
        yield index


async def indexed(index, texts):
    checkout = Checkout(texts)
    await index.update(checkout.tree, checkout.read)
    return checkout


async def test_while_much_is_unindexed_a_query_waits_only_for_the_files_whose_paths_are_nearest(index):
    checkout = Checkout({f"syntax/cartel_{number}.py": "x = 1\n" for number in range(200)} | FILES)

    await index.update_for("Add the VAT tax to each Cart", checkout.tree, checkout.read, 3)

    assert checkout.asked == ["shop/tax.py", "shop/cart.py", "tests/test_cart.py"]
    assert (await index.search(checkout.tree, "vat")).startswith("shop/tax.py")
    assert not await index.is_complete(checkout.tree)


async def test_answers_name_the_place_show_the_lines_and_keep_to_their_size(index):
    tree = (await indexed(index, FILES)).tree

    answer = await index.search(tree, "add_item")
    assert answer.startswith("shop/cart.py:2-3 Cart.add_item\n    2      def add_item(self, item):\n")
    assert "tests/test_cart.py:1-3" in answer
    assert "vendor" not in answer
    assert "   32      raise ValueError('unknown country')" in await index.search(tree, "unknown country")
    assert await index.search(tree, "unknown country", characters=40) == "shop/tax.py:1-32 vat"
    assert (await index.search(tree, "refund")).startswith("README.md:1-3\n")
    assert await index.search(tree, "zebra") == await index.search({}, "cart") == "No code matches."

    task = "Make Cart.add_item refuse duplicates"
    assert (await index.map(tree, task)).splitlines() == [
        "shop/cart.py",
        "  1-3 class Cart",
        "  2-3 def add_item(self, item) (in Cart)",
        "tests/test_cart.py",
        "  1-3 def test_add_item()",
    ]
    assert await index.map(tree, task, tokens=20) == "shop/cart.py\n  2-3 def add_item(self, item) (in Cart)"


async def test_a_map_gives_all_of_a_long_function_and_no_fixture(index):
    long = "def round_size(size):\n" + "    size += 1\n" * 150
    tree = (await indexed(index, {"sizes.py": long, "tests/fixtures/sizes.dat": "round the size\n"})).tree

    assert await index.map(tree, "Round each size") == "sizes.py\n  1-151 def round_size(size)"


async def test_a_map_leaves_out_prose_and_what_shares_only_a_word_with_the_task(index):
    files = {
        "billing.py": "def refund_order(order):\n    return order.refund\n",
        "sorting.py": "def arrange(rows):\n    return rows  # in order\n",
        "docs/refunds.md": "How to refund an order.\n",
    }
    tree = (await indexed(index, files)).tree

    assert await index.map(tree, "Refund an order twice") == "billing.py\n  1-2 def refund_order(order)"
    assert await index.map(tree, "Colour the rows of the chart") == ""
    assert "docs/refunds.md" in await index.search(tree, "Refund an order twice")


def test_a_map_keeps_the_code_that_is_nearest_in_meaning_though_it_shares_no_word():
    cosines, ranking = {"jitter.py": 0.6, "stop.py": 0.35, "docs/jitter.md": 0.7}, Ranking()
    chunks = ranking.add({(path, path): chunks_of("x = 1\n", None) for path in cosines})
    ranking.set_vectors({row: np.array([cosines[match.path]], np.float32) for row, match in chunks.items()})

    def hints(nearness):
        tree, vector = {path: path for path in cosines}, np.array([nearness], np.float32)
        return [match.path for match in ranking.rank(tree, "Spread them out", vector, 9, PathClassifier(), True)]

    assert (hints(1), hints(0.2)) == (["jitter.py"], [])


async def test_trees_share_an_index_and_each_blob_is_read_once(index, tmp_path):
    base = await indexed(index, FILES)
    moved = {path.replace("tax", "duty"): text for path, text in FILES.items()}
    edited = await indexed(index, moved | {"shop/cart.py": "def checkout(): ...\n"})

    assert edited.asked == ["shop/cart.py"]
    assert [match.path for match in await index.matches(edited.tree, "vat")] == ["shop/duty.py"]
    assert [match.path for match in await index.matches(edited.tree, "checkout")] == ["shop/cart.py"]
    assert await index.matches(base.tree, "checkout") == []

    async with aclosing(CodeIndex(Embedder("none", tmp_path), tmp_path)) as restarted:
        assert (await indexed(restarted, FILES)).asked == ["picture.dat"]
        assert await restarted.search(base.tree, "cart item") == await index.search(base.tree, "cart item")


async def test_a_failed_read_is_tried_again(index):
    async def fail(_):
        raise ConnectionError

    with pytest.raises(ConnectionError):
        await index.update(Checkout(FILES).tree, fail)
    assert await index.matches((await indexed(index, FILES)).tree, "vat")


async def test_a_file_that_outlasts_its_parser_is_indexed_by_lines(index, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(code_index, "FILE_SECONDS", 0)
        slow = await indexed(index, {"slow.py": "def crawl(): ...\n"})
    quick = await indexed(index, {"quick.py": "def sprint(): ...\n"})
    matches = await index.matches(slow.tree | quick.tree, "crawl sprint")
    assert {match.path: match.chunk.symbol for match in matches} == {"slow.py": "", "quick.py": "sprint"}


async def test_what_test_paths_call_a_test_counts_less(index):
    tree = (await indexed(index, dict.fromkeys(["a/cart.py", "b/cart.py"], "total = price\n"))).tree

    for tests, code in ("ab", "ba"):
        assert (await index.search(tree, "price", sides=PathClassifier((tests,)))).startswith(f"{code}/cart.py")
