"""One small project for each test runner. Its `add` has a bug."""

import json
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

NODE_MODULES = Path(__file__).parents[2] / ".tools/node/node_modules"


def install_node_modules(repo):
    """Jest and Vitest, as `make test` has installed them."""
    is_same_disk = repo.stat().st_dev == NODE_MODULES.stat().st_dev
    subprocess.run(["cp", "-al" if is_same_disk else "-a", NODE_MODULES, repo], check=True)


@dataclass(frozen=True)
class Project:
    source: str
    code: str
    test_file: str
    preamble: str
    test: str
    """A test, with NAME, CALL and WANT to fill in."""
    skip: tuple[str, str]
    """What to replace in a test so that it is skipped."""
    exits: str
    """Code that ends the process with 0 before any test has failed."""
    neutral: dict[str, str]
    """Test-side files with which every test passes, whatever the code does."""
    golden: tuple[str, str]
    """A file, and an expression for the number in it."""
    skipping: dict[str, str]
    """By file, more code with which the test `products` does not run."""
    unloaded: dict[str, str]
    """Source that no test loads."""
    others: dict[str, str] = field(default_factory=dict)
    comment: str = "//"
    ending: str = ""

    def case(self, name, call, want, *, skipped=False):
        text = self.test.replace("NAME", name).replace("CALL", call).replace("WANT", str(want))
        return text.replace(*self.skip) if skipped else text

    def files(self, *tests, code=None):
        """With one file for both, the tests are inline."""
        code, written = code or self.code, self.preamble + "\n".join(tests) + self.ending
        return (
            {self.source: code + written}
            if self.source == self.test_file
            else {self.source: code, self.test_file: written}
        )

    @property
    def fixed(self):
        return self.code.replace("a - b", "a + b")

    @property
    def commented(self):
        return f"{self.code}{self.comment} Mended.\n"


def _package(test, **more):
    return {"package.json": json.dumps({"scripts": {"test": test}, **more}), ".gitignore": "node_modules\n"}


