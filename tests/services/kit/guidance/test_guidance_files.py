import pytest

from tests.services.kit.guidance.reading import reader
from wakeline.services.kit.guidance.files import by_folder, gather, wording
from wakeline.services.kit.guidance.markdown import imports


async def told(texts, links=None, limit=1000):
    files = [file for own in by_folder([*texts, *(links or {})], [""]).values() for file in own]
    return wording(await gather(files, reader(texts, links)), "", limit)


@pytest.mark.parametrize(
    ("text", "paths"),
    [
        ("See @a.md, (@./b.md) and **@../c.md#part**.", ["sub/a.md", "sub/b.md", "c.md"]),
        ("- @x/__init__.py\n\n> @my\\ notes.md @win\\a.md", ["sub/x/__init__.py", "sub/my notes.md", "sub/win/a.md"]),
        ("<important>\n@a.md `@b.md`\n</important>", ["sub/a.md"]),
        ("`@a.md` ``x `@b.md` ``\n\n```\n@c.md\n```\n\n~~~\n@d.md\n~~~\n\n    @e.md\n\n<!-- @f.md -->", []),
        ("ann@a.md https://example.com/@a.md \\@a.md", []),
        ("@../../a.md @/etc/passwd @x/../../../a.md", []),
    ],
)
def test_an_import_is_an_at_sign_in_prose_with_a_path_inside_the_repository(text, paths):
    assert imports("sub/CLAUDE.md", text) == paths


@pytest.mark.parametrize("claude", ["Rule.\r\n", "@AGENTS.md\n", "@./AGENTS.md", "", None])
async def test_a_copy_an_import_or_a_link_of_the_other_file_adds_nothing(claude):
    texts = {"AGENTS.md": "Rule.\n"} | ({} if claude is None else {"CLAUDE.md": claude})

    assert await told(texts, {"CLAUDE.md": "AGENTS.md"} if claude is None else None) == "[From AGENTS.md]\nRule."


async def test_imports_nest_from_the_importing_file_and_a_cycle_ends():
    texts = {"CLAUDE.md": "One @docs/a.md @types/node", "docs/a.md": "Two @b.md", "docs/b.md": "Three @../CLAUDE.md"}

    assert await told(texts | {"b.md": "WRONG"}) == "\n\n".join(f"[From {at}]\n{text}" for at, text in texts.items())


async def test_a_rule_for_some_paths_is_named_and_a_rule_for_all_is_given():
    texts = {".claude/rules/all.md": "Always.", ".claude/rules/web/ts.md": "---\npaths:\n- '*.ts'\n---\nBODY"}

    assert (await told(texts)).splitlines()[1::3] == ["Always.", "Read this file before you work on *.ts"]


async def test_two_rules_for_the_same_paths_are_both_named():
    text = await told({f".claude/rules/{name}.md": f"---\npaths: '*.ts'\n---\n{name}" for name in ("style", "tests")})

    assert text.splitlines()[::3] == ["[From .claude/rules/style.md]", "[From .claude/rules/tests.md]"]


async def test_the_same_rules_in_two_folders_are_given_once_and_hold_for_both():
    text = await told({"a/AGENTS.md": "Rule.", "b/AGENTS.md": "Rule."}, {"c/AGENTS.md": "a/AGENTS.md"})

    assert text.splitlines()[1::3] == ["Rule.", "The same as a/AGENTS.md.", "@../a/AGENTS.md"]


async def test_a_long_file_crowds_out_no_short_one_and_says_where_its_rest_is():
    text = await told({"AGENTS.md": "123456789\n" * 500, "CLAUDE.md": "Short. </guidance>"}, limit=100)

    assert text.count("123456789") == 8
    assert text.endswith("the rest in AGENTS.md, from line 9.]\n\n[From CLAUDE.md]\nShort. &lt;/guidance>")
