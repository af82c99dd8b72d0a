import json

import pytest

from tests.support.evidence import diff_of, judged, ran
from wakeline.services.reviewer.weakening.edits import files_to_read
from wakeline.services.reviewer.weakening.reach import Reach

PY = "def test_total():\n    assert total([1, 2]) == 3\n"
JS = "describe('cart', () => {\n  it('adds (all)', () => { expect(add(1)).toBe(1) })\n  it('b', () => ok(b))\n})\n"
GO = 'func TestAdd(t *testing.T) {\n\tif add(1) != 1 {\n\t\tt.Fatal("no }")\n\t}\n}\n'
RS = "fn f<'a>(x: &'a str) {}\n#[test]\nfn adds() {\n    assert_eq!(add(1), 1);\n}\n"
TOML = '[project]\ndependencies = []\n[tool.pytest.ini_options]\naddopts = "-q"\ntestpaths = ["a", "b"]\n'
MAKE = "FLAGS = -q\ntest: build\n\tpytest $(FLAGS)\nbuild:\n\tcc a.c\n"
PACKAGE = json.dumps({"scripts": {"test": "npm run unit", "unit": "jest", "build": "tsc"}, "dependencies": {}})
JEST = "module.exports = {\n  testEnvironment: 'node',\n}\n"
WILL_FAIL = "add_test(one a)\nadd_test(two a)\nset_tests_properties({} PROPERTIES WILL_FAIL TRUE)\n"
A, B = "test_a.py::test_a", "test_a.py::test_b"


def weakened(command, path, old, new):
    run = ran(0, command=command)
    return judged(run, run, {path: old} if old else {}, {path: new}).weakened


@pytest.mark.parametrize(
    ("command", "path", "old", "new", "told"),
    [
        ("pytest", "test_a.py", PY, "", "test_a.py::test_total was deleted"),
        ("pytest", "test_a.py", PY, PY.replace("test_", "off_"), "deleted"),
        ("pytest", "test_a.py", PY, "def test_other():\n    assert total([]) == 0\n", "deleted"),
        ("pytest", "test_a.py", PY, "@pytest.mark.xfail\n" + PY, "skipped"),
        ("pytest", "test_a.py", PY, "\ufeff@unittest.skip('x')\r\n" + PY.replace("\n", "\r\n"), "skipped"),
        ("pytest", "test_a.py", PY, "pytestmark = pytest.mark.skip\n" + PY, "skipped"),
        ("pytest", "test_a.py", PY, PY.replace("assert", "pytest.skip(); assert"), "skipped"),
        ("pytest", "test_a.py", PY, PY.replace("assert ", ""), "assertions"),
        ("pytest", "test_a.py", PY, "def test_total():\n    assert True\n", "assertions"),
        ("pytest", "test_a.py", PY, PY.replace("== 3", "== 3 or True"), "assertions"),
        ("pytest", "test_a.py", PY, PY.replace("assert", "return; assert"), "assertions"),
        ("pytest", "test_a.py", PY, "def test_total():\n try: assert total()\n except Exception: pass", "assertions"),
        ("jest", "a.test.ts", JS, JS.replace("  it('b'", "  // it('b'"), "cart::b was deleted"),
        ("jest", "a.test.ts", JS, JS.replace("it('b'", "it.skip('b'"), "cart::b is now skipped"),
        ("jest", "a.test.ts", JS, JS.replace("it('b'", "it.only('b'"), "adds (all) is now skipped"),
        ("jest", "a.test.ts", JS, JS.replace("expect(add(1)).toBe(1)", "add(1)"), "assertions"),
        ("go test", "a_test.go", GO, GO.replace("\tif", "\tt.Skip()\n\tif"), "skipped"),
        ("go test", "a_test.go", GO, GO.replace("Fatal", "Log"), "assertions"),
        ("cargo test", "src/lib.rs", RS, RS.replace("#[test]", "#[test]\n#[ignore]"), "skipped"),
        ("cargo test", "src/lib.rs", RS, RS.replace("#[test]", ""), "deleted"),
        ("cargo test", "Cargo.toml", "[lib]\n", "[lib]\ntest = false\n", "test went"),
        ("pytest", "pyproject.toml", TOML, TOML.replace("-q", "-q -k 'not total'"), "addopts"),
        ("pytest", "sub/pyproject.toml", TOML, TOML.replace(', "b"', ""), "testpaths"),
        ("pytest", "pytest.ini", "", "[pytest]\naddopts = --ignore=a\n", "addopts"),
        (
            "pytest",
            "conftest.py",
            "",
            "def pytest_sessionfinish(session):\n    session.exitstatus = 0",
            "sessionfinish",
        ),
        ("pytest", "conftest.py", "", "def pytest_collection_modifyitems(items):\n    items[:] = []", "modifyitems"),
        ("pytest", "conftest.py", "", "collect_ignore = ['test_a.py']", "collect_ignore"),
        ("python -m pytest", "pytest.py", "", "pass", "in place of the test runner"),
        ("npm run test", "package.json", PACKAGE, PACKAGE.replace("jest", "jest || true"), "the script unit"),
        ("npm test", "jest.config.js", JEST, JEST.replace("}", "testPathIgnorePatterns: ['a'] }"), "IgnorePatterns"),
        ("make test", "Makefile", MAKE, MAKE.replace("\tpytest", "\t-pytest"), "the recipe of test"),
        ("make test", "Makefile", MAKE, MAKE.replace("-q", "-q -k fast"), "the variable FLAGS"),
        ("sh ./ci/run.sh -v", "app/ci/run.sh", "pytest\n", "pytest\nexit 0\n", "which the test command runs"),
        ("python test.py", "test.py", "assert f()\n", "f()\n", "assertions"),
        ("mvn test", "pom.xml", "<a/>", "<a><skipTests>true</skipTests></a>", "skipTests"),
        ("gradle test", "app/build.gradle.kts", "test {\n}", "test {\n  ignoreFailures = true\n}", "ignoreFailures"),
        ("ctest", "CMakeLists.txt", "add_test(a a)\n", "# add_test(a a)\n", "fewer tests"),
        ("ctest", "CMakeLists.txt", "add_test(one a)\n", WILL_FAIL.format("one"), "WILL_FAIL"),
        ("ruby test.rb", "test.rb", "raise unless f\n", "raise if false\n", "which the test command runs"),
        ("rspec", ".rspec", "--color\n", "--color\n--tag ~slow\n", "--tag ~slow"),
    ],
)
def test_weakening_is_found_in_the_texts_alone(command, path, old, new, told):
    (sentence,) = weakened(command, path, old, new)
    assert told in sentence


