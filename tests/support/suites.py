"""A small suite for each runner. Each has a test, `clean`, that passes only if it sees no variable of Wakeline's."""

import json
from dataclasses import dataclass, field

OURS = "/wakeline-[0-9a-f]{8}/"
STATUSES = {"+": "passed", "-": "failed", "~": "skipped"}


@dataclass(frozen=True)
class Suite:
    command: str
    files: dict[str, str]
    results: list[str]
    """Each name after the sign of its status. The first is the one to run alone."""
    env: dict[str, str] = field(default_factory=dict)

    @property
    def tests(self):
        return {result[1:]: STATUSES[result[0]] for result in self.results}


def package(test, **more):
    return {"package.json": json.dumps({"scripts": {"test": test}, **more}), ".gitignore": "node_modules\n"}


_CLEAN_PYTHON = f"not re.search('{OURS}', str(os.environ) + str(sys.path))"
_PYTEST = f"""import os, re, subprocess, sys, pytest
def test_clean():
    assert {_CLEAN_PYTHON}
def test_inner(tmp_path):
    (tmp_path / "test_inner.py").write_text("def test_own(): assert 0")
    assert pytest.main([str(tmp_path)]) == 1
class TestCart:
    @pytest.mark.parametrize("n", [2.5, 1])
    def test_total(self, n):
        assert n == 1
@pytest.mark.skip
def test_later(): ...
"""
_UNITTEST = f'''import os, re, sys, unittest
class A(unittest.TestCase):
    def test_clean(self):
        """Has a docstring."""
        assert {_CLEAN_PYTHON}
    def test_parts(self):
        for n in (1, 2, 3):
            with self.subTest(n=n):
                self.assertEqual(n, 1)
    @unittest.skip("why")
    def test_skipped(self): ...
class B(unittest.TestCase):
    @classmethod
    def setUpClass(cls): raise OSError
    def test_never(self): ...
'''
_JS = f"""describe("s", () => {{
  it("clean", () => {{ if (RegExp("{OURS}").test(JSON.stringify([process.env, process.argv]))) throw Error(); }});
}});
describe("t", () => {{
  it("twin", () => {{ throw Error(); }});
  it("twin", () => {{}});
  it.skip("later", () => {{}});
}});
"""
_JS_RESULTS = [
    "+a.test.js > s > clean",
    "-a.test.js > t > twin",
    "+a.test.js > t > twin (#2)",
    "~a.test.js > t > later",
]
_GO = f"""package a
import ("os"; "regexp"; "strings"; "testing")
func TestClean(t *testing.T) {{
    if regexp.MustCompile("{OURS}").MatchString(strings.Join(os.Environ(), " ")) {{ t.Fail() }}
}}
func TestParts(t *testing.T) {{ t.Run("a b", func(t *testing.T) {{ t.Fatal("wrong") }}) }}
func TestLater(t *testing.T) {{ t.Skip() }}
"""
_RUST = """#[test] fn clean() {
    let ours = format!("{}/wakeline-", std::env::temp_dir().display());
    assert!(!std::env::vars().any(|(_, value)| value.contains(&ours)));
}
#[test] fn twin() { panic!() }
#[test] #[ignore] fn later() {}
"""
_CLEAN_RUBY = f"ENV.to_h.to_s !~ %r[{OURS}]"
_RSPEC = f"""RSpec.describe "Cart" do
  it("is clean") {{ expect({_CLEAN_RUBY}).to be true }}
  it("twin") {{ raise }}
  it("twin") {{}}
  it {{ expect(1).to eq 1 }}
  xit("later") {{}}
end
"""
_MINITEST = f"""require "minitest/autorun"
class CartTest < Minitest::Test
  def test_clean; assert({_CLEAN_RUBY}); end
  def test_total; flunk; end
  def test_later; skip; end
end
"""

SUITES = {
    "pytest": Suite(
        "make test",
        {
            "tests/test_a.py": _PYTEST,
            "tests/test_b.py": "import missing",
            "more/test_c.py": "def test_c(): ...",
            "Makefile": "test:\n\tpython -m pytest more --junitxml=own.xml && test -s own.xml\n"
            "\tPYTHONPATH=src python -m pytest -x -p no:junitxml tests\n",
        },
        [
            "+tests/test_a.py::test_clean",
            "+tests/test_a.py::test_inner",
            "-tests/test_a.py::TestCart::test_total[2.5]",
            "+tests/test_a.py::TestCart::test_total[1]",
            "~tests/test_a.py::test_later",
            "-tests/test_b.py",
            "+more/test_c.py::test_c",
        ],
        {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
    ),
    "unittest": Suite(
        "cd api && python -m unittest",
        {"api/test_a.py": _UNITTEST},
        [
            "+api/test_a.A.test_clean",
            "-api/test_a.A.test_parts",
            "~api/test_a.A.test_skipped",
            "-api/test_a.B.setUpClass",
        ],
    ),
    "jest": Suite(
        "npm test",
        {"a.test.js": _JS, "b.test.js": "require('missing')", **package("NODE_OPTIONS=--no-warnings jest -i")},
        [*_JS_RESULTS, "-b.test.js"],
    ),
    "vitest": Suite(
        "node_modules/.bin/vitest run --globals --reporter=junit --outputFile=own.xml; test -s own.xml && exit 1",
        {"a.test.js": _JS, "b.test.js": "it('b', () => {})", **package("")},
        [*_JS_RESULTS, "+b.test.js > b"],
    ),
    "mocha": Suite(
        "node_modules/.bin/mocha --no-warnings -R dot a.test.js", {"a.test.js": _JS, **package("")}, _JS_RESULTS
    ),
    "node": Suite(
        "node --test --test-reporter=dot",
        {"a.test.js": 'const { describe, it } = require("node:test");\n' + _JS},
        _JS_RESULTS,
    ),
    "go": Suite(
        "sh run.sh",
        {
            "run.sh": "go test -vet=off ./...",
            "go.mod": "module m\n",
            "a_test.go": _GO,
            "b/b_test.go": "package b\nvar x int = ``",
        },
        ["+m::TestClean", "-m::TestParts", "-m::TestParts/a_b", "~m::TestLater", "-m/b"],
    ),
    "cargo": Suite(
        "sh run.sh",
        {
            "run.sh": "cargo test -q --offline",
            "Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\nedition = "2021"\n',
            "tests/a.rs": _RUST,
            "tests/b.rs": "#[test] fn twin() {}",
        },
        ["+clean", "-twin", "+twin (#2)", "~later"],
    ),
    "rspec": Suite(
        "rake spec",
        {"spec/a_spec.rb": _RSPEC, "Rakefile": 'require "rspec/core/rake_task"\nRSpec::Core::RakeTask.new\n'},
        [
            f"{sign}spec/a_spec.rb > Cart > {title}"
            for sign, title in zip("+-++~", ("is clean", "twin", "twin (#2)", "example 1:4", "later"), strict=True)
        ],
    ),
    "minitest": Suite(
        "rake test",
        {"test/test_a.rb": _MINITEST, "Rakefile": 'require "rake/testtask"\nRake::TestTask.new\n'},
        ["+CartTest#test_clean", "-CartTest#test_total", "~CartTest#test_later"],
    ),
}
