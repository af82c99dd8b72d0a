import json
import random

import pytest

from tests.support.repositories import make_repository
from wakeline.contracts.base import Refused
from wakeline.contracts.integrity import Purge, Verify
from wakeline.contracts.references import blobs_of
from wakeline.contracts.session import MessageSent
from wakeline.contracts.workspace import ChangeList, CopiedRange, FileChange, Snapshot
from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.git import Git
from wakeline.services.workspace.git import queries
from wakeline.services.workspace.git.checkout import inspect_repository
from wakeline.services.workspace.git.clone import Clone, File
from wakeline.services.workspace.git.listings import DELETED
from wakeline.services.workspace.snapshots.clone_setup import prepare_clone
from wakeline.services.workspace.snapshots.deltas import REACH
from wakeline.services.workspace.snapshots.restoring import restore_tree
from wakeline.services.workspace.snapshots.storage import record_tree

ONE_LINE = json.dumps({f"key {number}": f"value {number}" for number in range(3000)}).encode()
LINES = b"a line\n" * 200


class Steps:
    def __init__(self, log, clone):
        self.log, self.clone, self.trees, self.snapshots = log, clone, [clone.repository.base_tree], {}

    async def write(self, path, content):
        file = File(path, DELETED) if content is None else File(path, "100644", content)
        self.add((await record_tree(self.log, self.clone, self.trees[-1], [file]))[0])

    def add(self, snapshot):
        self.trees.append(snapshot.tree)
        self.snapshots[snapshot.tree] = snapshot

    async def lose_cache(self):
        self.clone = Clone(self.clone.cache / "anew", self.clone.repository)
        await prepare_clone(self.log, self.clone)

    async def restored(self, step, path):
        await restore_tree(self.log, self.clone, self.snapshots, self.trees[step])
        return self.clone.read_path(self.trees[step], path)


@pytest.fixture
async def steps(log, tmp_path):
    repository = inspect_repository(make_repository(tmp_path / "repo", {"data": ONE_LINE, "folder/a": "a"}), None)
    await prepare_clone(log, clone := Clone(tmp_path, repository))
    return Steps(log, clone)


async def test_many_steps_are_restored_with_few_requests_and_processes(steps, monkeypatch):
    contents, calls = [ONE_LINE], []
    for number in range(80):
        contents.append(contents[-1].replace(b'"value %d"' % (number * 37), b"null"))
        await steps.write("data", contents[-1])
    await steps.lose_cache()
    for owner, name in ((Git, "run"), (steps.log, "ask")):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, real=real, **more: calls.append(1) or real(*args, **more))

    assert await steps.restored(70, "data") == contents[70]
    assert len(calls) < 10
    assert [await steps.restored(step, "data") for step in (80, 3)] == [contents[80], contents[3]]


