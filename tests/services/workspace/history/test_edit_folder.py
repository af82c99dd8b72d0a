import shutil

import pytest

from tests.support.folding import Fold, started
from tests.support.repositories import git, make_repository
from wakeline.contracts.base import Refused
from wakeline.services.workspace.git.checkout import inspect_repository
from wakeline.services.workspace.git.clone import File
from wakeline.services.workspace.git.listings import Entry
from wakeline.services.workspace.history.edit_folder import safe_to_open, store_edit, write_folder
from wakeline.services.workspace.history.recorded_trees import RecordedTrees

LINES = "".join(f"{number}\n" for number in range(10))


async def open_folder(log, tmp_path, files):
    repository = inspect_repository(make_repository(tmp_path / "repo", files), None)
    history = Fold(lambda history, envelope, _: [*history, envelope], [])
    history.add(started().model_copy(update={"repository": repository}))
    trees, folder = RecordedTrees(log, tmp_path / "cache", history.state), tmp_path / "my copy"
    await write_folder(trees, repository.base_tree, folder)
    return trees, folder, repository.base_tree


def test_what_git_or_an_editor_would_obey_is_withheld():
    withheld = ["a/.VSCode/tasks.json", ".envrc", "x.code-workspace", "HEAD", "bare/HEAD", "linked/HEAD"]
    given = ["refs/x", "bare/config", "bare/refs/heads/x", "linked/commondir", "docs/HEAD", "vscode.md"]

    assert list(safe_to_open({path: Entry("100644", "0") for path in withheld + given})) == given


async def test_only_the_persons_changes_come_back(log, tmp_path):
    files = {".gitattributes": "*.txt text\n", "same.txt": LINES, "was/file": "x", "run": "x", ".envrc": "x"}
    trees, folder, base = await open_folder(log, tmp_path, files)
    git(folder, "init")
    (folder / "same.txt").write_bytes(LINES.replace("\n", "\r\n").encode())
    (folder / ".same.txt.swp").write_text("unsaved")
    assert await store_edit(log, trees, folder, base, base) == (None, [".same.txt.swp"])

    shutil.rmtree(folder / "was")
    (folder / "was").write_text("a folder")
    (folder / "run").chmod(0o755)
    (folder / 'é "new"').symlink_to("run")
    snapshot, _ = await store_edit(log, trees, folder, base, base)

    modes = {path: entry.mode for path, entry in trees.clone.changes(base, snapshot.tree).items()}
    assert modes == {"was": "100644", "was/file": "000000", "run": "100755", 'é "new"': "120000"}


async def test_an_ignored_file_of_the_tree_stays_in_it_when_its_folder_is_moved(log, tmp_path):
    trees, folder, base = await open_folder(log, tmp_path, {"old/code": "x", "old/settings": "y"})
    (folder / ".gitignore").write_text("settings\n")
    (folder / "old").rename(folder / "new")
    snapshot, ignored = await store_edit(log, trees, folder, base, base)

    assert (set(trees.clone.entries(snapshot.tree)), ignored) == ({".gitignore", "new/code", "new/settings"}, [])


async def test_an_edit_is_merged_with_what_the_task_has_done_since_or_refused(log, tmp_path):
    trees, folder, base = await open_folder(log, tmp_path, {"list": LINES})
    current = trees.clone.write_tree(base, [File("list", "100644", LINES.replace("0", "agent").encode())])

    (folder / "list").write_text(LINES.replace("9", "mine"))
    snapshot, _ = await store_edit(log, trees, folder, base, current)
    assert snapshot.parent == current
    assert trees.clone.read_path(snapshot.tree, "list").decode() == LINES.replace("0", "agent").replace("9", "mine")

    (folder / "list").write_text(LINES.replace("0", "mine"))
    with pytest.raises(Refused, match="same lines of list"):
        await store_edit(log, trees, folder, base, current)
