import re

import pytest

from tests.services.workspace.tools.editing import edit
from wakeline.contracts.agent import FileEdited
from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.paths import PATH_IN_TEXT, covers
from wakeline.services.workspace.sandboxes.output import Output, last_bytes, shown, text_of
from wakeline.services.workspace.tools.text_files import (
    ToolError,
    lines_of,
    numbered,
    refuse_partial_content,
    rewritten,
)


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\nc\r\n", "a\nb\n", "a\nx\ny\n", b"a\r\nx\r\ny\r\nc\r\n"),
        (b"a\r\nb\r\n", "\nb", "\nc\nb", b"a\r\nc\r\nb\r\n"),
        (b"a\r\nb\nc\n", "a\nb\nc", "a\nb\nd", b"a\r\nb\nd\n"),
        (b"a\nb\nc\r\nd", "c", "c\nx", b"a\nb\nc\r\nx\r\nd"),
        (b"\xef\xbb\xbfa = 1\n", "a = 1", "b = 1", b"\xef\xbb\xbfb = 1\n"),
        (b"caf\xe9 = 1\n\x93q\x94\n", "caf\ufffd = 1", "caf\ufffd = 2", b"caf\xe9 = 2\n\x93q\x94\n"),
        ("# 表示\r\na = 1".encode("shift_jis"), "a = 1", "a = 2", "# 表示\r\na = 2".encode("shift_jis")),
        (b"a.*\n", ".*", r"\1", b"a\\1\n"),
    ],
)
def test_an_edit_changes_no_other_byte(before, old, new, after):
    assert edit(before, old, new)[0] == after


@pytest.mark.parametrize(("old", "words"), [("a", "occurs 2 times"), ("z", "not in the file"), ("", "is empty")])
def test_an_edit_must_match_once(old, words):
    with pytest.raises(ToolError, match=words):
        edit(b"a a", old, "b")


def test_a_rewrite_keeps_what_the_model_cannot_see():
    assert rewritten(b"\xef\xbb\xbfa\r\n", "b\nc\n") == b"\xef\xbb\xbfb\r\nc\r\n"


@pytest.mark.parametrize(("encoding", "words"), [("utf-16", "is UTF-16"), ("cp1252", "is not UTF-8")])
def test_no_tool_changes_a_files_encoding(encoding, words):
    with pytest.raises(ToolError, match=words):
        edit("café".encode(encoding), "c", "ç")
    with pytest.raises(ToolError, match=words):
        rewritten("café".encode(encoding), "cafés")


def test_a_progress_bar_does_not_crowd_out_the_rest():
    printed = b"a\r\n" + b"".join(b"\r%d%%" % number for number in range(101)) + b"\nb\rc"
    assert shown(Output(printed), Secrets(), 1000) == "a\n0%\n[... 99 redraws of this line left out ...]\n100%\nb\nc"


def test_a_long_file_is_read_in_parts():
    text = numbered(["some words"] * 10_000)
    assert len(text) < 40_100 and text.endswith("Read on with offset=2223.]")
    assert numbered(lines_of(b"\xef\xbb\xbfa\r\nb\r\n", Secrets())) == "     1\ta\n     2\tb"


def test_a_line_of_any_length_can_be_read_whole():
    lines = ["a" * 3500, ",".join(map(str, range(30_000))), "end"]
    first = numbered(lines)
    assert lines[0] in first and first.endswith("offset=2, column=2001.]\n     3\tend")

    read, column = "", 1
    while column:
        part = numbered(lines, 2, 1, column)
        read += re.match(r"\s+2\t([\d,]+)", part)[1]
        column = (more := re.search(r"column=(\d+)", part)) and int(more[1])
        assert len(part) < 40_100
    assert read == lines[1]


def test_a_part_that_was_read_is_not_taken_for_the_whole_file():
    many, wide = [f"line {number}" for number in range(10_000)], ["a", "x" * 50_000, "b"]
    page = re.sub(r"(?m)^ *\d+\t|^\[The file.*", "", numbered(many))
    for lines, content, words in (
        (many, page.replace("line 0", "changed"), "where Read stopped"),
        (wide, f"changed\n{'x' * 2000}\nb\n", "where Read cut it"),
        (["a", "b", "c"], numbered(["a", "b", "changed"]), "line numbers"),
    ):
        with pytest.raises(ToolError, match=words):
            refuse_partial_content(lines, content)
        refuse_partial_content(lines, "\n".join(["changed", *lines[1:]]))
        refuse_partial_content(lines, "All new.\n")


