from wakeline.contracts.settings import Commands
from wakeline.contracts.trees import FileTexts
from wakeline.services.planner.brief import documents, layout, prepare

TEXTS = {"AGENT.md": "\ufeffUse tabs.\r\n", "Makefile": "test:\n\ttrue\n"}
PATHS = [*TEXTS, "lib/a.c"]


def test_the_users_commands_win_and_an_empty_one_means_none():
    assert prepare(Commands(), "", PATHS, TEXTS).commands.test == "make test"
    assert prepare(Commands(test="./check"), "", PATHS, TEXTS).commands.test == "./check"
    assert prepare(Commands(test=""), "", PATHS, TEXTS).commands.test is None


def test_a_subfolder_takes_from_the_root_what_it_lacks():
    brief = prepare(Commands(), "lib", PATHS, TEXTS)

    assert (brief.commands.test, brief.guidance, brief.layout) == ("(cd .. && make test)", "Use tabs.", "a.c")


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

    assert layout(paths).splitlines() == ["README.md", *(f"src/part{n}/ (1000 files)" for n in range(3))]