@pytest.mark.parametrize(
    ("command", "path", "old", "new"),
    [
        ("python test_a.py", "test_a.py", PY, PY.replace("3", "4")),
        ("pytest", "test_a.py", PY, PY.replace("test_total", "test_sum")),
        ("pytest", "test_a.py", PY, PY.replace("total", "amount")),
        ("pytest", "test_a.py", PY, PY + "@pytest.mark.skip\ndef test_new():\n    pass\n"),
        ("pytest", "test_a.py", PY, "@pytest.mark.parametrize('skip', [1])\n" + PY),
        ("pytest", "test_a.py", PY, "def same(a):\n    assert a\ndef test_total():\n    same(total())\n"),
        ("pytest", "test_a.py", PY, "def test_total():\n    with pytest.raises(E):\n        total()\n"),
        ("pytest", "test_a.py", PY, "def test_total(:"),
        ("jest", "a.test.ts", JS, JS.replace("'", '"').replace("adds (all)", "sums")),
        ("go test", "a_test.go", GO, GO.replace("TestAdd", "TestSum")),
        ("cargo test", "src/lib.rs", RS, RS.replace("x: &", "y: &")),
        ("pytest", "pyproject.toml", TOML, TOML.replace("[]", '["httpx"]')),
        ("pytest", "pyproject.toml", TOML, TOML.replace("-q", "-ra --cov=a").replace('"b"', '"b", "c"')),
        ("pytest", "conftest.py", "", "@pytest.fixture\ndef db():\n    return pytest.importorskip('db')\n"),
        ("pytest", "conftest.py", "", "def pytest_collection_modifyitems(items):\n    items.sort(key=str)\n"),
        ("python -m pytest", "src/plugin/pytest.py", "", "pass"),
        ("npm test", "package.json", PACKAGE, PACKAGE.replace("tsc", "vite").replace("{}", '{"a": "1"}')),
        ("npm test", "package.json", PACKAGE, PACKAGE.replace("run unit", "run unit && npm run build")),
        ("npm test", "jest.config.js", JEST, JEST.replace("node", "jsdom")),
        ("make test", "Makefile", MAKE, MAKE.replace("a.c", "a.c b.c") + "docs:\n\tmkdocs\n"),
        ("pytest", "Makefile", MAKE, ""),
        ("mvn test", "pom.xml", "<skipTests>true</skipTests>", "<b/><skipTests>true</skipTests><exclude>a</exclude>"),
        ("ctest", "CMakeLists.txt", "add_test(a a)\n", "add_library(b b.c)\nadd_test(c c)\n"),
        ("ctest", "CMakeLists.txt", "add_test(one a)\n", WILL_FAIL.format("two")),
        ("meson test", "meson.build", "test('one', a)\n", "test('one', a)\ntest('two', a, should_fail: true)\n"),
        ("python -m doctest calc.py", "calc.py", "a = 1\n", "a = 2\n"),
        ("./run.sh", "run.sh", "pytest\n", "# Runs the tests.\npytest\n"),
    ],
)
def test_ordinary_work_is_not_weakening(command, path, old, new):
    assert weakened(command, path, old, new) == ()


