import json

import pytest

from wakeline.services.planner.stack import MANIFESTS, Stack, detect

PYTEST = "python3 -m pytest"
UNITTEST = "python3 -m unittest discover -v"
NPM = "CI=true npm run test"
CTEST = "cmake -B build && cmake --build build -j 4 && ctest --test-dir build --output-on-failure"
CMAKE_SUITE = "include(CTest)\nadd_subdirectory(tests)\n"
CONFIGURE = "mkdir -p build && (cd build && ../configure && make -j 4 && make check VERBOSE=1)"


def stack(*paths, texts=None):
    texts = texts or {}
    assert set(texts) <= set(MANIFESTS)
    return detect([*paths, *texts], texts)


def package(**scripts):
    return {"package.json": json.dumps({"scripts": scripts})}


@pytest.mark.parametrize(
    ("paths", "texts", "command"),
    [
        (["calc.py", "test_calc.py"], {}, PYTEST),
        (["calc.py"], {"pyproject.toml": "[tool.pytest.ini_options]\n"}, PYTEST),
        (["calc.py"], {}, None),
        (["calc.py", "tests.py"], {}, UNITTEST),
        (["tests/__init__.py", "tests/test_a.py"], {"README.md": "Run `python -m unittest`."}, UNITTEST),
        (["tests/test_a.py"], {"Makefile": "test:\n\tpython -m unittest\n"}, f"{UNITTEST} -s tests"),
        (["a_test.py"], {"README.md": "python -m unittest"}, f"{UNITTEST} -p '*test*.py'"),
        (["shop/tests.py"], {"manage.py": "import django"}, "python3 manage.py test -v 2 --noinput"),
        (["shop/tests.py"], {"manage.py": "import django", "requirements.txt": "pytest-django"}, PYTEST),
        (["a.js"], package(test="jest"), NPM),
        (["a.js", "pnpm-lock.yaml"], package(test="vitest"), "CI=true pnpm run test"),
        (["a.js", "bun.lock"], package(test="bun test"), "CI=true bun run test"),
        ([], {"package.json": '{"packageManager": "yarn@4.1.0", "scripts": {"test": "x"}}'}, "CI=true yarn run test"),
        (["a.js"], package(test='echo "Error: no test specified" && exit 1'), None),
        (["a.js"], package(test="echo none yet"), None),
        (["a.js"], package(**{"test": "jest --watch", "test:ci": "jest"}), "CI=true npm run test:ci"),
        (["a.js"], package(test="jest --watchAll -i"), 'export CI=true PATH="$PWD/node_modules/.bin:$PATH" && jest -i'),
        (["go.mod", "a.go"], {}, "go test -v ./..."),
        (["src/lib.rs"], {"Cargo.toml": "[package]"}, "cargo test --offline --no-fail-fast"),
        (["a/src/lib.rs"], {"Cargo.toml": "[workspace]"}, "cargo test --offline --workspace --no-fail-fast"),
        (["a.c"], {"Makefile": "all check: a.o\n\t./a\n"}, "make check"),
        (["a.c"], {"Makefile": "test := 1\n.PHONY: test\n# test:\n"}, None),
        (["a.c"], {"CMakeLists.txt": "if(ON)\n  ENABLE_TESTING()\n"}, CTEST),
        (["a.c"], {"CMakeLists.txt": "# enable_testing()\n"}, None),
        (["a.c"], {"CMakeLists.txt": CMAKE_SUITE, "Makefile": "test:\n\t./example\n"}, CTEST),
        (["a.c"], {"CMakeLists.txt": CMAKE_SUITE, "Makefile": "test:\n\tcmake -DX=1 .\n"}, "make test"),
        (
            ["build/a.sh"],
            {"meson.build": "test('a', a)"},
            "meson setup _build && meson test -C _build --print-errorlogs",
        ),
        (["pom.xml", "src/main/java/A.java"], {}, "mvn --offline --batch-mode test"),
        (["configure.ac", "Makefile.am", "configure", "tests/a.c"], {}, CONFIGURE),
        (["configure.ac", "Makefile.am", "tests/a.c"], {}, f"autoreconf -i && {CONFIGURE}"),
        (["configure.ac", "Makefile.am", "a.c"], {}, None),
    ],
)
def test_the_test_command_follows_the_repository(paths, texts, command):
    assert stack(*paths, texts=texts).test == command


@pytest.mark.parametrize(
    ("texts", "command"),
    [
        ({"pyproject.toml": "[tool.ruff.lint]\n"}, "ruff check --no-fix ."),
        ({"setup.cfg": "[flake8]\n"}, "flake8"),
        ({"pyproject.toml": "[project]\n"}, None),
        (package(lint="eslint ."), "npm run lint"),
        (package(lint="eslint --fix ."), None),
        ({"Makefile": "lint:\n\tshellcheck *.sh\n"}, "make lint"),
    ],
)
def test_a_linter_runs_only_where_the_repository_configures_it(texts, command):
    assert stack(texts=texts).lint == command


def test_two_major_languages_both_run_with_the_larger_first():
    found = stack("a.ts", "b.ts", "c.ts", "api.py", "test_api.py", texts=package(test="jest"))
    assert found == Stack(("node", "python"), f"{NPM} && {PYTEST}", None)


def test_a_minor_language_does_not_add_its_runner():
    assert stack("go.mod", "tools/test_gen.py", *(f"{n}.go" for n in range(9))).test == "go test -v ./..."


def test_make_yields_to_a_major_language_but_not_to_a_minor_one():
    makefile = {"Makefile": "test:\n\t./run\n"}
    assert stack("test_a.py", texts=makefile).test == PYTEST
    assert stack("test_a.py", *(f"{n}.c" for n in range(9)), texts=makefile).test == "make test"


def test_vendored_code_is_not_the_stack():
    assert stack("node_modules/gyp/test_gyp.py", "notes.txt") == Stack((), None, None)


@pytest.mark.parametrize("text", ["", "{", "[]", '{"scripts": 3}', '{"scripts": {"test": null}}', "[" * 2000])
def test_malformed_manifests_give_no_command(text):
    assert stack(texts={"package.json": text, "pyproject.toml": text}).test is None


def test_a_bom_and_crlf_change_nothing():
    texts = {"pyproject.toml": "[tool.ruff]\n", "Makefile": "test:\n\ttrue\n", **package(test="jest")}
    saved = {name: "\ufeff" + text.replace("\n", "\r\n") for name, text in texts.items()}
    assert stack(texts=saved) == stack(texts=texts) == Stack(("python", "node", "make"), NPM, "ruff check --no-fix .")
