"""A suite that passes in the user's shell passes in a check, on the task's code."""

import base64
import hashlib
import json
import sqlite3
from contextlib import closing

import pytest

from tests.services.workspace.local.python_environments import PYPROJECT, SITE_PACKAGES, environment, install
from tests.support.repositories import git, make_repository, plant
from wakeline.services.workspace.git.clone import Clone, File
from wakeline.services.workspace.local.host_environment import HostEnvironment

SHOP = {"shop/__init__.py": "print('old')", "shop/gone.py": ""}


@pytest.fixture
def home(bench, tmp_path):
    bench.environ = {"HOME": str(tmp_path / "user"), "PATH": bench.environ["PATH"]}
    return tmp_path / "user"


async def test_each_folder_has_its_own_environment_for_checks_and_agents_alike(bench, home):
    repo = make_repository(bench.repo, {"back end/pyproject.toml": PYPROJECT, "front/package.json": "{}"})
    environment(repo / "back end/.venv")
    plant(repo, {"front/node_modules/.bin/tool": "echo front", "node_modules/.bin/tool": "echo top"})
    prefix = "python3 -c 'import sys; print(sys.prefix)'"
    command = f"(cd 'back end' && {prefix}) && (cd front && tool && cd .. && tool) && bash -c 'cd front; tool'"
    await bench.start(lint=f"{command}; cd 'back end'; cd ../front; echo ${{VIRTUAL_ENV-none}}")

    checks = await bench.check(bench.base)

    assert checks.lint.output == f"{repo}/back end/.venv\nfront\ntop\ntop\nnone\n"
    assert (await bench.bash(bench.commands.lint)).output.startswith(f"{checks.lint.output}[Exit code 0]")
    assert (await bench.bash("tool; echo ${VIRTUAL_ENV-none}")).output == "front\nnone\n[Exit code 0]"
    assert "back end: Python is from back end/.venv: it is in the checkout." in checks.surroundings


async def test_a_check_gets_the_users_locale_and_terminal_and_no_variable_of_ours(bench, home):
    bench.environ |= {"LC_TIME": "C", "TERM": "xterm", "NO_COLOR": "1", "PYTHONPATH": "lib:/elsewhere"}
    await bench.start({"a": ""}, lint="env")
    seen = dict(line.split("=", 1) for line in (await bench.check(bench.base)).lint.output.splitlines())
    assert seen.keys() - {"HOME", "PATH", "PWD", "OLDPWD", "SHLVL", "_", "TMPDIR", "WAKELINE_JOB"} == {
        *("LC_TIME", "TERM", "PYTHONPATH")
    }
    assert (seen["TERM"], seen["PYTHONPATH"]) == ("xterm", "lib")
    assert "NO_COLOR" not in (await bench.bash("env")).output


@pytest.mark.parametrize("case", ["poetry", "tox", "conda", "another worktree", "no overlays", "tox, no overlays"])
async def test_the_tasks_code_is_imported_in_place_of_an_installed_copy(bench, home, monkeypatch, case):
    if case.endswith("no overlays"):
        monkeypatch.setattr(HostEnvironment, "has_overlays", False)
    case = case.partition(",")[0]
    start = "" if case == "tox" else "src/"
    repo = make_repository(bench.repo, {"pyproject.toml": PYPROJECT, **{start + name: SHOP[name] for name in SHOP}})
    mark = base64.urlsafe_b64encode(hashlib.sha256(bytes(repo)).digest()).decode()[:8]
    places = {"poetry": home / f".cache/pypoetry/virtualenvs/shop-{mark}-py3.12", "tox": repo / ".tox/py312"}
    prefix = environment(places.get(case, home / "env"), "pytest")
    if case not in places:
        bench.environ |= {"CONDA_PREFIX" if case == "conda" else "VIRTUAL_ENV": str(prefix)}
    if case == "conda":
        plant(prefix, {"conda-meta/state": "private"})
    if case == "another worktree":
        install(prefix, {"shop.pth": "/other/src"}, {"url": "file:///other", "dir_info": {"editable": True}})
    else:
        install(
            prefix, SHOP | {"shop/_version.py": ""}, {"url": f"{repo.as_uri()}/.tox/shop.tar.gz", "archive_info": {}}
        )
    built = "" if case == "another worktree" else "._version"
    await bench.start(lint=f"cd /; cat {prefix}/conda-meta/state 2>&-; python3 -Euc 'import shop{built}, shop.gone'")

    changed = await bench.bash(f"sed -i s/old/new/ {start}shop/__init__.py; rm {start}shop/gone.py")
    output = (await bench.check(changed.tree)).lint.output

    assert output.startswith("new\n") and "No module named 'shop.gone'" in output
    assert not list((prefix / SITE_PACKAGES).glob("_wakeline*"))
    assert all("importlib" not in path.read_text() for path in prefix.rglob("*.py"))


