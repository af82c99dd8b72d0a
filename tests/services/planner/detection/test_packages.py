import pytest

from tests.support.detection import PYTEST, commands, detected, empty, groups, package, workflow

BACKEND, FRONTEND = f"cd backend && {PYTEST}", "cd frontend && npm run test"
TWO_SIDES = empty("backend/pyproject.toml backend/tests/test_a.py") | package({"test": "jest"}, "frontend")
A, B, C = (f"cd packages/{name} && npm run test" for name in "abc")
MEMBERS = {
    **package({"test": "jest"}, "packages/a", name="a"),
    **package({"test": "jest"}, "packages/b", name="b", dependencies={"a": "*"}),
    **package({"test": "jest"}, "packages/c", name="c"),
}
GO = "go test -v ./..."
PYTHONS = empty("libs/a/pyproject.toml libs/a/tests/test_a.py libs/b/pyproject.toml libs/b/tests/test_b.py")


def root(script):
    return MEMBERS | package({"test": script} if script else {}, workspaces=["packages/*"])


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (TWO_SIDES, groups(BACKEND, FRONTEND)),
        (empty("backend/test_a.py") | package({"test": "jest"}, "frontend"), groups(BACKEND, FRONTEND)),
        (TWO_SIDES | {"Makefile": "test:\n\tcd backend && pytest\n"}, groups(BACKEND, FRONTEND)),
        (TWO_SIDES | package({"test": "npm --prefix frontend test"}), groups(BACKEND, FRONTEND)),
        (TWO_SIDES | package({"test": "playwright test"}, "frontend"), groups(BACKEND)),
        ({"my app/setup.py": "", "my app/test_a.py": ""}, f"(cd 'my app' && {PYTEST})"),
        (
            TWO_SIDES | {"new/package.json": '{"scripts": {"test": "jest"}}', "x/pytest.ini": ""},
            groups(BACKEND, FRONTEND),
        ),
        (root(None), groups(A, B, C)),
        (root("npm test --workspaces"), groups(A, B, C)),
        (root("lerna run test"), groups(A, B, C)),
        (root("jest"), "npm run test"),
        (root("turbo run test"), "npm run test"),
        (root("mocha 'packages/a/**/*.js'"), groups("npm run test", B, C)),
        (empty("go.mod a_test.go x/go.mod x/a_test.go tools/go.mod"), groups(GO, f"cd x && {GO}")),
        (empty("a/go.mod a/a_test.go b/go.mod b/b_test.go") | {"go.work": "use ./a"}, groups(f"cd a && {GO}")),
        (PYTHONS, groups(f"cd libs/a && {PYTEST}", f"cd libs/b && {PYTEST}")),
        (PYTHONS | {"pyproject.toml": '[tool.pytest.ini_options]\ntestpaths = ["libs"]'}, PYTEST),
        (PYTHONS | empty("pyproject.toml") | workflow("pytest"), PYTEST),
        (
            PYTHONS | empty("setup.py tests/test_root.py libs/b/pytest.ini libs/b/uv.lock"),
            groups(f"{PYTEST} --ignore=libs/b", f"cd libs/b && {PYTEST}"),
        ),
        (empty("setup.py test_a.py") | package({"test": "pytest"}), PYTEST),
        (empty("android/build.gradle") | package({"test": "jest"}), "npm run test"),
    ],
)
def test_each_package_has_a_suite_and_none_runs_twice(files, expected):
    assert commands(files).test == expected


@pytest.mark.parametrize(
    "folder", ["examples/a", "tests/fixtures/a", "templates/a", "vendor/a", "{{cookiecutter.x}}", "a-demo", "docs"]
)
def test_examples_and_the_like_are_packages_only_to_a_session_inside_them(folder):
    files = empty("go.mod") | package({"test": "jest", "lint": "eslint ."}, folder)

    assert (commands(files).test, commands(files).lint) == (GO, "go vet ./...")
    assert commands(files, folder).test == "npm run test"


@pytest.mark.parametrize(
    ("files", "fast"),
    [
        (TWO_SIDES, {"backend/**": groups(BACKEND), "frontend/**": groups(FRONTEND)}),
        (root(None), {"packages/a/**": groups(A, B), "packages/b/**": groups(B), "packages/c/**": groups(C)}),
        (root("jest"), {}),
        (
            PYTHONS | {"libs/a/pyproject.toml": 'name = "Lib_A"', "libs/b/pyproject.toml": 'needs = ["lib-a>=1"]'},
            {"libs/b/**": groups(f"cd libs/b && {PYTEST}")},
        ),
        (
            empty("a/go.mod a/a_test.go b/b_test.go") | {"b/go.mod": "replace x => ../a"},
            {"b/**": groups(f"cd b && {GO}")},
        ),
    ],
)
def test_a_change_runs_the_suites_of_its_package_and_of_those_that_use_it(files, fast):
    assert commands(files).test_fast == fast


def test_the_users_own_commands_turn_off_the_fast_ones_that_were_found():
    assert commands(TWO_SIDES, test="./check").test_fast == {}
    assert commands(TWO_SIDES, test_fast={"docs/**": "true"}).test_fast == {"docs/**": "true"}


def test_a_member_that_is_the_working_folder_uses_its_workspaces_manager():
    assert commands(root("jest") | empty("pnpm-lock.yaml"), "packages/a").test == "pnpm run test"


def test_a_member_that_the_root_script_filters_out_has_no_suite():
    files = package({"test": "pnpm -r --filter=!bundle test"}, workspaces=["js/*"]) | empty("pnpm-lock.yaml")
    for name in ("core", "bundle"):
        files |= package({"test": "jest"}, f"js/{name}", name=name) | empty(f"js/{name}/a.test.js")

    assert "js/core" in commands(files).test and "js/bundle" not in commands(files).test


def test_each_choice_has_a_reason():
    files = TWO_SIDES | workflow({"run": "pytest", "working-directory": "backend"})

    assert detected(files, lint="").reasons == (
        "Tests in backend/: `python3 -m pytest`, from .github/workflows/ci.yml.",
        "Tests in frontend/: `npm run test`, from frontend/package.json.",
        "A change runs the suites that it can affect, and the final tree runs all.",
        "Lint: none, as you set it.",
    )


def test_the_brief_of_a_huge_repository_stays_small():
    files = package({"test": "pnpm -r test"}, workspaces=["js/*"]) | empty("pyproject.toml")
    for n in range(200):
        files |= package({"test": "jest", "lint": "eslint ."}, f"js/p{n}", name=f"p{n}", dependencies={f"p{n - 1}": ""})
        files |= empty(f"py/p{n}/pyproject.toml py/p{n}/tests/test_a.py")
        files |= {f"{place}/p{n}/src/{m}.{place}": "" for place in ("js", "py") for m in range(10)}

    found = detected(files)

    assert found.commands.test.count(PYTEST) == 200
    assert len(str(found)) < 60_000
