"""Which side each file of a change is on, and the files that are mixed from both."""

import json
import re
import tomllib

import pytest

from wakeline.contracts.project_commands import Commands
from wakeline.services.workspace.split.changes import packages, split
from wakeline.services.workspace.split.fault_injection import broken


class Files:
    def __init__(self, texts):
        self.paths = texts

    def read(self, path):
        return self.paths.get(path, "").encode()

    def containing(self, words):
        return {w: [p for p, text in self.paths.items() if re.search(rf"\b{re.escape(w)}\b", text)] for w in words}


def sides(old, changes, test="pytest", **commands):
    return split(list(changes), Files(old), Files(old | changes), Commands(test=test, **commands), "")


def scripts(**given):
    return {"package.json": json.dumps({"scripts": given})}


@pytest.mark.parametrize(
    ("path", "others", "command", "is_test"),
    [
        *((path, {}, "pytest", True) for path in (
            "tests/util.py", "pkg/a_test.go", "src/a.spec.ts", "conftest.py", "fixtures/expected.txt", "pytest.ini",
            "src/__snapshots__/a.snap", "__mocks__/fs.js", "jest.config.js", ".cargo/config.toml", "sitecustomize.py",
            "src/test/java/A.java", "shop/fixtures/cart.json", "pytest.py", ".npmrc", "src/setupTests.ts",
            "internal/testutil/a.go", "src/calc.fixtures.js", "src/testUtils.ts", "src/__test__/a.js",
        )),
        *((path, {}, "pytest", False) for path in (
            "calc.py", "src/contest.py", "numpy/testing/utils.py", "src/latest.js", "README.md", "data/rates.json",
        )),
        ("calc.py", {"test_calc.py": "import calc  # calc.py"}, "mypy calc.py && pytest calc.py", False),
        ("expected.txt", {"test_a.py": "open('expected.txt')", "README.md": "expected.txt"}, "pytest", True),
        ("rates.json", {"test_a.py": "open('rates.json')", "a.py": "open('rates.json')"}, "pytest", False),
        ("cases/1.json", {"test_a.py": "glob('cases/*')"}, "pytest", True),
        ("a.txt", {"src/lib.rs": '#[test]\nfn t() { read("a.txt"); }'}, "cargo test", True),
        ("a.txt", {"src/lib.rs": 'fn f() { read("a.txt"); }\n#[test]\nfn t() { read("a.txt"); }'}, "cargo test", False),
        ("shop/fixtures/rates.json", {"shop/a.py": "open('rates.json')"}, "pytest", False),
        ("django/test/client.py", {"django/admin.py": "from django.test.client import Client"}, "pytest", False),
        ("shop/tests/order.json", {"shop/a.py": "open('order.json')"}, "pytest", True),
        ("shop/golden/order.json", {"shop/a.py": "order.json()"}, "pytest", True),
        ("cases/1.json", {"test_a.py": "glob('cases/*')", "a.py": "# edge cases"}, "pytest", True),
        ("helpers.py", {"test_a.py": "import helpers"}, "pytest", True),
        ("helpers.py", {"test_a.py": "import helpers", "a.py": "import helpers"}, "pytest", False),
        ("shop/snapshots/__init__.py", {"shop/__init__.py": "from shop.snapshots import a"}, "pytest", False),
        ("internal/spec/a.go", {"main.go": '"example.com/internal/spec"'}, "go test", False),
        ("shop/de.json", {"test_a.py": "import shop; 'shop'", "shop/a.py": ""}, "pytest", False),
        ("bin/calc", {"test_a.py": "run('bin/calc')"}, "pytest", False),
        ("helpers.py", {"conftest.py": "pytest_plugins = [\n  'helpers',\n]"}, "pytest", True),
        ("a/hook.py", {"pyproject.toml": "[tool.pytest.ini_options]\naddopts = '-p a.hook'"}, "pytest", True),
        ("my/plugin.py", {"conftest.py": "pytest_plugins = 'my.plugin'", "setup.py": "pytest11"}, "pytest", False),
        ("shop.py", {"conftest.py": "import shop"}, "pytest", False),
        ("boot.js", {"jest.config.js": "module.exports = { setupFiles: ['<rootDir>/boot.js'] }"}, "jest", True),
        ("boot.js", scripts(test="mocha --require ./boot"), "npm test", True),
        ("go.sh", {}, "sh go.sh", True),
        ("api/go.sh", {}, "(cd web && npm test) && (cd api && TZ=UTC sh go.sh)", True),
        ("my api/go.sh", {}, "(cd 'my api' && sh go.sh)", True),
        ("web/boot.js", {"web/jest.config.js": "setupFiles: ['./boot.js']"}, "(a) && (cd web && npm test)", True),
        ("web/check.js", {"web/package.json": '{"scripts": {"test": "node check.js"}}'}, "(cd web && npm test)", True),
        ("runner.py", {}, "CI=1 python3 -m runner", True),
        ("ci/verify.sh", {"Makefile": "test:\n\t@./ci/verify.sh\n"}, "make test", True),
        ("ci/check_b.sh", {"a.sh": 'sh "$(dirname "$0")/ci/check_b.sh"'}, "./a.sh", True),
        ("bin/shop", {"Makefile": "test:\n\t./bin/shop --help\n"}, "make test", False),
    ],
)  # fmt: skip
def test_the_side_of_a_file(path, others, command, is_test):
    assert (path in sides(others | {path: "a = 1\n"}, {path: "a = 2\n"}, command).tests) == is_test


