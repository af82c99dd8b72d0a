"""A workflow's build steps, matrices and composite actions."""

import json

import pytest

from tests.support.detection import PYTEST, commands, empty, groups, package, workflow

PYTHON = empty("setup.py tests/test_a.py")
NODE = package({"test": "node --test", "build": "rollup -c", "build:docs": "typedoc"})
NODE |= {"tests/a.test.js": "require('../dist/a');"}
NPM = "npm run test"


@pytest.mark.parametrize(
    ("files", "build", "test"),
    [
        (NODE | workflow("npm ci", "npm run build", "npm run build:docs", "npm test"), "npm run build", NPM),
        (NODE | {".gitlab-ci.yml": "a:\n  script: [npm run build, npm test]"}, "npm run build", NPM),
        (PYTHON | workflow("uv run python setup.py build_ext -i", "pytest"), "python3 setup.py build_ext -i", PYTEST),
        (PYTHON | {"Makefile": "generate:\n\t./a\n"} | workflow("make generate\npytest"), "make generate", PYTEST),
        ({"Makefile": "all:\n\t./a\ntest:\n\t./b\n"} | workflow("make", "make test"), "make", "make test"),
    ],
)
def test_a_build_before_the_tests_runs_first_and_is_judged_as_a_lint(files, build, test):
    assert (commands(files).test, commands(files).lint) == (groups(f"{build} || true", test), build)
    assert commands(files, test="mine").lint is None
    assert commands(files, lint="mine").test == groups(build, test)


@pytest.mark.parametrize(
    "files",
    [
        NODE | workflow("npm test", "npm run build"),
        NODE | {"tests/a.test.js": "require('../lib/a');", "lib/a.js": ""} | workflow("npm run build", "npm test"),
        NODE | workflow("npm test", top={"jobs": {"a": {"steps": [{"run": "npm run build"}]}}}),
        NODE | workflow({"run": "npm run build", "env": {"A": "${{ secrets.A }}"}}, "npm test"),
        NODE | workflow("npm run build -- ${{ inputs.a }}", "npm test"),
        NODE | workflow("npm run build -- --publish always", "npm test"),
        NODE | workflow("DEPLOY=1 npm run build", "npm test"),
        package({"test": "node --test", "build-and-push": "a"}) | workflow("npm run build-and-push", "npm test"),
        package({"test": "node --test", "build": "a && npm publish"}) | workflow("npm run build", "npm test"),
        package({"test": "npm run build && node --test", "build": "a"}) | workflow("npm run build", "npm test"),
    ],
)
def test_any_other_build_is_left_out(files):
    assert (commands(files).test, commands(files).lint) == (NPM, None)


@pytest.mark.parametrize(
    ("matrix", "variable"),
    [
        ({"mode": ["a", "b"]}, "MODE=a "),
        ({"mode": ["a", "b"], "os": ["ubuntu"], "exclude": [{"mode": "a"}]}, "MODE=b "),
        ({"include": [{"os": "windows-latest", "mode": "a"}, {"os": "ubuntu-latest", "mode": "b"}]}, "MODE=b "),
        ({"os": ["macos-14", "ubuntu"], "include": [{"os": "ubuntu", "mode": "c"}]}, "MODE=c "),
        ({"mode": ["4.2", "5.0"], "shard": [1, 2]}, ""),
        ("${{ fromJSON(needs.a.outputs.b) }}", ""),
    ],
)
def test_variables_come_from_the_first_entry_of_a_matrix_that_fits(matrix, variable):
    env = {"MODE": "${{ matrix.mode }}", "PART": "${{ matrix.shard }}"}

    assert commands(PYTHON | workflow("pytest", env=env, strategy={"matrix": matrix})).test == variable + PYTEST


def test_a_matrix_that_divides_the_work_loses_none_of_it():
    steps = ("pytest tests/${{ matrix.part }}", "mypy ${{ matrix.part }}")
    files = empty("setup.py tests/a/test_a.py tests/b/test_b.py")

    found = commands(files | workflow(*steps, strategy={"matrix": {"part": ["a", "b"], "python": ["3.9", "3.10"]}}))

    assert (found.test, found.lint) == (PYTEST, groups("mypy a", "mypy b"))


@pytest.mark.parametrize(
    ("run", "job"),
    [
        ('pytest -q \\\n -m "${{ matrix.a }}"', {}),
        ("pytest", {"env": {"TEST_MARK": "${{ matrix.a }}"}}),
        ("pytest", {"env": {"BACKEND": "${{ matrix.a }}"}, "services": {"a": {}}}),
    ],
)
def test_one_entry_of_a_matrix_does_not_choose_the_tests(run, job):
    assert commands(PYTHON | workflow(run, strategy={"matrix": {"a": ["not slow", "slow"]}}, **job)).test == PYTEST


@pytest.mark.parametrize(
    ("name", "step", "call"),
    [
        ("check", {"env": {"A": "${{ inputs.a || 'b' }}"}}, {"with": {"a": "${{ secrets.A }}"}}),
        ("check", {"env": {"A": "${{ inputs['a'] }}"}}, {"with": {"a": "${{ github.token }}"}}),
        ("check", {"if": "runner.os == 'Windows'"}, {"if": "always()"}),
        ("deploy", {}, {}),
    ],
)
def test_an_action_hides_no_reason_to_leave_a_step_out(name, step, call):
    action = {f"{name}/action.yml": json.dumps({"runs": {"steps": [{"run": "mypy src", **step}]}})}

    assert commands(PYTHON | action | workflow({"uses": f"./{name}", **call})).lint is None


@pytest.mark.parametrize(("joint", "lint"), [("&&", None), (";", "npm run lint"), ("&", "npm run lint")])
def test_a_linter_whose_failure_the_test_script_loses_is_still_a_lint(joint, lint):
    assert commands(package({"test": f"npm run lint {joint} jest", "lint": "eslint ."})).lint == lint


@pytest.mark.parametrize(("key", "lint"), [("x", "mypy src"), ("${{ secrets.KEY }}", None)])
def test_a_composite_action_is_read_with_its_inputs(key, lint):
    steps = [
        {"run": "mypy ${{ inputs.folder }}", "env": {"A": "${{ inputs.key }}"}},
        {"run": "pytest", "env": {"TZ": "${{ inputs.zone }}"}},
        {"uses": "./.github/actions/check", "if": "runner.os == 'Windows'"},
    ]
    action = {"inputs": {"folder": {"default": "src"}}, "runs": {"using": "composite", "steps": steps}}
    call = {"uses": "./.github/actions/check", "with": {"key": key, "zone": "UTC"}}

    found = commands(PYTHON | workflow(call) | {".github/actions/check/action.yml": json.dumps(action)})

    assert (found.test, found.lint) == (f"TZ=UTC {PYTEST}", lint)


def test_an_action_that_calls_itself_comes_to_an_end():
    action = {"runs": {"steps": [{"uses": "./", "with": {"a": "${{ inputs.a }}" * 10}}] * 50}}

    assert commands(PYTHON | workflow({"uses": "./"}) | {"action.yml": json.dumps(action)}).test == PYTEST
