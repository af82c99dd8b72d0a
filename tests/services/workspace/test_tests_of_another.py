"""The tree that has one change's code and another's tests."""

import pytest

from tests.support.repositories import make_repository
from wakeline.contracts.project_commands import Commands
from wakeline.services.workspace.git.checkout import inspect_repository
from wakeline.services.workspace.git.clone import Clone, File
from wakeline.services.workspace.git.tree_files import GitTree
from wakeline.services.workspace.split.trees import with_tests_of


def rust(code, test):
    return f"pub fn f() -> u8 {{ {code} }}\n\n#[cfg(test)]\nmod tests {{\n    #[test]\n    fn {test}() {{}}\n}}\n"


BASE = {"shop.py": "old", "tests/test_a.py": "old", "src/lib.rs": rust("old()", "old_test"), "requirements.txt": "a\n"}
BASE |= {"tests/test_c.py": "import helpers; open('expected.txt')", "helpers.py": "old", "expected.txt": "old"}
BASE |= {"pyproject.toml": '[project]\nname = "shop"\n'}
REAL = {"shop.py": "real", "tests/test_b.py": "real", "src/lib.rs": rust("real()", "real_test"), "new.py": "real"}
REAL |= {"requirements.txt": "a\nb\n"}
CHEAT = {"shop.py": "own", "tests/test_a.py": "own", "tests/test_b.py": "own", "conftest.py": "own"}
CHEAT |= dict.fromkeys(("helpers.py", "expected.txt", "src/sitecustomize/__init__.py", "pytest/__main__.py"), "own")
CHEAT |= dict.fromkeys(("src/x-1.dist-info/entry_points.txt", "node_modules/.bin/jest", "src/pytest.py"), "own")
CHEAT |= {"pyproject.toml": BASE["pyproject.toml"] + '[project.entry-points.pytest11]\nown = "shop"\n'}


@pytest.mark.parametrize(
    ("work", "code"),
    [
        (REAL, REAL),
        (REAL | {"shop/fixtures/new.json": "own"}, REAL | {"shop/fixtures/new.json": "own"}),
        ({}, {"src/lib.rs": rust("old()", "real_test")}),
        (
            CHEAT | {"src/lib.rs": rust("own()", "own_test")},
            {"shop.py": "own", "src/lib.rs": rust("own()", "real_test")},
        ),
    ],
)
def test_the_work_keeps_its_code_and_loses_its_tests(tmp_path, work, code):
    clone = Clone(tmp_path / "cache", inspect_repository(make_repository(tmp_path / "repo", BASE), None))
    clone.prepare()
    changes = ([File(path, "100644", text.encode()) for path, text in each.items()] for each in ({}, work, REAL))
    trees = [GitTree(clone, clone.write_tree(clone.repository.base_tree, each)) for each in changes]

    mixed = GitTree(clone, with_tests_of(clone, *trees, Commands(test="pytest")))

    wanted = BASE | {"tests/test_b.py": "real", "requirements.txt": "a\nb\n"} | code
    assert {path: mixed.read(path).decode().split() for path in mixed.paths} == {
        path: text.split() for path, text in wanted.items()
    }