def test_a_change_cannot_make_a_golden_file_code_by_naming_it():
    old = {"a.py": "", "shop/golden/out.txt": "1", "test_a.py": "out.txt"}

    assert sides(old, {"a.py": "# out.txt", "shop/golden/out.txt": "2"}).tests == {"shop/golden/out.txt"}


def test_test_paths_decide_first():
    changes = dict.fromkeys(("checks/a.py", "spec/openapi.py", "tests/a.py"), "a = 1\n")

    assert sides({}, changes, test_paths=["checks/**", "!spec/"]).tests == {"checks/a.py", "tests/a.py"}


MIXED = {
    "src/lib.rs": "/// ```\n/// assert!(f() == TEST);\n/// ```\npub fn f() -> i32 { CODE }\n\n"
    "mod inner {\n    #[test]\n    fn t() { assert!(TEST > 0) }\n}\n\n"
    "#[cfg(test)]\nmod tests { const T: i32 = TEST; }\n",
    "a.py": "class A:\n    @cache\n    def f(self):\n"
    '        """\n        >>> A().f()\n        TEST\n        """\n        return CODE\n',
    "package.json": '{"main": "CODE.js", "scripts": {"test": "jest TEST"}, "jest": {"bail": TEST}}',
    "pyproject.toml": '[project]\nversion = "CODE"\n[tool]\npytest.ini_options.addopts = "TEST"\n',
    "setup.cfg": "[metadata]\nversion = CODE\n[tool:pytest]\naddopts = TEST\n",
    "Makefile": "OBJS = CODE.o\nRUN = TEST\n\ntest: app\n\t$(RUN) TEST\n\napp: CODE.c\n\tcc $<\n",
    "CMakeLists.txt": "add_library(a CODE.c)\nadd_test(NAME a\n  COMMAND TEST)\n",
    "build.gradle": "version = CODE\ntest {\n  filter { exclude TEST }\n}\n",
    "pom.xml": "<version>CODE</version>\n<plugin>\n<a>surefire</a>\n<skip>TEST</skip>\n</plugin>\n",
}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("path", MIXED)
def test_a_file_that_holds_both_is_split(path, newline):
    def version(code, test):
        return {path: MIXED[path].replace("CODE", code).replace("TEST", test).replace("\n", newline)}

    def numbers(content):
        return set(re.findall(rb"\d{3}", content))

    old = version("101", "201")
    both = sides(old, version("102", "202"))

    assert (sides(old, version("102", "201")).code, sides(old, version("101", "202")).tests) == ({path}, {path})
    assert numbers(both.with_old_tests[path]) == {b"102", b"201"}
    assert numbers(both.with_new_tests[path]) == {b"101", b"202"}