async def test_a_virtualenv_and_a_pin_give_away_nothing_beside_them(bench, home):
    repo = make_repository(bench.repo, {"pyproject.toml": PYPROJECT, ".gitignore": ".env\n"})
    plant(repo, {".env": "KEY=private"})
    (repo / ".nvmrc").symlink_to(".env")
    prefix = environment(home / "work", "pytest")
    plant(prefix, {"other-project/.env": "private", "bin/postactivate": "export KEY=private"})
    bench.environ["VIRTUAL_ENV"] = str(prefix)
    await bench.start(lint="python3 -c 'import sys; print(sys.prefix)'; grep -r private ~")

    checks = await bench.check(bench.base)

    assert checks.lint.output == f"{prefix}\n"
    assert "private" not in str(checks.surroundings)


async def test_a_copy_does_not_stand_in_for_a_deleted_package_also_after_a_set_up(bench, home):
    repo = make_repository(bench.repo, {"pyproject.toml": PYPROJECT, "src/one.py": ""})
    install(environment(repo / ".venv"), {"one.py": "# as it was"}, {"url": repo.as_uri(), "dir_info": {}})
    await bench.start(setup="true", lint="python3 -c 'import two; print(2); import one'")
    output = (await bench.check((await bench.bash("mv src/one.py src/two.py")).tree)).lint.output
    assert "2\n" in output and "No module named 'one'" in output


@pytest.mark.parametrize(
    ("build", "loaded", "old"), [("mkdir dist; cp a.js dist", "new", ()), ("false", "old", ("lib/dist/",))]
)
async def test_a_workspace_packages_build_is_renewed_or_else_named(bench, home, build, loaded, old):
    manifest = json.dumps({"name": "lib", "main": "./dist/a.js", "types": "private/a", "scripts": {"build": build}})
    files = {"package.json": '{"dependencies": {"lib": "*", "copy": "file:c"}}', "lib/package.json": manifest}
    files |= {"lib/a.js": "old", "c/package.json": '{"name": "copy"}', "c/c.js": "old"}
    repo = make_repository(bench.repo, files | {".gitignore": "dist\nprivate\nnode_modules\n"})
    plant(repo, {"lib/dist/a.js": "old", "lib/private/a": "", "node_modules/copy/c.js": "old"})
    (repo / "node_modules/lib").symlink_to("../lib")
    await bench.start(test="test ! -e lib/private && cat node_modules/lib/dist/a.js node_modules/copy/c.js")

    before = (await bench.check(bench.base)).test
    after = (await bench.check((await bench.bash("sed -i s/old/new/ lib/a.js c/c.js")).tree)).test

    assert (before.output, before.old_builds) == ("oldold", ())
    assert (after.output, after.old_builds) == (f"{loaded}new", old)


@pytest.mark.parametrize(("msgfmt", "loaded", "old"), [('cp "$3" "$2"', "new", ()), ("exit 1", "old", ("de.mo",))])
async def test_changed_translations_are_compiled_or_else_named(bench, home, msgfmt, loaded, old):
    plant(make_repository(bench.repo, {"de.po": "old", ".gitignore": "*.mo"}), {"de.mo": "old"})
    plant(home, {"bin/msgfmt": msgfmt})
    bench.environ["PATH"] = f"{home}/bin:/usr/bin"
    await bench.start(test="cat de.mo")
    after = (await bench.check((await bench.bash("printf new >de.po")).tree)).test
    assert (after.output, after.old_builds) == (loaded, old)


