import pytest

from tests.support.repositories import git, make_repository
from wakeline.services.workspace.git.clone import Clone

ATTRIBUTES = "* text=auto\n*.csv text eol=crlf\n*.bat eol=crlf\n*.raw -text\n"


async def test_an_agent_is_told_that_a_file_is_ignored_and_how_to_keep_it(bench):
    await bench.start({".gitignore": ".env*\n"})
    written = await bench.call("Write", file_path=".env.example", content="A=\n")
    await bench.call("Edit", file_path=".env.example", old_string="A", new_string="B")
    forced = await bench.bash("seq 3 > .env.made; git add -f .env.made")
    assert all("`!PATH`" in result.output and not result.snapshot for result in (written, forced))

    kept = await bench.call("Write", file_path=".gitignore", content=".env*\n!.env.example\n")
    assert "ignores" not in kept.output
    assert await bench.texts(kept.tree, ".env.example") == {".env.example": "B=\n"}


async def test_the_users_own_ignore_files_count_but_not_for_a_tracked_file(bench, tmp_path):
    repo = make_repository(bench.repo, {"tracked.log": ""})
    (repo / ".git/info").mkdir(exist_ok=True)
    (repo / ".git/info/exclude").write_bytes(b"\xef\xbb\xbf*.log\r\n")
    (tmp_path / "ignore").write_text("out/")
    git(repo, "config", "core.excludesFile", tmp_path / "ignore")
    await bench.start()
    result = await bench.bash("mkdir out; echo a | tee out/a new.log tracked.log")
    assert list(Clone(bench.cache, bench.repository).changes(bench.base, result.tree)) == ["tracked.log"]


async def test_line_endings_are_converted_as_git_would(bench):
    repo = make_repository(bench.repo, {"old.txt": "a\r\n", "mixed.csv": "a\r\nb\n"})
    (repo / ".gitattributes").write_text(ATTRIBUTES)
    (repo / "a.csv").write_bytes(b"a\r\n")
    git(repo, "add", ".gitattributes", "a.csv")
    git(repo, "commit", "-m", "Attributes")
    await bench.start(test=r"printf 'a\r\n' | cmp - a.csv")
    assert (await bench.check(bench.base)).test.passed
    looked = await bench.bash("git status --short a.csv")
    assert (looked.output, looked.snapshot) == ("(no output)\n[Exit code 0]", None)

    names = "n.csv n.txt n.bat n.raw old.txt"
    tree = (await bench.bash(rf"printf 'b\r\n' | tee -a {names}; printf '\0\r\n' > n.bin")).tree
    clone = Clone(bench.cache, bench.repository)
    assert {path: clone.read(entry.id) for path, entry in clone.changes(bench.base, tree).items()} == {
        **dict.fromkeys(("n.csv", "n.txt", "n.bat"), b"b\n"),
        "n.raw": b"b\r\n",
        "old.txt": b"a\r\nb\r\n",
        "n.bin": b"\0\r\n",
    }
    await bench.resume()
    resumed = await bench.bash(r"printf 'a\r\nb\r\n' | cmp - <(cat a.csv n.csv)")
    assert (resumed.exit_code, resumed.tree) == (0, tree)


@pytest.mark.parametrize("sandbox", ["local", "none"])
async def test_generated_sources_and_chosen_files_are_seen_but_never_changed_or_delivered(bench, sandbox):
    repo = make_repository(bench.repo, {".gitignore": "_version.py\n*.so\n*.egg-info\n.env*\nlocal*\n", "p/a.py": ""})
    (repo / "p.egg-info").mkdir()
    seen = (".env.test", "p.egg-info/PKG-INFO", "p/_version.py", "p/fast.abi3.so")
    for name in (*seen, ".env", "p/local_settings.py"):
        (repo / name).write_text("original")
    (repo / "p/link.so").symlink_to(repo / ".env")
    bench.visible_files = (".env.t*",)
    await bench.start(sandbox=sandbox, test="grep -Rl original . | LC_ALL=C sort")
    assert (await bench.check(bench.base)).test.output == "".join(f"./{name}\n" for name in seen)

    result = await bench.bash("echo changed > p/fast.abi3.so; printf '!_version.py\\n!.env*' > .gitignore")
    assert (repo / "p/fast.abi3.so").read_text() == "original"
    assert list(Clone(bench.cache, bench.repository).changes(bench.base, result.tree)) == [".gitignore"]


async def test_a_check_names_the_copied_modules_of_each_kind_that_it_did_not_build_again(bench):
    repo = make_repository(bench.repo, {".gitignore": "*.so\n*_pb2.py\n*.mo\n"})
    for name in ("a.cpython-310.so", "a.cpython-311.so", "a_pb2.py", "de.mo"):
        (repo / name).touch()
    await bench.start(test="cat de.mo && touch a.cpython-311.so")
    test = (await bench.check(bench.base)).test
    assert (test.passed, test.old_builds) == (True, ("a_pb2.py",))


async def test_what_a_build_leaves_is_not_delivered_unless_it_is_asked_for(bench):
    await bench.start({"a.c": "", "old/pyvenv.cfg": "", "tool.o": "\x7fELF tracked"})
    made = "build/CMakeCache.txt build/Makefile coverage/lcov.info coverage/a.html CMakeCache.txt run.sh"
    built = await bench.bash(
        f"mkdir build coverage; touch {made}; chmod +x run.sh; cp /bin/true test; printf '\\177ELF' > a.o;"
        "mv old new; mv tool.o moved.o"
    )
    clone = Clone(bench.cache, bench.repository)
    assert set(clone.entries(built.tree)) == {"a.c", "new/pyvenv.cfg", "moved.o", "CMakeCache.txt", "run.sh"}
    assert "`!PATH`" in built.output and "a.o, build/CMakeCache.txt" in built.output

    asked = await bench.bash("printf '!/test\\r\\n!coverage/\\n' > .gitignore")
    assert set(clone.changes(built.tree, asked.tree)) == {
        ".gitignore",
        "test",
        "coverage/lcov.info",
        "coverage/a.html",
    }


async def test_a_compiled_fixture_and_a_project_that_was_configured_in_place_are_work(bench):
    await bench.start({"a.c": ""})
    made = ["lib/CMakeCache.txt", "lib/CMakeLists.txt", "src/coverage/status.json", "tests/fixtures/a.o"]
    result = await bench.bash(f"mkdir -p lib src/coverage tests/fixtures; printf '\\177ELF' | tee {' '.join(made)}")
    assert sorted(Clone(bench.cache, bench.repository).changes(bench.base, result.tree)) == made
    assert "with Write" in (await bench.bash("#" * 131_072)).output
