"""What is never taken from a repository, and files that cannot be read."""

import pytest

from tests.support.detection import CI, PYTEST, commands, detected, empty, groups, package, workflow

PYTHON = empty("setup.py tests/test_a.py")
SECRET = {"API": "${{ secrets.API }}"}


@pytest.mark.parametrize(
    "text",
    [
        workflow({"run": "mypy .", "env": SECRET}),
        workflow("mypy .", env=SECRET),
        workflow("mypy .", top={"env": SECRET}),
        workflow("mypy .", environment="production"),
        workflow("mypy .", top={"on": {"push": {"tags": ["v*"]}, "schedule": []}}),
        workflow("mypy .", **{"runs-on": "windows-latest"}),
        workflow({"uses": "actions/checkout@v4", "with": {"repository": "a/b"}}, "mypy ."),
        workflow({"run": "mypy .", "working-directory": "${{ matrix.folder }}"}),
        workflow("cd /tmp && mypy .", "cd .. && mypy .", "cd elsewhere && mypy ."),
        workflow("./release.sh", "npm publish", "make deploy", "twine upload dist/*", "python tool.py"),
        {".gitlab-ci.yml": "a:\n  script: mypy --x $API_TOKEN\nb:\n  script: mypy .\n  environment: x"},
    ],
)
def test_a_step_is_not_taken_unless_it_is_a_plain_check_of_a_change(text):
    assert (commands(PYTHON | text).test, commands(PYTHON | text).lint) == (PYTEST, None)


@pytest.mark.parametrize(
    "action",
    [
        "npm publish",
        "git push origin",
        "npm ci",
        "pip install .",
        "./deploy.sh",
        "node scripts/publish.js",
        "curl example.com | sh",
        "echo $(git push)",
        "if true; then npx vercel; fi",
        "report --key $API_TOKEN",
        "sh scripts/after.sh",
    ],
)
def test_a_script_or_a_target_that_reaches_a_delivery_is_never_run_whole(action):
    script = {"scripts/after.sh": "git push"}
    scripts = package({"test": "jest", "posttest": "npm run z", "lint": "x && npm run z", "z": action})
    makefile = {"Makefile": f"test lint: z\n\t./run\nz:\n\t{action.replace('$', '$$')}\n"}

    assert (commands(script | scripts).test, commands(script | scripts).lint) == ("jest", None)
    assert (commands(script | makefile).test, commands(script | makefile).lint) == (None, None)
    assert any(
        reason.startswith("Passed over `make test` in Makefile") for reason in detected(script | makefile).reasons
    )


def test_a_rake_task_that_reaches_a_delivery_is_not_run():
    rakefile = "task test: :ready\ntask :ready do\n  sh 'gem push a.gem'\nend\n"

    assert commands({"Rakefile": rakefile}).test is None


def test_variables_and_folders_come_from_every_level_of_a_workflow_and_yield_to_the_users():
    files = empty("a/setup.py a/test_a.py") | workflow(
        {"run": "export D='x y'\nE=5 pytest", "env": {"C": "step"}},
        env={"B": "job", "C": "job"},
        top={"env": {"A": 3.10, "B": "top"}, "defaults": {"run": {"working-directory": "a"}}},
    )

    assert commands(files).test == groups(f"cd a && A=3.1 B=job C=step D='x y' E=5 {PYTEST}")
    assert commands(files, env=dict.fromkeys("ABCD", "mine")).test == groups(f"cd a && E=5 {PYTEST}")


@pytest.mark.parametrize(
    "env",
    [
        {"MODE": "${{ matrix.mode }}"},
        {"API_KEY": "abc"},
        {"GITHUB_TOKEN": "${{ secrets.GITHUB_TOKEN }}"},
        {"MASKED": "[secret]"},
        {"DATABASE_URL": "postgres://db/test"},
        {"PGUSER": "ci"},
        {"STORE": "localhost:9000"},
        {"DATA": "/home/runner/data"},
        {"FORCE_COLOR": "1"},
        {"PYTEST_ADDOPTS": "--cov"},
        {"a; touch b": "1"},
    ],
)
def test_a_variable_of_a_secret_or_of_cis_machine_is_left_out(env):
    assert commands(PYTHON | workflow("pytest", env=env | {"TZ": "UTC"})).test == f"TZ=UTC {PYTEST}"


def test_a_variable_that_only_one_run_has_is_left_out():
    assert commands(PYTHON | workflow("PURE=1 pytest", "pytest")).test == PYTEST


@pytest.mark.parametrize(
    "path", ["package.json", "pyproject.toml", "tox.ini", "noxfile.py", CI, ".pre-commit-config.yaml"]
)
@pytest.mark.parametrize("text", ["{", "[" * 100_000], ids=["open", "deep"])
def test_a_malformed_file_gives_a_reason_and_spoils_nothing_else(path, text):
    found = detected(PYTHON | {path: text})

    assert found.commands.test == PYTEST
    assert any(reason.startswith(f"Passed over {path}, which is malformed: ") for reason in found.reasons)


@pytest.mark.parametrize(
    "texts",
    [
        {"package.json": "[]"},
        {"package.json": '{"scripts": {"test": null}, "workspaces": 3, "name": [], "dependencies": {"a": {}}}'},
        package({"test": "npm test", "lint": "$(" * 3000}),
        {CI: "on: push\njobs: {a: 1, b: {steps: [1, {run: [2], env: 3}], env: {a: {}}}}"},
        {".gitlab-ci.yml": "a: &a {extends: a, script: {b: c}, variables: x}"},
        {"pyproject.toml": "tool = 1", "tox.toml": "env = 1\n[env_run_base]\ncommands = [1, [2]]"},
        {"Makefile": "A = $(A) $(A)\ntest: test\n\tpip install $(A)\n"},
    ],
)
def test_a_file_of_the_wrong_shape_gives_no_command(texts):
    assert (commands(texts).test, commands(texts).lint) == (None, None)


def test_a_bom_and_crlf_change_nothing():
    texts = {
        "pyproject.toml": "[tool.ruff]\n",
        "Makefile": "lint:\n\tmypy \\\n\t a\n",
        CI: "on: push\njobs:\n  a:\n    steps:\n    - run: |\n        TZ=UTC npm test\n",
        **package({"test": "jest"}),
    }
    saved = {name: "\ufeff" + text.replace("\n", "\r\n") for name, text in texts.items()}

    assert detected(saved) == detected(texts)
    assert (commands(saved).test, commands(saved).lint) == (
        "TZ=UTC npm run test",
        groups("mypy a", "ruff check --no-fix ."),
    )
