import pytest

from tests.services.kit.guidance.reading import reader
from wakeline.contracts.project_commands import Commands
from wakeline.contracts.trees import FileTexts
from wakeline.services.planner import skills
from wakeline.services.planner.brief import documents, prepare, with_guidance
from wakeline.services.planner.layout import MAX_LINES, layout

TEXTS = {"AGENT.md": "Use tabs.\r\n", "Makefile": "test:\n\ttrue\n"}
PATHS = [*TEXTS, "lib/a.c"]


async def brief_of(texts, folder=""):
    return await with_guidance(prepare(Commands(), folder, list(texts), texts), folder, list(texts), reader(texts))


def test_the_users_commands_win_and_an_empty_one_means_none():
    assert prepare(Commands(), "", PATHS, TEXTS).commands.test == "make test"
    assert prepare(Commands(test="./check"), "", PATHS, TEXTS).commands.test == "./check"
    assert prepare(Commands(test=""), "", PATHS, TEXTS).commands.test is None


async def test_a_subfolder_takes_from_the_root_what_it_lacks():
    brief = await brief_of({**TEXTS, "lib/a.c": ""}, "lib")

    assert (brief.commands.test, brief.layout) == ("(cd .. && make test)", "a.c")
    assert brief.guidance == "[From ../AGENT.md]\nUse tabs."


async def test_the_folders_down_to_the_working_one_are_in_the_brief_and_the_others_wait():
    names = ["agents.md", "a/.claude/CLAUDE.md", "a/b/CLAUDE.md", "a/b/c/AGENTS.md", "z/AGENTS.md"]
    not_guidance = ["a/b/docs/agent.md", "a/b/node_modules/x/AGENTS.md"]

    brief = await brief_of({name: name for name in names + not_guidance}, "a/b")

    assert brief.guidance_files == tuple(names[:3])
    assert brief.folder_guidance == {"a/b/c": ("a/b/c/AGENTS.md",), "z": ("z/AGENTS.md",)}


@pytest.mark.parametrize(
    ("text", "listed"),
    [
        ("---\nname: ship\ndescription: Cut a release.\n---\nBODY", "ship: Cut a release."),
        ("---\r\ndescription: >\r\n  Cut a\r\n  release.\r\n---\r\nBODY", "x: Cut a release."),
        ("---\nname: ship\ndescription: Use when: it is\n  time\n---\nBODY", "ship: Use when: it is time"),
        ("---\nname: 1\ndescription: {a: b}\n---\nBODY", "1: (no description)"),
        ("---\ndescription: Never closed\nBODY", "x: (no description)"),
        ("---\n- a list\n---\nBODY", "x: (no description)"),
        ("---\ndescription: For people.\ndisable-model-invocation: true\n---\nBODY", ""),
    ],
)
async def test_a_skill_is_listed_by_its_front_matter_alone(text, listed):
    brief = await brief_of({".claude/skills/x/SKILL.md": text})

    assert brief.skills == (listed and "- " + listed.replace(":", " (.claude/skills/x/SKILL.md):", 1))


def test_skills_are_found_in_the_working_folder_and_in_tools_folders_above_it():
    found = [".agents/skills/tests/SKILL.md", "app/skills/tests/SKILL.md"]
    others = ["lib/.claude/skills/a/SKILL.md", "app/tests/fixtures/a/SKILL.md", "app/docs/skill.md"]

    assert skills.find([*others, *reversed(found)], "app") == found


async def test_hundreds_of_skills_are_listed_within_a_limit_and_the_rest_are_counted():
    texts = {f".agents/skills/s{n}/SKILL.md": f"---\ndescription: {'word ' * 200}\n---\n" for n in range(300)}

    *lines, note = (await brief_of(texts)).skills.splitlines()

    assert len("\n".join(lines)) <= skills.MAX_LIST_CHARS
    assert note.startswith(f"[{300 - len(lines)} more")


async def test_what_one_read_cuts_short_is_read_again():
    texts = {"README.md": "r" * 150, **{f"p{n}/package.json": f"{n:40}" for n in range(600)}}

    async def read(paths):
        found, room = {}, 100
        for path in paths:
            found[path] = texts[path][:room]
            room -= len(found[path])
        return FileTexts(texts=found, clipped=tuple(path for path in paths if found[path] != texts[path]))

    assert await documents([*texts, "a.py"], "", read) == texts | {"README.md": "r" * 100}


def test_a_large_repository_is_shown_by_its_folders():
    paths = ["README.md", *(f"src/part{n % 3}/file{n}.py" for n in range(3000))]

    assert layout(paths).splitlines() == [*(f"src/part{n}/ (1000 files)" for n in range(3)), "README.md"]


def test_source_comes_before_tests_and_docs_and_gets_the_lines():
    source = ["src/main/java/com/example/A.java", "zoo/core/b.py"]
    aside = [f"{folder}/n{n}/conf.py" for folder in ("docs", "examples") for n in range(200)]

    lines = layout([*aside, "tests/test_b.py", *source]).splitlines()

    assert lines == [*source, "tests/test_b.py", "docs/ (200 files)", "examples/ (200 files)"]
    assert layout(["docs/a.md", "src/a.py"]) == "src/a.py\ndocs/a.md"


def test_a_monorepo_with_too_many_packages_names_some_and_counts_the_rest():
    lines = layout([f"packages/p{n:03}/src/{name}.ts" for n in range(400) for name in "abc"]).splitlines()

    assert len(lines) <= MAX_LINES
    assert (lines[0], lines[-1]) == ("packages/p000/src/a.ts", "(and 340 more folders in packages/)")


def test_translations_take_one_line_and_a_few_tests_are_named():
    translations = [f"shop/locale/l{n}/shop.po" for n in range(30)]
    docs = [f"docs/{n}.md" for n in range(200)]

    assert layout(["shop/cart.py", *translations]) == "shop/cart.py\nshop/locale/ (30 files)"
    assert "test/unit/cart.test.js" in layout(["src/cart.js", "test/setup.js", "test/unit/cart.test.js", *docs])


def test_the_readme_comes_without_its_badges():
    readme = "# Shop\r\n[![CI](ci.svg)](ci) [![Docs](docs.svg)](docs)\r\nSee [![this](a.png)](a).\r\n"

    brief = prepare(Commands(), "", ["README.md"], {"README.md": readme})

    assert brief.readme == "# Shop\r\nSee [![this](a.png)](a)."
