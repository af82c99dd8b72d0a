import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wakeline.contracts.diffs import read_diff, split_by_file

NAMES = ["plain", "two words", "a b/c b", 'quo"te', "tab\there", "naïve", "back\\slash", "line\nbreak"]


@pytest.mark.parametrize("quotes_unicode", ["true", "false"])
def test_what_git_writes_is_read(tmp_path, quotes_unicode):
    def git(*words):
        command = ["git", "-c", f"core.quotePath={quotes_unicode}", *words]
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True).stdout.decode()

    def tree(files):
        git("rm", "-rfq", "--ignore-unmatch", ".")
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).symlink_to("plain") if content is None else (tmp_path / name).write_bytes(content)
        git("add", ".")
        return git("write-tree").strip()

    git("init")
    old = {"old name": b"moved\n" * 9, "gone é": b"x\n", "link": b"file\n"}
    new = {"b/né w": b"moved\n" * 9, "link": None}
    before = tree(dict.fromkeys(NAMES, b"-- a\r\nsame\n") | {f"{name}.bin": b"\0a" for name in NAMES} | old)
    after = tree(dict.fromkeys(NAMES, b"++ b\r\nsame\n\fend") | {f"{name}.bin": b"\0b" for name in NAMES} | new)
    diff = git("diff-tree", "-r", "-p", "-M", before, after)

    files = {file.path: file for file in read_diff(diff)}

    assert set(files) == {*NAMES, *(f"{name}.bin" for name in NAMES), "gone é", "b/né w", "link"}
    for name in NAMES:
        assert (files[name].lines("-"), files[name].lines("+")) == (["-- a\r"], ["++ b\r", "\fend"])
        assert files[name].hunks[0].lines[-1] == "\\ No newline at end of file"
        assert files[f"{name}.bin"].notes[0].startswith("Binary files")
    assert files["b/né w"].notes[0] == "rename from old name"
    assert files["gone é"].notes == ("deleted file mode 100644",)
    assert len(split_by_file(diff)) == len(files)
    assert "".join(split_by_file(diff)) == diff


@pytest.mark.parametrize(
    ("diff", "path", "starts"),
    [
        ("-a\n+b", "given", (1, 1)),
        ("\n@@ def f():\n-a\n+b\n*** End Patch", "given", (1, 1)),
        ("--- f\n+++ f\n@@ -3 +4,9 @@\n-a\n[... 9 characters left out ...]\n+b\n", "f", (3, 4)),
    ],
)
def test_a_diff_may_be_clipped_or_lack_headers(diff, path, starts):
    (file,) = read_diff(diff, "given")
    (hunk,) = file.hunks

    assert (file.path, file.lines("-"), file.lines("+")) == (path, ["a"], ["b"])
    assert (hunk.old_start, hunk.new_start) == starts


@given(st.lists(st.sampled_from(["diff --git ", "@@", " -1 +1 ", "--- ", "+++ ", '"', "\\", "7", "\n", "\ud800"])))
def test_no_text_is_an_error(pieces):
    assert bool(read_diff("".join(pieces))) == bool(pieces)