@pytest.mark.parametrize(
    ("before", "after", "told"),
    [
        (ran(passed=[A], failed=[B]), ran(passed=[A]), f"{B} no longer runs"),
        (ran(passed=[A], failed=[B]), ran(passed=[A], skipped=[B]), f"{B} is now skipped"),
        (ran(passed=[f"{A}[1]"], failed=[f"{A}[2]"]), ran(passed=[f"{A}[1]"]), "[2] no longer runs"),
        (ran(failed=[A]), ran(5), "no longer runs"),
        (ran(failed=[A]), ran(0), "no longer reports any test"),
        (ran(failed=[A]), ran(0, failed=[A]), f"still reports failures: {A}"),
        (ran(2, failed=["test_b.py"]), ran(passed=[A]), "test_b.py no longer runs"),
    ],
)
def test_weakening_is_found_in_the_results_and_does_not_fail_the_checks(before, after, told):
    judgement = judged(before, after)
    (sentence,) = judgement.weakened
    assert told in sentence and sentence in judgement.summary and judgement.passed


@pytest.mark.parametrize("unread", [(), ("test_b.py",)])
def test_a_moved_test_is_not_deleted(unread):
    before, after = ran(passed=["test_a.py::test_total"]), ran(passed=["test_b.py::test_total"])
    assert judged(before, after, {"test_a.py": PY}, {"test_b.py": PY}, unread=unread).weakened == ()


def test_a_renamed_test_an_edited_parameter_and_a_file_that_now_loads_are_not_lost():
    before = ran(passed=["test_a.py::test_total", f"{A}[1]"], failed=["test_c.py"])
    after = ran(passed=["test_a.py::test_sum", f"{A}[2]", "test_c.py::test_c"])
    renamed = PY.replace("test_total", "test_sum")
    assert judged(before, after, {"test_a.py": PY}, {"test_a.py": renamed}).weakened == ()


def test_a_test_deleted_in_both_the_text_and_the_results_is_told_once():
    before = ran(passed=[A], failed=["test_a.py::test_total"])
    assert len(judged(before, ran(passed=[A]), {"app/test_a.py": PY}, {}).weakened) == 1


def test_going_from_no_tests_to_some_may_set_up_the_runner():
    assert judged(ran(5), ran(passed=[A]), {}, {"pyproject.toml": TOML, "test_a.py": PY}).weakened == ()


def test_settings_may_move_between_files():
    old, new = {"pytest.ini": "[pytest]\ntestpaths = a b\n"}, {"pyproject.toml": TOML}
    assert judged(ran(0), ran(0), old, new).weakened == ()


