"""Which changes install something, where, and with which tool."""

import json

import pytest

from tests.services.workspace.test_split import Files
from wakeline.contracts.project_commands import Commands
from wakeline.services.workspace.environments.manifests.inference import infer


def installs(old, changes, test="check"):
    new = {path: text for path, text in (old | changes).items() if text is not None}
    return infer(list(changes), Files(old), Files(new), Commands(test=test), "")


def node(*names, **more):
    return json.dumps({"dependencies": dict.fromkeys(names, "1"), **more})


def project(*names, more=""):
    return f'[project]\nname = "app"\ndependencies = {json.dumps(names)}\n{more}\n'


def locked(own="1", source='{ editable = "." }', **versions):
    entries = [f'name = "{name}"\nversion = "{version}"\nsource = {{ x = "" }}' for name, version in versions.items()]
    return "".join(
        f"[[package]]\n{each}\n" for each in (*entries, f'name = "app"\nversion = "{own}"\nsource = {source}')
    )


def pom(inside):
    return f'<project xmlns="http://maven.apache.org/POM/4.0.0">{inside}</project>'


JUNIT = "<dependencies><dependency><artifactId>junit</artifactId><version>${unit}</version></dependency></dependencies>"


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("package.json", node("a", version="1"), node("a", version="2", scripts={"test": "x"})),
        ("package.json", node("a", "b"), "\ufeff" + node("b", "a") + "\r\n"),
        ("package.json", None, '{"type": "module"}'),
        ("package-lock.json", '{"packages": {"": {"version": "1"}}}', '{"packages": {"": {"version": "2"}}}'),
        ("pyproject.toml", project("a", "b"), project("b", "a", more='version = "2"\n[tool.ruff]\nfix = true')),
        ("pyproject.toml", project(), project(more='[dependency-groups]\ndocs = ["sphinx"]')),
        ("uv.lock", locked("1", a=1), locked("2", a=1)),
        ("requirements.txt", "a\nb\n", "# why\r\nb  # why\r\na\r\n"),
        ("setup.py", "setup(version='1', install_requires=['a'])", "setup(version='2', install_requires=['a'])"),
        ("setup.cfg", "[flake8]\na = 1", "[flake8]\na = 2"),
        ("Cargo.toml", '[package]\nversion = "1"', '[package]\nversion = "2"'),
        ("go.mod", "module a\ngo 1.20", "module a\ngo 1.21 // why"),
        ("Gemfile.lock", "PATH\n  specs:\n    app (1)\n\nGEM\n", "PATH\n  specs:\n    app (2)\n\nGEM\n"),
        ("pom.xml", pom(f"<version>1</version>{JUNIT}"), pom(f"<version>2</version>{JUNIT}")),
        ("build.gradle", "version = '1'\ntest { a = 1 }", "version = '2'\ntest { a = 2 }"),
        ("docs/requirements.txt", "a", "b"),
        ("requirements-docs.txt", None, "sphinx"),
        ("tests/fixtures/broken/package.json", None, "{"),
        ("examples/shop/Cargo.toml", None, '[dependencies]\na = "1"'),
    ],
)
def test_a_change_that_leaves_the_checks_dependencies_alone_installs_nothing(path, old, new):
    beside = {"package.json": "{}", "pyproject.toml": "", "Gemfile": ""}
    assert installs(beside | ({path: old} if old else {}), {path: new}) == []


