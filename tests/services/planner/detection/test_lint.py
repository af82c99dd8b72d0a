import subprocess

import pytest

from tests.support.detection import commands, empty, groups, package, workflow

HOOKS = """
repos:
- repo: https://example.com/hooks
  hooks: [{id: end-of-file-fixer}, {id: no-commit-to-branch}, {id: commitlint, stages: [commit-msg]}]
- repo: local
  hooks:
  - {id: tests, entry: pytest, language: system}
  - {id: types, entry: uv run mypy src, language: system, pass_filenames: false}
"""


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"pyproject.toml": "[tool.ruff.lint]\n"}, ["ruff check --no-fix ."]),
        ({"pyproject.toml": "[tool.ruff.format]\nx = 1"}, ["ruff check --no-fix .", "ruff format --check ."]),
        ({"setup.cfg": "[flake8]\n"}, ["flake8"]),
        ({"pyproject.toml": "[project]\n"}, []),
        (package({"lint": "eslint ."}), ["npm run lint"]),
        (package({"lint": "node lint.js"}), ["npm run lint"]),
        (package({"lint": "eslint --fix ."}), ["eslint ."]),
        (package({"lint": "mystery --fix .", "format": "mystery ."}), []),
        (package({"lint": "eslint . || true", "lint:watch": "eslint ."}), []),
        (package({"format": "prettier --write 'src/**'"}), ["prettier --check 'src/**'"]),
        (package({"format": "prettier -w .", "format:check": "prettier -c ."}), ["npm run format:check"]),
        (
            package({"check": "run-s check:*", "check:lint": "eslint .", "check:format": "prettier --check ."}),
            ["npm run check:lint", "npm run check:format"],
        ),
        (package({"lint": "eslint . && tsc --noEmit"}), ["eslint .", "tsc --noEmit"]),
        (package({"test": "node --test && tsc"}), []),
        (package({"test": "npm run lint && jest", "lint": "eslint .", "typecheck": "tsc"}), ["tsc --noEmit"]),
        (package({"test": "eslint --fix . && jest"}), ["eslint ."]),
        (package({"test": "run-s lint unit", "lint": "eslint .", "unit": "jest"}), ["npm run lint"]),
        (package({"typecheck": "nuxt prepare && tsc"}), ["npm run typecheck"]),
        ({"Makefile": "lint:\n\tshellcheck *.sh\n\t-pylint a\n"}, ["shellcheck *.sh"]),
        ({"Makefile": "lint:\n\t./style.pl\n"}, ["make lint"]),
        ({"justfile": "lint: types\n  uv run black .\ntypes:\n  mypy a\n"}, ["mypy a", "black --check ."]),
        ({"tox.ini": "[testenv:typing]\ncommands = mypy {posargs:src}"}, ["mypy src"]),
        (
            {"pyproject.toml": "[tool.ruff]"} | workflow("uvx ruff@1 check --output-format=github src"),
            ["ruff check --no-fix src"],
        ),
        (workflow({"uses": "astral-sh/ruff-action@v3", "with": {"args": "format"}}), ["ruff format --check ."]),
        (workflow({"run": "mypy .", "continue-on-error": True}, "flake8 --exit-zero", "mypy ${{ matrix.a }}"), []),
        (
            empty("Cargo.toml") | workflow("cargo +nightly fmt", "cargo clippy -- -D warnings", "cargo clippy -F x"),
            ["cargo clippy --offline -- -D warnings", "cargo fmt --check"],
        ),
        (workflow("ruff check $SRC", top={"env": {"SRC": "a tests"}}), ["ruff check --no-fix a tests"]),
        (workflow('cd a; mypy "$GITHUB_WORKSPACE/b" $(pwd)') | empty("a/a.py"), ['(cd a && mypy "../b" .)']),
        (workflow("gofmt -l . || true"), []),
        (empty("go.mod .golangci.yml"), ["go vet ./...", "golangci-lint run"]),
        (empty("Gemfile .rubocop.yml"), ["bundle exec rubocop"]),
        ({"build.gradle": "plugins {\n id 'x.spotless'\n}"}, ["gradle --offline --continue spotlessCheck"]),
        ({".pre-commit-config.yaml": "repos: [{hooks: [{id: black}]}]"}, ["pre-commit run --all-files"]),
        (
            {".pre-commit-config.yaml": HOOKS},
            ["mypy src", "SKIP=no-commit-to-branch,tests,types pre-commit run --all-files"],
        ),
        (package({"lint": "eslint ."}) | package({"lint": "eslint ."}, "a"), ["npm run lint"]),
        (package({"lint": "eslint ."}) | package({"tsc": "tsc"}, "a"), ["npm run lint", "cd a && tsc --noEmit"]),
    ],
)
def test_each_check_that_the_project_names_is_a_group_of_the_lint(files, expected):
    assert commands(files).lint == (expected[0] if len(expected) == 1 else groups(*expected) or None)


@pytest.mark.parametrize(
    "step", ['test -z "$(gofmt -l .)"', "diff -u /dev/null <(gofmt -d .)", "if gofmt -l . | grep .; then exit 1; fi"]
)
def test_gofmt_is_a_check_also_where_its_output_decides(step):
    assert "$(gofmt -l .)" in commands(workflow(step)).lint


@pytest.mark.parametrize(("source", "passes"), [("package a\n", True), ("package   a\n", False)])
def test_gofmt_is_made_to_fail_on_what_it_finds(tmp_path, source, passes):
    (tmp_path / "a.go").write_text(source)
    lint = commands(workflow("gofmt -w .")).lint

    assert (subprocess.run(["sh", "-c", lint], cwd=tmp_path, check=False).returncode == 0) == passes
    assert (tmp_path / "a.go").read_text() == source