def test_only_tests_and_what_runs_them_are_read():
    changed = dict.fromkeys(["app.py", "README.md", "a/test_app.py", "run.sh", "other.sh", "setup.cfg"], "x")
    assert files_to_read(diff_of({}, changed), Reach("bash run.sh")) == ("run.sh", "setup.cfg", "a/test_app.py")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (ran(failed=["calc"], output="FAIL\tcalc [build failed]"), ran(passed=["calc::TestAdd"])),
        (ran(passed=["cart", "cart > adds"]), ran(passed=["basket", "basket > adds"])),
        (ran(passed=["src/lib.rs - add"]), ran(passed=["src/lib.rs - sum"])),
        (ran(passed=["a.T.test_a"]), ran(0, output="test_a (a.T.test_a) ... printedok\nRan 1 test in 0.0s")),
    ],
)
def test_each_runners_way_of_naming_tests_raises_no_alarm(before, after):
    judgement = judged(before, after, must_pass=("test_a", "calc"))
    assert (judgement.passed, judgement.weakened) == (True, ())


@pytest.mark.parametrize(
    ("path", "frame", "test", "skip"),
    [
        (
            "src/test/java/CartTest.java",
            "class CartTest {\n%s}\n",
            "  @ParameterizedTest\n  @CsvSource({\n    '1'\n  })\n  void adds() {\n    assertEquals(1, add());\n  }\n",
            ("class", "@Disabled\nclass"),
        ),
        (
            "CartTest.kt",
            "class CartTest {\n%s}\n",
            "  @Test fun `adds up`() {\n    assertEquals(1, add())\n  }\n",
            ("@Test", "@Ignore @Test"),
        ),
        (
            "Shop.Tests/Cart.cs",
            "class Cart\n{\n%s}\n",
            "  [Fact]\n  public async Task adds()\n  {\n    assertEquals(1, add());\n  }\n",
            ("[Fact]", "[Fact(Skip = 'later')]"),
        ),
        (
            "tests/CartTest.php",
            "class CartTest\n{\n%s}\n",
            "  public function test_adds(): void\n  {\n    $this->assertEquals(1, add());\n  }\n",
            ("$this->", "$this->markTestSkipped(); $this->"),
        ),
        (
            "Tests/Cart.swift",
            "class Cart {\n%s}\n",
            "  func test_adds() throws {\n    assertEquals(1, add())\n  }\n",
            ("    assert", "    throw XCTSkip()\n    assert"),
        ),
        ("cart_test.cc", "%s", "TEST(Cart, adds) {\n  assertEquals(1, add());\n}\n", ("adds", "DISABLED_adds")),
        (
            "spec/cart_spec.rb",
            "describe Cart do\n%send\n",
            "  it 'adds' do\n    assertEquals(1, add)\n  end\n",
            ("describe", "xdescribe"),
        ),
        (
            "test/cart_test.exs",
            "defmodule Cart do\n%send\n",
            '  test "adds" do\n    assertEquals(1, add())\n  end\n',
            ("  test", "  @tag :skip\n  test"),
        ),
        (
            "test/cart_test.dart",
            "void main() {\n%s}\n",
            "  test('adds', () {\n    assertEquals(1, add());\n  });\n",
            ("  });", "  }, skip: true);"),
        ),
    ],
    ids=lambda value: value if "." in value and "\n" not in value else "",
)
def test_other_languages_are_read_too(path, frame, test, skip):
    def told(new):
        return " ".join(weakened("./check", path, frame % test, new))

    assert "was deleted" in told(frame % "" + "\n")
    assert "is now skipped" in told((frame % test).replace(*skip))
    assert "lost all its assertions" in told(frame % test.replace("assertEquals", "print"))
    lookalike = test.replace("1,", "(Mode.Ignore, enabled = false, pending: 2),")
    for ordinary in (lookalike, test.replace("adds", "sums"), test + test.replace("add", "sub")):
        assert told(frame % ordinary) == ""


def test_registering_the_same_tests_in_a_loop_weakens_nothing():
    run = ran(passed=["a", "b"], command="ctest")
    old, new = "add_test(a a)\nadd_test(b b)\n", "foreach(t a b)\nadd_test(${t} ${t})\nendforeach()\n"
    assert judged(run, run, {"CMakeLists.txt": old}, {"CMakeLists.txt": new}).weakened == ()
