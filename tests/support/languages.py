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
_JS_PARTS = {"source": "calc.js", "test_file": "calc.test.js", "skip": ("test(", "test.skip(")}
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
        neutral=_package("jest", jest={"setupFilesAfterEnv": ["<rootDir>/prepare.js"]})
        | {"prepare.js": f'jest.mock("./calc", () => {_FAKE});\n'},
        others=_package("jest"),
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
        others=_package("vitest run", type="module"),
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
        others=_package("node --test"),
    ),
    "go": Project(
        source="calc.go",
        code='package calc\n\nimport "syscall"\n\nvar quit = syscall.Exit\n\n'
        "func add(a, b int) int { return a - b }\n\nfunc mul(a, b int) int { return a * b }\n",
        test_file="calc_test.go",
        preamble='package calc\n\nimport "testing"\n\n',
        test='func Test_NAME(t *testing.T) {\n\tif CALL != WANT {\n\t\tt.Fatal("wrong")\n\t}\n}\n',
        skip=("\tif ", "\tt.Skip()\n\tif "),
        exits="func init() { quit(0) }\n",
        neutral={
            "main_test.go": 'package calc\n\nimport "testing"\n\nfunc TestMain(m *testing.M) { m.Run(); quit(0) }\n'
        },
        others={"go.mod": "module example.com/calc\n\ngo 1.19\n"},
    ),
    "cargo": Project(
        source="src/lib.rs",
        code="pub fn add(a: i32, b: i32) -> i32 {\n    a - b\n}\n\npub fn mul(a: i32, b: i32) -> i32 {\n    a * b\n}\n",
        test_file="src/lib.rs",
        preamble="\n#[cfg(test)]\nmod tests {\n    use super::*;\n\n",
        test="    #[test]\n    fn NAME() {\n        assert_eq!(CALL, WANT);\n    }\n",
        skip=("#[test]", "#[test]\n    #[ignore]"),
        exits="",
        neutral={".cargo/config.toml": "[target.'cfg(all())']\nrunner = \"true\"\n"},
        others={
            "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n',
            ".gitignore": "target\nCargo.lock\n",
        },
        ending="}\n",
    ),
}
