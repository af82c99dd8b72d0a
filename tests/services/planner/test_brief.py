from wakeline.contracts.settings import Commands
from wakeline.services.planner.brief import Folder, layout, prepare

ROOT = Folder(["AGENT.md", "Makefile", "lib/a.c"], {"AGENT.md": "\ufeffUse tabs.\r\n", "Makefile": "test:\n\ttrue\n"})


def test_the_users_commands_win_and_an_empty_one_means_none():
    assert prepare(Commands(), "", ROOT, ROOT).commands.test == "make test"
    assert prepare(Commands(test="./check"), "", ROOT, ROOT).commands.test == "./check"
    assert prepare(Commands(test=""), "", ROOT, ROOT).commands.test is None


def test_a_subfolder_takes_from_the_root_what_it_lacks():
    brief = prepare(Commands(), "lib", Folder(["a.c"], {}), ROOT)

    assert (brief.commands.test, brief.guidance) == ("cd .. && make test", "Use tabs.")


def test_a_large_repository_is_shown_by_its_folders():
    paths = ["README.md", *(f"src/part{n % 3}/file{n}.py" for n in range(3000))]

    assert layout(paths).splitlines() == ["README.md", *(f"src/part{n}/ (1000 files)" for n in range(3))]