@pytest.mark.parametrize(
    ("old", "changes", "folder", "command"),
    [
        ({}, {"package.json": node("a")}, "", "npm install --no-save"),
        ({"package.json": node()}, {"package.json": node(scripts={"postinstall": "x"})}, "", "npm install"),
        ({"package-lock.json": "{}"}, {"package.json": "{"}, "", "npm ci --dry-run"),
        ({"yarn.lock": "a"}, {"package.json": node("a")}, "", "yarn install --non-interactive --frozen-lockfile"),
        ({"yarn.lock": "__metadata:", "package.json": "{}"}, {"yarn.lock": "__metadata:\na"}, "", "--immutable"),
        ({"bun.lock": "a"}, {"package.json": node("a")}, "", "bun install --frozen-lockfile"),
        ({"yarn.lock": "a"}, {"package.json": node("a", packageManager="pnpm@9.0.0")}, "", "pnpm install"),
        ({"pnpm-workspace.yaml": "packages: [apps/*]"}, {"apps/docs/package.json": node("a")}, "", "pnpm install"),
        ({"package.json": node(workspaces=["p/*", "!p/b"])}, {"p/b/package.json": node("a")}, "p/b", "npm install"),
        ({"package.json": node()}, {"examples/checked/package.json": node("a")}, "examples/checked", "npm install"),
        ({"package.json": node(workspaces=["p/*"])}, {"p/b/package.json": node(name="b")}, "", "npm install"),
        ({"package.json": node(workspaces=["p/**/*"])}, {"p/b/package.json": node("a")}, "", "npm install"),
        ({"yarn.lock": "a"}, {"yarn.lock": None, "package.json": node("a")}, "", "yarn.lock was deleted"),
        ({"yarn.lock": "a", "package.json": node("a")}, {"yarn.lock": None}, "", "npm install"),
        ({"a/requirements.txt": "x\ny", "b/requirements.txt": "x"}, {"a/requirements.txt": ""}, "a", "drop y; fi"),
        ({"uv.lock": locked(a=1, b=1)}, {"uv.lock": locked(a=1, b=2)}, "", "else wakeline_pip move b==2; fi"),
        ({"uv.lock": locked(a=1)}, {"uv.lock": locked()}, "", "else wakeline_pip move; fi && wakeline_pip drop a"),
        ({}, {"requirements.txt": "pytest==999.0"}, "", "install -r requirements.txt"),
        ({}, {"api/tests/requirements.txt": "a"}, "api", "install -r tests/requirements.txt"),
        ({"requirements.txt": "-c constraints.txt"}, {"constraints.txt": "a<2"}, "", "install -r requirements.txt"),
        ({"requirements.txt": "a==1"}, {"requirements.in": "a>1"}, "", "--no-build-isolation -r requirements.in"),
        ({}, {"requirements.txt": ".[test]"}, "", "install --no-deps -e ."),
        ({"requirements.txt": "A_b==1\nc"}, {"requirements.txt": "c"}, "", "drop a-b"),
        ({"pyproject.toml": project("a")}, {"pyproject.toml": project("a", "b>1")}, "", "install a 'b>1'"),
        ({}, {"pyproject.toml": project(more='optional-dependencies = {x = ["b"], y = ["app[x]"]}')}, "", "install b"),
        ({}, {"pyproject.toml": "[project"}, "", "pyproject.toml cannot be read"),
        ({}, {"setup.cfg": "[options]\ninstall_requires =\n  a\n  b"}, "", "install a b"),
        ({}, {"setup.py": "needs = ['a']\nsetup(install_requires=needs)"}, "", "install a"),
        ({"uv.lock": locked(a=1)}, {"pyproject.toml": project("a")}, "", "--all-packages --locked"),
        ({"uv.lock": locked(a=1)}, {"pyproject.toml": project("a")}, "", "else wakeline_pip install a a==1"),
        ({"uv.lock": locked(a=1)}, {"pyproject.toml": project("b")}, "", "uv.lock has no entry for b"),
        ({"pyproject.toml": '[tool.uv.workspace]\nmembers = ["p/*"]'}, {"p/a/pyproject.toml": project("a")}, "", "uv"),
        ({"poetry.lock": ""}, {"pyproject.toml": '[tool.poetry.group.x.dependencies]\na = "^1"'}, "", "--with x"),
        ({"pdm.lock": ""}, {"pyproject.toml": project("a")}, "", "pdm lock --check && pdm sync"),
        ({"Pipfile.lock": "{}"}, {"Pipfile": '[packages]\na = "*"'}, "", "pipenv verify"),
        ({"Cargo.toml": "[workspace]", "Cargo.lock": ""}, {"a/Cargo.toml": '[dependencies]\na = "1"'}, "", "--locked"),
        ({}, {"api/go.mod": "require a.example/b v1.0.0"}, "api", "go mod download"),
        ({"Gemfile": "gemspec", "Gemfile.lock": ""}, {"a.gemspec": "s.add_dependency 'b'"}, "", "BUNDLE_FROZEN"),
        ({"pom.xml": pom("<modules><module>a</module></modules>")}, {"a/pom.xml": pom(JUNIT)}, "", "mvn -B"),
        ({"pom.xml": pom(JUNIT)}, {"pom.xml": pom(f"<properties><unit>5</unit></properties>{JUNIT}")}, "", "mvn -B"),
        ({"settings.gradle": "", "gradlew": ""}, {"a/build.gradle": "api 'b:c:1'"}, "", "./gradlew"),
    ],
)
def test_what_differs_is_installed_from_its_own_folder_by_its_own_tool(old, changes, folder, command):
    (install,) = installs(old, changes, "(check) && (cd examples/checked && check)")

    assert (install.folder, command in install.installer.strict) == (folder, True)