def test_no_part_of_a_secret_survives_a_cut_or_line_numbers():
    secrets = Secrets(["ZZZZ-QQQQ", "first-line-of-a-key\nsecond-line-of-a-key"])
    cut = Output(b"a ZZZZ-Q", 100, b"Z-QQQQ b")
    texts = [shown(cut, secrets, 1000), text_of(cut, secrets), last_bytes(text_of(Output(b"ZZZZ-QQQQ"), secrets), 3)]
    texts += [shown(Output(b"ZZZZ-\x1b[0mQQQQ" * 100), secrets, limit) for limit in range(100, 120)]
    assert not {"Z", "Q"} & set("".join(texts))
    assert "key" not in numbered(lines_of(b"first-line-of-a-key\nsecond-line-of-a-key", secrets))


async def test_file_tools_work_from_a_subfolder_with_any_names(bench):
    await bench.start({"top.py": "x\n", "pkg/ü b.py": "one\ntwo\n", ".gitignore": "*.log\n"}, folder="pkg")
    await bench.call("Write", file_path="deep/new.txt", content="two\n")
    await bench.call("Write", file_path="out.log", content="two\n")
    result = await bench.call("Edit", file_path=f"{bench.repo}/pkg/ü b.py", old_string="one", new_string="1")

    assert await bench.texts(result.tree, "pkg/ü b.py", "pkg/out.log") == {"pkg/ü b.py": "1\ntwo\n"}
    assert [(each.path, each.status) for each in await bench.events(FileEdited)] == [
        ("pkg/deep/new.txt", "added"),
        ("pkg/ü b.py", "modified"),
    ]
    assert (await bench.call("Glob", pattern="**/*.{py,txt}")).output == "deep/new.txt\nü b.py"
    assert (await bench.call("Glob", pattern="*.py", path="..")).output == "ü b.py\n../top.py"
    assert (await bench.call("Grep", pattern="TWO", ignore_case=True)).output == "deep/new.txt:1:two\nü b.py:2:two"
    assert (await bench.call("Grep", pattern="two", glob="*.py", context=1)).output == "ü b.py-1-1\nü b.py:2:two"
    assert (await bench.call("Read", file_path="../top.py")).output == "     1\tx"
    assert (await bench.call("Read", file_path="no")).output == "no: No such file or directory"
    assert (await bench.bash("git status --short")).output.startswith(' M "\\303\\274 b.py"\n?? deep/')


async def test_a_workspace_with_no_task_is_read_only(bench):
    await bench.start({"a": "a"})
    await bench.workspace("..", bench.base, task_id=None)
    assert (await bench.bash("touch b", "..")).is_error
    assert (await bench.call("Glob", "..", pattern="*")).output == "a"


async def test_brackets_in_a_name_are_no_pattern(bench):
    page, slug, optional = "app/[locale]/(shop)/page.tsx", "app/[...slug]/a.ts", "app/[[...slug]]/a.ts"
    names = [page, slug, optional, "app/l/(shop)/page.tsx", "{a,b}.md", "a.md", "e.js"]
    await bench.start(dict.fromkeys(names, "x\n") | {"a.md": page})

    for pattern, found in {
        page: [page],
        f"{bench.repo}/{page}": [page],
        "app/[locale]/**/*.{ts,tsx}": [page],
        "**/[locale]/*/*.[jt]sx": [page],
        r"app/\[locale\]/\(shop\)/*": [page],
        "app/[[]locale[]]/**": [page],
        slug: [slug],
        optional: [optional],
        "app/{[locale],[...slug]}/**": [slug, page],
        "{a,b}.md": ["{a,b}.md"],
        "{a,c}.md": ["a.md"],
        "[a-e].*s": [slug, optional, "e.js"],
        "[locale].js": ["e.js"],
    }.items():
        assert (await bench.call("Glob", pattern=pattern)).output.split("\n") == found, pattern
    for where in ({"path": page}, {"glob": page}, {"path": "app/[locale]", "glob": "(shop)/*"}):
        assert (await bench.call("Grep", pattern="x", **where)).output == f"{page}:1:x"
    assert (await bench.call("Grep", pattern=page)).output == f"a.md:1:{page}"
    assert (await bench.call("Grep", pattern="app/[gone]")).output == "No matches."
    assert f"of that name: {page}" in (await bench.call("Read", file_path="app/[locale]/page.tsx")).output


def test_a_path_with_brackets_is_known_in_a_text_and_in_a_setting():
    text = "See app/[locale]/(shop)/[id].tsx, [b.py] and (c/d.py)."

    assert PATH_IN_TEXT.findall(text) == ["app/[locale]/(shop)/[id].tsx", "b.py", "c/d.py"]
    assert covers("app/[locale]/**/*.tsx", "app/[locale]/a/b.tsx") and covers("[ab].py", "a.py")
