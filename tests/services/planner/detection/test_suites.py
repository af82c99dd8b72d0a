import pytest

from tests.support.detection import PYTEST, commands, detected, empty, groups, package, workflow

UNITTEST = "python3 -m unittest discover -v"
NPM = "npm run test"
CTEST = "cmake -B build && cmake --build build -j 4 && ctest --test-dir build --output-on-failure"
CMAKE_SUITE = "include(CTest)\nadd_subdirectory(tests)\n"
CONFIGURE = "mkdir -p build && (cd build && ../configure && make -j 4 && make check VERBOSE=1)"
MAVEN = "--offline --batch-mode --fail-at-end test"
GRADLE = "--offline --continue test"
RAKEFILE = "require 'rake/testtask'\nRake::TestTask.new\n"


@pytest.mark.parametrize(
    ("paths", "texts", "command"),
    [
        ("calc.py test_calc.py", {}, PYTEST),
        ("calc.py", {"pyproject.toml": "[tool.pytest.ini_options]\n"}, PYTEST),
        ("calc.py", {}, None),
        ("calc.py tests.py", {}, UNITTEST),
        ("calc.py tests.py", {"README.md": "Run pytest."}, f"{PYTEST} tests.py"),
        ("tests/__init__.py tests/test_a.py", {"README.md": "Run `python -m unittest`."}, UNITTEST),
        ("tests/test_a.py", {"Makefile": "test:\n\tpython -m unittest\n"}, f"{UNITTEST} -s tests"),
        ("t/test_a.py", workflow("python -m unittest discover -s t"), f"{UNITTEST} -s t"),
        ("a_test.py", {"README.md": "python -m unittest"}, f"{UNITTEST} -p '*test*.py'"),
        ("shop/tests.py", {"manage.py": "import django"}, "python3 manage.py test -v 2 --noinput"),
        ("shop/tests.py", {"manage.py": "import django", "requirements.txt": "pytest-django"}, PYTEST),
        ("test_a.py", workflow("PYTHONPATH=$PWD/src pytest"), f"PYTHONPATH=./src {PYTEST}"),
        ("test_a.py", workflow("export PYTHONPATH=$PYTHONPATH:$(pwd)/a\npytest"), f"PYTHONPATH=./a {PYTEST}"),
        ("test_a.py", workflow('echo "MODE=a b" >> $GITHUB_ENV', "pytest"), f"MODE='a b' {PYTEST}"),
        ("test_a.py", workflow('echo "A=${{ secrets.A }}" >> "$GITHUB_ENV"', "pytest -W error"), PYTEST),
        ("test_a.py src/a/b.py", workflow("pytest -p pytester -p a.b -p xdist"), f"{PYTEST} -p pytester -p a.b"),
        (
            "tests/test_a.py",
            {"tox.ini": "[testenv]\nchangedir = {toxinidir}/tests\ncommands = pytest -c {toxinidir}/a.ini"},
            f"(cd tests && PYTHONPATH=.. {PYTEST} -c ../a.ini)",
        ),
        (
            "a/setup.py a/test_a.py",
            workflow({"run": "pytest", "working-directory": "a"}, env={"PYTHONPATH": "${{ github.workspace }}/lib"}),
            f"(cd a && PYTHONPATH=../lib {PYTEST})",
        ),
        ("a.js", package({"test": "jest"}), NPM),
        ("a.js", package({"test": "node run-tests.js"}), NPM),
        ("bun.lock", package({"test": "bun test"}), "bun run test"),
        ("", package({"test": "x"}, packageManager="yarn@4.1.0"), "yarn run test"),
        ("", package({"test": 'echo "Error: no test specified" && exit 1'}), None),
        ("", package({"test": "echo none yet"}), None),
        ("", package({"test:unit": "jest"}), "npm run test:unit"),
        ("", package({"b": "rollup", "t": "mocha"}) | workflow("sh -c 'npm run b; npm run t'"), "npm run t"),
        (
            "",
            package({"test": "jest a", "test:integration": "jest b", "test:node": "jest a --coverage"})
            | workflow("npm test", "npm run test:integration", "npm run test:node"),
            groups(NPM, "npm run test:integration"),
        ),
        ("t/test_a.py", {"tox.ini": "[testenv]\ncommands = python runtests.py"}, "python3 runtests.py"),
        ("a.php", workflow("composer install", "vendor/bin/phpunit"), "vendor/bin/phpunit"),
        ("a.sh", workflow("./test.sh") | {"test.sh": "./a.sh"}, "./test.sh"),
        ("a.sh", workflow("./test.sh") | {"test.sh": "git push"}, None),
        ("", package({"test": "xo && tsd"}), NPM),
        ("", package({"test": "node test.js && codecov"}), "node test.js"),
        ("a.c", {"Makefile": "test:\n\tcc upload.c\n\tcurl http://localhost:80/a\n"}, "make test"),
        ("", package({"test": "playwright test"}), NPM),
        ("go.mod a.go", {}, "go test -v ./..."),
        ("go.mod a_test.go", workflow("go test -race -tags sqlite -cover ./..."), "go test -v -tags=sqlite ./..."),
        ("src/lib.rs", {"Cargo.toml": "[package]"}, "cargo test --offline --no-fail-fast"),
        ("a/Cargo.toml", {"Cargo.toml": "[workspace]"}, "cargo test --offline --workspace --no-fail-fast"),
        ("Cargo.toml", workflow("cargo test --all-features"), "cargo test --offline --all-features --no-fail-fast"),
        ("Cargo.toml", workflow("cargo test --all-features", "cargo test"), "cargo test --offline --no-fail-fast"),
        ("a.c", {"Makefile": "all check: a.o\n\t./a\n"}, "make check"),
        ("a.c", {"Makefile": "test := 1\n.PHONY: test\n# test:\n"}, None),
        ("a.c", {"justfile": "test:\n  ./a\n"}, "just test"),
        ("a.c", {"CMakeLists.txt": "if(ON)\n  ENABLE_TESTING()\n"}, CTEST),
        ("a.c", {"CMakeLists.txt": "# enable_testing()\n"}, None),
        ("a.c", {"CMakeLists.txt": CMAKE_SUITE, "Makefile": "test:\n\t./example\n"}, CTEST),
        ("a.c", {"CMakeLists.txt": CMAKE_SUITE, "Makefile": "test:\n\tcmake -DX=1 .\n"}, "make test"),
        ("build/a.sh", {"meson.build": "test('a', a)"}, "meson setup _build && meson test -C _build --print-errorlogs"),
        ("configure.ac Makefile.am configure tests/a.c", {}, CONFIGURE),
        ("configure.ac Makefile.am tests/a.c", {}, f"autoreconf -i && {CONFIGURE}"),
        ("configure.ac Makefile.am a.c", {}, None),
        ("pom.xml core/pom.xml", {}, f"mvn {MAVEN}"),
        ("pom.xml mvnw build.gradle", {}, f"./mvnw {MAVEN}"),
        ("build.gradle", {}, f"gradle {GRADLE}"),
        ("gradlew settings.gradle.kts app/build.gradle.kts", {}, f"./gradlew {GRADLE}"),
        ("gradlew build.gradle pom.xml", workflow("./gradlew build"), f"./gradlew {GRADLE}"),
        ("gradlew build.gradle.kts src/commonTest/A.kt", {}, "./gradlew --offline --continue jvmTest"),
        ("test/a_test.rb", {"Rakefile": RAKEFILE}, "rake test"),
        ("Gemfile", {"Rakefile": "Rake::TestTask.new(:spec)"}, "bundle exec rake spec"),
        ("Gemfile", {"Rakefile": RAKEFILE} | workflow("rake test"), "rake test"),
        ("Gemfile", {"Rakefile": RAKEFILE} | workflow("bundle exec rake test"), "bundle exec rake test"),
        ("Gemfile", {"Rakefile": RAKEFILE} | workflow("bundle install && rake test"), "bundle exec rake test"),
        ("Gemfile", {"Rakefile": RAKEFILE} | workflow("bin/rake test"), "bundle exec rake test"),
        ("Gemfile Gemfile.lock", {"Rakefile": RAKEFILE} | workflow("rake test"), "bundle exec rake test"),
        ("a.rb", {"Rakefile": "task :test do\n  ruby 'check.rb'\nend\n"}, "rake test"),
        ("a.rb", {"Rakefile": "task :default do\n  ruby 'test/all.rb'\nend\n"}, "rake"),
        ("Gemfile Rakefile .rspec spec/a_spec.rb", {}, "bundle exec rspec"),
        ("spec/a_spec.rb", {}, "rspec"),
        ("Gemfile config/application.rb test/a_test.rb", {}, "bundle exec rails test"),
        (
            "test/test_a.rb",
            {},
            """ruby -Ilib -Itest -Ispec -e 'Dir["test/**/test_*.rb"].sort.each { |file| require "./#{file}" }'""",
        ),
    ],
)
def test_the_test_command_follows_the_repository(paths, texts, command):
    assert commands(empty(paths) | texts).test == command