@pytest.mark.parametrize(
    ("root", "test", "count"),
    [
        ("", "cargo test", 0),
        ('[dependencies]\napp = { path = "trial/app" }', "cargo test", 1),
        ("", "cargo test --manifest-path trial/app/Cargo.toml", 1),
        ("", "make test", 1),
        ("", "(cd web && make test)", 0),
        ("", "(cargo test) && (make && cd trial && cd app && cargo test)", 1),
    ],
)
def test_a_crate_that_no_check_builds_is_not_installed(root, test, count):
    assert len(installs({"Cargo.toml": root}, {"trial/app/Cargo.toml": '[dependencies]\na = "1"'}, test)) == count


@pytest.mark.parametrize(
    ("folder", "test", "count"),
    [
        ("shared", "cd web && t", 1),
        ("shared", "cd bare && t", 1),
        ("shared", "cd api && t", 0),
        ("docs", "cd docs; t", 1),
    ],
)
def test_another_package_that_a_check_could_import_is_installed(folder, test, count):
    old = {"web/package.json": node(), "api/requirements.txt": "", f"{folder}/package.json": node()}

    assert len(installs(old, {f"{folder}/package.json": node("a")}, test)) == count


@pytest.mark.parametrize(
    ("manifest", "table", "lock", "entry"),
    [
        ("pyproject.toml", '[project]\nname = "My_App"', "uv.lock", 'name = "my-app"\nsource = { editable = "." }'),
        ("crates/a/Cargo.toml", '[package]\nname = "a"', "Cargo.lock", 'name = "a"'),
        ("Cargo.toml", "[workspace.package]", "Cargo.lock", 'name = "a"'),
    ],
)
def test_a_new_version_of_the_project_must_be_in_its_lock_file_too(manifest, table, lock, entry):
    old, new = ({manifest: f'{table}\nversion = "{n}"', lock: f'[[package]]\n{entry}\nversion = "{n}"'} for n in "12")

    (refused,) = installs(old, {manifest: new[manifest]})

    assert f"{lock} still has the old one" in refused.installer.strict and installs(old, new) == []


def test_trees_that_declare_the_same_share_an_install():
    def digest(manifest):
        return installs({"package.json": node()}, {"package.json": manifest})[0].digest

    assert digest(node("a")) == digest(node("a", version="2")) != digest(node("a", "b"))


@pytest.mark.parametrize(
    ("changes", "copies"),
    [
        ({"package.json": '{"dependencies": {"a": "file:./a"}}', "yarn.lock": ""}, True),
        ({"package.json": '{"dependencies": {"a": "file:./a"}}'}, False),
        ({"pyproject.toml": project("a", more='[tool.uv.sources]\na = { path = "a" }')}, True),
        ({"pyproject.toml": project("a", more='[tool.uv.sources]\na = { path = "a", editable = true }')}, False),
        ({"pyproject.toml": '[tool.poetry.dependencies]\na = { path = "a" }'}, True),
        ({"requirements.txt": "a @ file:./a"}, True),
        ({"requirements.txt": "a @ file:./a-1-py3-none-any.whl\npath\n./b"}, False),
    ],
)
def test_a_folder_that_the_tool_would_copy_is_not_shared_between_trees(changes, copies):
    assert installs({}, changes)[0].installer.copies_sources == copies


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("pyproject.toml", '[project]\nname = "App"\n[project.entry-points."a.b"]\nNAME = "m:f"'),
        ("pyproject.toml", '[tool.poetry]\nname = "app"\n[tool.poetry.plugins."a.b"]\nNAME = "m:f"'),
        ("setup.cfg", "[metadata]\nname = app\n[options.entry_points]\na.b =\n    NAME = m:f"),
        ("setup.py", "POINTS = {'a.b': ['NAME=m:f']}\nsetup(name='app', entry_points=POINTS)"),
        ("setup.py", "setup(name='app', entry_points='''\n  [a.b]\n  NAME = m:f\n''')"),
    ],
)
def test_changed_entry_points_are_written_and_nothing_is_fetched(path, text):
    [install] = installs({path: text.replace("NAME", "x"), "uv.lock": locked()}, {path: text.replace("NAME", "Y")})
    assert install.installer.strict == """wakeline_pip enter app '{"a.b": {"x": "", "Y": "m:f"}}'"""


def test_entry_points_that_are_computed_take_a_build():
    old, new = (f"setup(name='app', entry_points=find({each}))" for each in (1, 2))
    [install] = installs({"setup.py": old}, {"setup.py": new})
    assert install.installer.strict == "wakeline_pip install --no-deps -e ./"