def test_inline_tests_that_are_new_go_into_the_old_code():
    old = {"a.rs": "pub fn f() {}\n", "a.py": "def f():\n    return 1\n"}
    new = {"a.rs": "pub fn f() { 2; }\n#[test]\nfn t() {}\n", "a.py": 'def f():\n    """>>> f()"""\n    return 2\n'}

    both = sides(old, new)

    assert both.with_new_tests["a.rs"].split() == b"pub fn f() {} #[test] fn t() {}".split()
    assert both.with_new_tests["a.py"] == b'def f():\n    """>>> f()"""\n    return 1\n'
    assert b"test" not in both.with_old_tests["a.rs"] and b">>>" not in both.with_old_tests["a.py"]


def test_indentation_is_code():
    text = 'def f():\n    """>>> 3"""\n    for a in b:\n        c()\n    return 1\n'

    assert sides({"a.py": text}, {"a.py": text.replace("3", "1").replace("    return", "        return")}).code


def test_the_old_code_gets_a_dependency_that_is_added_and_not_one_that_is_raised():
    def project(*names):
        return {"pyproject.toml": f"[project]\ndependencies = {json.dumps(names)}\n", "uv.lock": str(names)}

    added = sides(project("a==1"), project("a==2", "b")).with_new_dependencies

    assert tomllib.loads(added["pyproject.toml"].decode())["project"]["dependencies"] == ["a==1", "b"]
    assert "uv.lock" in added and sides(project("a==1"), project("a==2")).with_new_dependencies == {}


@pytest.mark.parametrize(
    ("path", "entry"),
    [
        ("requirements.txt", "NAME==VERSION  --hash=sha256:0\n"),
        ("go.mod", "require a.example/NAME vVERSION.0.0\n"),
        ("a.gemspec", "s.add_development_dependency 'NAME', 'VERSION'\n"),
        ("pom.xml", "<dependency><artifactId>NAME</artifactId><version>VERSION</version></dependency>\n"),
        ("build.gradle.kts", 'testImplementation("g:NAME:VERSION")\n'),
    ],
)
def test_the_old_code_gets_an_added_dependency_from_any_kind_of_manifest(path, entry):
    def declaring(**versions):
        return {path: "".join(entry.replace("NAME", name).replace("VERSION", each) for name, each in versions.items())}

    added = sides(declaring(a="1"), declaring(a="1", b="1")).with_new_dependencies

    assert added[path].split() == declaring(a="1", b="1")[path].encode().split()
    assert sides(declaring(a="1"), declaring(a="2")).with_new_dependencies == {}


def test_source_is_grouped_by_its_manifest_and_its_language():
    changes = dict.fromkeys(
        ("a/example/a.py", "lib/shop/b.py", "web/c.ts", "web/d.d.ts", "scripts/e.py", "setup.py", "f.json"), "x"
    )
    old = {"lib/shop/pyproject.toml": "", "web/package.json": "{}"}

    assert packages(sides(old, changes), Files(old | changes)) == {
        "the top folder (Python)": ["a/example/a.py"],
        "lib/shop (Python)": ["lib/shop/b.py"],
        "web (JavaScript)": ["web/c.ts"],
    }


def test_only_code_that_runs_is_broken_and_never_its_tests():
    source = b"const fn a() {}\nfn b() {}\n#[cfg(test)]\nmod tests { fn c() {} }\n"

    assert [b"panic!" in line for line in broken("a.rs", source).splitlines()] == [False, True, False, False]
    assert broken("a.swift", b"let a = 1") == b"let a = 1"


def test_a_split_goes_through_a_trees_paths_no_more_often_for_forty_files_than_for_one():
    class Counting(dict):
        walks = 0

        def __iter__(self):
            Counting.walks += 1
            return super().__iter__()

    def walks_for(count):
        changes = {f"pkg/test/{number}/{name}": "new" for number in range(count) for name in ("a.go", "case.txt")}
        old, Counting.walks = dict.fromkeys(changes, "old"), 0
        split(list(changes), Files(Counting(old)), Files(Counting(changes)), Commands(test="go test"), "")
        return Counting.walks

    assert walks_for(20) == walks_for(1) > 0