async def test_many_new_files_are_restored_as_one_pack(steps):
    files = [File(f"new/{number}", "100644", b"%d\n" % (number // 2)) for number in range(300)]
    steps.add((await record_tree(steps.log, steps.clone, steps.trees[0], files))[0])
    await steps.lose_cache()

    assert await steps.restored(1, "new/299") == b"149\n"
    assert len(list(steps.clone.path.glob("objects/??/*"))) < 10


async def test_a_file_can_take_a_folders_place_and_go_again(steps):
    for path, content in (("folder/b", b"b"), ("folder", b"a file"), ("folder", None), ("other", b"c")):
        await steps.write(path, content)
    await steps.lose_cache()

    assert [await steps.restored(4, path) for path in ("folder/b", "other")] == [b"", b"c"]


async def test_a_snapshot_that_makes_another_tree_is_named(steps):
    for path in "abc":
        await steps.write(path, b"text")
    steps.snapshots[steps.trees[2]] = steps.snapshots[steps.trees[2]].model_copy(
        update={"changes": steps.snapshots[steps.trees[1]].changes}
    )
    await steps.lose_cache()

    with pytest.raises(Refused, match=f"snapshot of tree {steps.trees[2][:12]} makes another tree"):
        await steps.restored(3, "c")


async def test_the_steps_after_a_purged_secret_left_a_long_line_are_restored(steps):
    secret = "swordfish-1234"
    leaked = ONE_LINE.replace(b'"value 1000"', b'"%s"' % secret.encode()).replace(b'"value 2000"', b"2")
    edited = leaked.replace(b'"value 5"', b"5").replace(b'"value 2999"', b"9")
    clean = edited.replace(secret.encode(), b"none").replace(b'"value 2500"', b"25")
    for path, content in (("data", leaked), ("other", b""), ("data", edited), ("data", clean)):
        await steps.write(path, content)
    assert (await steps.log.ask(Purge(secret=secret, by="me"))).blobs == 1
    await steps.lose_cache()

    assert await steps.restored(4, "data") == clean
    with pytest.raises(Refused, match="a secret was purged from data,"):
        await steps.restored(3, "data")


async def test_a_delta_of_0_1_0_is_restored_after_a_purge(steps):
    await steps.write("f", LINES + b"swordfish-1234\n" + LINES)
    ends = ((0, 0), (len(LINES) + 5, len(LINES) + 15))
    borrowed = tuple(CopiedRange(offset=at, source_offset=source, length=len(LINES)) for at, source in ends)
    change = FileChange(path="f", mode="100644", content=await steps.log.put(b"none\n"), borrowed=borrowed)
    listed = await steps.log.put(ChangeList(changes=(change,)).model_dump_json().encode())
    tree = steps.clone.write_tree(steps.trees[1], [File("f", "100644", clean := LINES + b"none\n" + LINES)])
    steps.add(Snapshot(parent=steps.trees[1], tree=tree, changes=listed))
    await steps.log.ask(Purge(secret="swordfish-1234", by="me"))
    await steps.lose_cache()

    assert await steps.restored(2, "f") == clean


def word(seed, size):
    return random.Random(seed).randbytes(size // 2).hex()


@pytest.mark.parametrize(
    ("secret", "gap"),
    [
        (f'{word(1, 30)}"{word(2, 30)}', 300),
        (f"{word(1, 30)} é {word(2, 30)}", 300),
        (f"{word(1, 30)},{word(2, 30)}", 300),
        (word(1, 40), REACH - 20),
        (word(1, 30_000), 0),
    ],
    ids=["a quote", "a space", "a comma", "in a long word", "longer than a piece"],
)
async def test_a_purge_leaves_no_part_of_a_secret_that_a_delta_or_a_diff_cut(steps, log, secret, gap):
    earlier, between = "purged-before-this-one", "x" * gap
    line = f"@{word(3, 20_000)}{secret}{between}@{between}{secret}{word(4, 20_000)}"
    for content in (line, line.replace("@", earlier, 1).replace("@", "!"), "clean"):
        await steps.write("data", content.encode())
    [(_, patch)] = queries.diff(steps.clone, *steps.trees[1:3], Secrets())
    await log.append("s", "test", [MessageSent(text=patch, by="me")])
    digests = [await log.put(patch.encode())]
    for snapshot in steps.snapshots.values():
        digests += blobs_of(ChangeList.model_validate_json(await log.get(snapshot.changes)))
    parts = {secret[at : at + 12] for at in range(len(secret) - 11)}

    async def places_with_a_part():
        stored = [(await log.get(digest)).decode() for digest in digests]
        stored += [each.event.text for each in await log.history("s")]
        return sum(any(text[at : at + 12] in parts for at in range(len(text))) for text in stored)

    assert await places_with_a_part() == 4
    for each in (earlier, secret):
        await log.ask(Purge(secret=each, by="me"))
    await steps.lose_cache()

    assert await places_with_a_part() == 0
    assert (await log.ask(Verify())).fault is None
    assert await steps.restored(3, "data") == b"clean"
    for step in (1, 2):
        with pytest.raises(Refused, match="a secret was purged from data,"):
            await steps.restored(step, "data")


async def test_every_step_of_random_edits_is_restored(steps):
    chance = random.Random(0)
    files = {"data": ONE_LINE, "lines": ONE_LINE.replace(b",", b"\r\n"), "binary": chance.randbytes(40_000)}
    written = []
    for _ in range(60):
        old = files[path := chance.choice(sorted(files))]
        a, b, c = sorted(chance.randrange(len(old) + 1) for _ in "abc")
        edits = (old[:a] + b"new" + old[a:], old[:a] + old[b:], old[:a] + old[b:c] + old[a:b] + old[c:], old + old[b:c])
        files[path] = chance.choice(edits) + b"."
        await steps.write(path, files[path])
        written.append((path, files[path]))
    await steps.lose_cache()

    for step in chance.sample(range(60), 60):
        assert await steps.restored(step + 1, written[step][0]) == written[step][1]