@pytest.mark.parametrize(
    ("files", "command"),
    [
        (package({"test": "vitest run"}), NPM),
        (package({"test": "vitest"}), f"{NPM} -- --run"),
        (package({"test": "tsc && vitest"}) | empty("pnpm-lock.yaml"), "pnpm run test --run"),
        (package({"test": "react-scripts test"}), f"{NPM} -- --watchAll=false"),
        (package({"test": "vitest && node after.js"}), f"CI=true {NPM}"),
        (package({"test": "jest --watch", "test:ci": "jest"}), "npm run test:ci"),
        (package({"test": "jest --watchAll -i"}), "jest -i"),
    ],
)
def test_nothing_watches_and_ci_is_set_only_where_no_option_would_do(files, command):
    assert commands(files).test == command


@pytest.mark.parametrize(
    ("texts", "arguments"),
    [
        (workflow("pip install -e .\npytest -vx -n auto --cov src --junitxml=a.xml --reruns 2 tests"), "tests"),
        (workflow('uv run --group dev pytest -m "not net" -W error -p no:x -p y'), '-m "not net" -W error -p no:x'),
        (workflow("coverage run -m pytest --doctest-modules src tests"), "--doctest-modules src tests"),
        (workflow("pytest -m ${{ matrix.marker }} ${{ matrix.path }} --strict-markers"), "--strict-markers"),
        (workflow("pytest tests/unit", "pytest tests/slow"), "tests/unit tests/slow"),
        (workflow("pytest tests/slow/test_c.py", "pytest -m slow", "pytest --codspeed tests"), ""),
        ({"tox.ini": "[testenv]\ncommands =\n  lint: pytest src\n  pytest \\\n   {posargs:tests}"}, "tests"),
        ({"tox.toml": '[env_run_base]\ncommands = [["pytest", {replace = "posargs", default = ["tests"]}]]'}, "tests"),
        (
            {"noxfile.py": "@nox.session\ndef tests(s):\n s.install('.')\n s.run('pytest', 'tests', *s.posargs)"},
            "tests",
        ),
        ({"hatch.toml": '[envs.default.scripts]\ntest = "pytest {args:tests}"'}, "tests"),
        ({"pyproject.toml": '[tool.pdm.scripts]\ntest = {cmd = ["pytest", "tests"]}'}, "tests"),
        ({"Makefile": "D ?= tests\ntest: env\n\t@$(ENV)/bin/pytest $(D)\nenv:\n\tpip install .\n"}, "tests"),
        ({"justfile": 'd := "tests"\ntest *args:\n  uv run pytest {{ d }} {{args}}\n'}, "tests"),
        ({"scripts/test": '#!/bin/sh\nD=tests\n${PREFIX}pytest $D "$@"'}, "tests"),
        ({".gitlab-ci.yml": ".base:\n  script: [pytest tests]\nunit:\n  extends: .base\n"}, "tests"),
    ],
)
def test_pytest_gets_the_projects_own_arguments_less_what_only_ci_has(texts, arguments):
    files = empty("setup.py src/a.py tests/unit/test_a.py tests/unit/test_b.py tests/slow/test_c.py")

    assert commands(files | texts).test == f"{PYTEST} {arguments}".strip()


def test_two_major_languages_both_run_with_the_larger_first():
    found = detected(empty("a.ts b.ts c.ts api.py test_api.py") | package({"test": "jest"}))

    assert (found.stacks, found.commands.test) == (("node", "python"), groups(NPM, PYTEST))


def test_a_minor_language_does_not_add_its_runner():
    files = empty("go.mod tools/test_gen.py") | {f"{n}.go": "" for n in range(9)}

    assert commands(files).test == "go test -v ./..."


def test_make_yields_to_a_major_language_but_not_to_a_minor_one():
    files = {"Makefile": "test:\n\t./run\n", "test_a.py": ""}

    assert commands(files).test == PYTEST
    assert commands(files | {f"{n}.c": "" for n in range(9)}).test == "make test"


def test_vendored_code_is_not_the_stack():
    found = detected(empty("node_modules/gyp/test_gyp.py notes.txt"))

    assert (found.stacks, found.commands.test) == ((), None)