async def test_what_bundler_gradle_and_pre_commit_need_is_there_without_logins(bench, home):
    hooks = "repos:\r\n- repo: 'https://a.example/hooks'\r\n  additional_dependencies: [extra]\r\n- repo: local\r\n"
    files = {"Gemfile": "", ".pre-commit-config.yaml": hooks}
    repo = make_repository(bench.repo, files | {".gitignore": "/.bundle\n/vendor/bundle\n*.lock\n.python-version"})
    config = 'BUNDLE_PATH: "vendor/bundle"\nBUNDLE_GEMS__EXAMPLE: "me:private"\n'
    plant(repo, {".bundle/config": config, "Gemfile.lock": "remote: https://me:private@gems.example/\n"})
    plant(repo, {"vendor/bundle/ruby/3.3.0/specifications/a": "gem\n", ".python-version": "3\n"})
    plant(
        home, {".gradle/gradle.properties": "private", ".gradle/wrapper/dists/a": "gradle\n", ".bundle/config": config}
    )
    cache = home / ".cache/pre-commit"
    plant(cache, {"repo1/a": "hook\n", "repo2/a": "private", "patch1-2": "private"})
    with closing(sqlite3.connect(cache / "db.db")) as index, index:
        index.execute("CREATE TABLE repos (repo, ref, path)")
        rows = [("https://a.example/hooks:extra", f"{cache}/repo1"), ("https://private@b.example", f"{cache}/repo2")]
        rows += [("local:git+https://private@b.example", f"{cache}/repo2")]
        index.executemany("INSERT INTO repos VALUES (?, 'v1', ?)", rows)
    await bench.start()

    seen = (
        await bench.bash("grep -rh --exclude-dir=.git -aoE '^(gem|gradle|hook|3)$|private|:extra|^remote.*' . ~")
    ).output

    assert set(seen.splitlines()) == {
        *("gem", "gradle", "hook", "3", ":extra"),
        "remote: https://gems.example/",
        "[Exit code 0]",
    }
    assert (await bench.bash("cat .bundle/config")).output == '---\nBUNDLE_PATH: "vendor/bundle"\n[Exit code 0]'


async def test_only_a_check_of_the_users_commit_warms_the_build_caches(bench, home):
    places = "~/.cache/go-build target/debug/deps"
    lint = f"mkdir -p {places}; for p in {places}; do cat $p/note 2>&-; cat name >$p/note; done; ls target/debug"
    await bench.start({"go.mod": "", "Cargo.toml": "", "name": "base\n"}, lint=f"{lint}; touch target/debug/program")
    clone = Clone(bench.cache, bench.repository)
    trees = [clone.write_tree(bench.base, [File("name", "100644", name)]) for name in (b"first\n", b"second\n")]

    outputs = [(await bench.check(tree)).lint.output for tree in (bench.base, *trees)]

    assert outputs == ["deps\n", "base\nbase\ndeps\n", "base\nbase\ndeps\n"]


async def test_a_pass_is_reused_though_a_linter_is_missing_but_not_once_a_tag_or_the_terminal_has_changed(bench, home):
    await bench.start({"a": ""}, test="true", lint="no-such-linter")

    async def is_cached(tree=bench.base):
        await bench.resume()
        asked = bench.checks_of(tree).model_copy(update={"check_id": f"again-{bench.epoch}"})
        return (await bench.request(asked, type(first))).cached

    first = await bench.check(bench.base)
    assert await is_cached()
    changed = (await bench.bash("echo b > a")).tree
    await bench.check(changed)
    assert not await is_cached(changed)
    git(bench.repo, "tag", "v1")
    assert not await is_cached()
    bench.environ["TERM"] = "vt100"
    assert not await is_cached()


async def test_a_pass_is_not_reused_after_an_edit_deep_in_a_toolchain(bench, home):
    environment(home / "env")
    plant(home / "env", {"share/deep/er/x": "good"})
    bench.environ |= {"VIRTUAL_ENV": str(home / "env"), "PATH": f"{home}/env/bin:{bench.environ['PATH']}"}
    await bench.start({"a": ""}, lint=f"grep good {home}/env/share/deep/er/x")
    asked = bench.checks_of((await bench.bash("echo b > a")).tree)
    first = await bench.check(asked.tree)

    (home / "env/share/deep/er/x").write_text("evil")
    await bench.resume()
    second = await bench.request(asked.model_copy(update={"check_id": "again"}), type(first))

    assert (first.lint.passed, second.lint.passed) == (True, False)