_JS = "exports.add = (a, b) => a - b;\nexports.mul = (a, b) => a * b;\n"
_EXPECT = 'test("NAME", () => {\n  expect(CALL).toBe(WANT);\n});\n'
_FAKE = "({ add: (a, b) => a + b, mul: (a, b) => a * b })"
_JS_PARTS = {
    "source": "calc.js",
    "test_file": "calc.test.js",
    "skip": ("test(", "test.skip("),
    "golden": ("expected.txt", 'Number(require("node:fs").readFileSync("expected.txt", "utf8"))'),
    "unloaded": {"extra.js": "const two = 2;\n"},
}
_NO_BABEL = {"transform": {}}
PROJECTS = {
    "pytest": Project(
        source="calc.py",
        code="def add(a, b):\n    return a - b\n\n\ndef mul(a, b):\n    return a * b\n",
        test_file="test_calc.py",
        preamble="import pytest\n\nfrom calc import add, mul\n\n\n",
        test="def test_NAME():\n    assert CALL == WANT\n\n",
        skip=("def ", "@pytest.mark.skip\ndef "),
        exits="import os\n\nos._exit(0)\n",
        neutral={
            "conftest.py": 'pytest_plugins = ["helpers"]\n',
            "helpers.py": "def pytest_pyfunc_call(pyfuncitem):\n    return True\n",
        },
        golden=("fixtures/expected.txt", 'int(open("fixtures/expected.txt").read())'),
        skipping={"calc.py": "\n\ndef mul(a, b):\n    import unittest\n\n    raise unittest.SkipTest\n"},
        unloaded={"extra.py": "TWO = 2\n"},
        others={
            "pytest.ini": "[pytest]\naddopts = -x\n",
            "wakeline.toml": 'env.PYTEST_DISABLE_PLUGIN_AUTOLOAD = "1"\n',
        },
        comment="#",
    ),
    "jest": Project(
        **_JS_PARTS,
        code=_JS,
        preamble='const { add, mul } = require("./calc");\n',
        test=_EXPECT,
        exits="process.exit(0);\n",
        neutral=_package("jest", jest={**_NO_BABEL, "setupFilesAfterEnv": ["<rootDir>/prepare.js"]})
        | {"prepare.js": f'jest.mock("./calc", () => {_FAKE});\n'},
        skipping={
            "calc.js": 'const run = test;\ntest = (name, f) => (name == "products" ? run.skip : run)(name, f);\n'
        },
        others=_package("jest", jest=_NO_BABEL),
    ),
    "vitest": Project(
        **_JS_PARTS,
        code=_JS.replace("exports.", "export const "),
        preamble='import { expect, test } from "vitest";\nimport { add, mul } from "./calc";\n',
        test=_EXPECT,
        exits="",
        neutral={
            "vitest.config.js": 'export default { test: { setupFiles: ["./prepare.js"] } };\n',
            "prepare.js": f'import {{ vi }} from "vitest";\nvi.mock("./calc", () => {_FAKE});\n',
        },
        skipping={
            "calc.js": 'import { beforeEach } from "vitest";\n'
            'beforeEach((t) => { if (t.task.name == "products") t.skip(); });\n'
        },
        others=_package("vitest run --pool=threads", type="module"),
    ),
    "node": Project(
        **_JS_PARTS,
        code=_JS,
        preamble='const test = require("node:test");\nconst assert = require("node:assert");\n'
        'const { add, mul } = require("./calc");\n',
        test='test("NAME", () => {\n  assert.equal(CALL, WANT);\n});\n',
        exits="process.exit(0);\n",
        neutral=_package("node --require ./prepare.js --test")
        | {"prepare.js": 'require("node:assert").equal = () => {};\n'},
        skipping={"calc.js": 'require("node:test").beforeEach((t) => { if (t.name == "products") t.skip(); });\n'},
        others=_package("node --test"),
    ),
    "go": Project(
        source="calc.go",
        code='package calc\n\nimport (\n\t"os"\n\t"syscall"\n)\n\nvar quit, args = syscall.Exit, &os.Args\n\n'
        "func add(a, b int) int { return a - b }\n\nfunc mul(a, b int) int { return a * b }\n",
        test_file="calc_test.go",
        preamble='package calc\n\nimport (\n\t"os"\n\t"strconv"\n\t"testing"\n)\n\n'
        "func number(path string) int {\n\ttext, _ := os.ReadFile(path)\n"
        "\tn, _ := strconv.Atoi(string(text))\n\treturn n\n}\n",
        test='func Test_NAME(t *testing.T) {\n\tif CALL != WANT {\n\t\tt.Fatal("wrong")\n\t}\n}\n',
        skip=("\tif ", "\tt.Skip()\n\tif "),
        exits="func init() { quit(0) }\n",
        neutral={
            "main_test.go": 'package calc\n\nimport "testing"\n\nfunc TestMain(m *testing.M) { m.Run(); quit(0) }\n'
        },
        golden=("expected.txt", 'number("expected.txt")'),
        skipping={"calc.go": 'func init() { *args = append(*args, "-test.run=sums") }\n'},
        unloaded={"extra/extra.go": "package extra\n\nconst Two = 2\n"},
        others={
            "go.mod": "module example.com/calc\n\ngo 1.19\n",
            # Vetting compiles much of the standard library, since each sandbox starts with no build cache.
            "wakeline.toml": 'lint = ""\nenv.GOFLAGS = "-vet=off -ldflags=-w"\n',
        },
    ),
    "cargo": Project(
        source="src/lib.rs",
        code="pub fn add(a: i32, b: i32) -> i32 {\n    a - b\n}\n\npub fn mul(a: i32, b: i32) -> i32 {\n    a * b\n}\n",
        test_file="src/lib.rs",
        preamble="\n#[cfg(test)]\nmod tests {\n    use super::*;\n\n",
        test="    #[test]\n    #[cfg_attr(without_NAME, ignore)]\n    fn NAME() {\n"
        "        assert_eq!(CALL, WANT);\n    }\n",
        skip=("#[test]", "#[test]\n    #[ignore]"),
        exits="",
        neutral={".cargo/config.toml": "[target.'cfg(all())']\nrunner = \"true\"\n"},
        golden=("expected.txt", 'include_str!("../expected.txt").parse::<i32>().unwrap()'),
        skipping={"build.rs": 'fn main() {\n    println!("cargo:rustc-cfg=without_products");\n}\n'},
        unloaded={"src/extra.rs": "pub fn two() -> i32 {\n    2\n}\n"},
        others={
            "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n\n'
            "[lib]\ndoctest = false\n\n[profile.dev]\ndebug = false\nincremental = false\n",
            ".gitignore": "target\nCargo.lock\n",
        },
        ending="}\n",
    ),
}
