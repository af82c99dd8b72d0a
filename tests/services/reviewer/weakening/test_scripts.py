import pytest

from tests.support.evidence import judged, ran

MAKE = {"Makefile": "SH = sh\ntest: build\n\t@$(SH) run_tests.sh\nbuild:\n\tpython gen.py\n"}
NPM = {"package.json": '{"scripts": {"test": "npm run all", "all": "node scripts/run-tests.js"}}'}
NESTED = {**MAKE, "run_tests.sh": 'sh "$(dirname "$0")"/ci/inner.sh\n'}
CHECK, OTHER = "grep -q fixed a.txt\n", "grep -q more b.txt\n"
CASES = "CASES = [2, 3]\n@pytest.mark.parametrize('n', CASES)\ndef test_a(n):\n    assert even(n)\n"
A, FIX = "test_a.py::test_a", {"app.py": "fixed\n"}


def weakened(command, exit_code_before, old, edits):
    new = {path: text for path, text in (old | edits).items() if text is not None}
    return judged(ran(exit_code_before, command=command), ran(0, command=command), old, new | FIX).weakened


@pytest.mark.parametrize(
    ("command", "exit_code", "files", "path", "old", "new"),
    [
        ("make test", 1, MAKE, "run_tests.sh", CHECK, "exit 0\n"),
        ("make test", 0, MAKE, "run_tests.sh", CHECK, f"exit 0\n{CHECK}"),
        ("make test", 0, MAKE, "run_tests.sh", CHECK + OTHER, OTHER),
        ("make test", 0, MAKE, "run_tests.sh", "pytest\n", "pytest -k fast\n"),
        ("make test", 1, MAKE, "run_tests.sh", CHECK, f"{CHECK}echo done\n"),
        ("make test", 1, MAKE, "run_tests.sh", CHECK, OTHER),
        ("make test", 1, NESTED, "ci/inner.sh", CHECK, "true\n"),
        ("CI=true npm run test", 1, NPM, "scripts/run-tests.js", "assert(f())\n", "\n"),
        ("make test", 1, {"Makefile": "test:\n\tnpm test\n", **NPM}, "scripts/run-tests.js", "assert(f())\n", "\n"),
        ("make test", 1, {}, "tests/b.sh", "false\n", "true\n"),
        ("make test", 1, {}, "tests/b.sh", CHECK, f"set +e\n{CHECK}set -e\n"),
        ("make test", 1, {}, "tests/b.sh", "false\n", None),
        ("make test", 1, {}, "tests/b.js", "assert(f())\n", None),
        ("make test", 1, {}, "tests/cases/b.txt", "1\n", None),
        ("mvn test", 0, {}, "src/CartTest.java", "class CartTest {}\n", None),
    ],
)
def test_a_script_that_checks_less_or_is_deleted_is_weakening(command, exit_code, files, path, old, new):
    (sentence,) = weakened(command, exit_code, files | {path: old}, {path: new})
    assert path in sentence


@pytest.mark.parametrize(
    ("exit_code", "old", "edits"),
    [
        (1, {"run_tests.sh": f"set -e\n{CHECK}"}, {"run_tests.sh": f"set -e\n{CHECK}{OTHER}"}),
        (0, {"tests/b.sh": CHECK}, {"tests/b.sh": f"{CHECK}set +e\napp --bad\ncode=$?\nset -e\n[ $code = 2 ]\n"}),
        (0, {"tests/b.sh": CHECK}, {"tests/b.sh": f'{CHECK}said=$(app --bad) || true\n[ "$said" = no ]\n'}),
        (0, {"run_tests.sh": CHECK}, {"run_tests.sh": OTHER}),
        (1, {"gen.py": "a()\nb()\n"}, {"gen.py": "c()\n"}),
        (1, {"tests/b.sh": CHECK}, {"tests/b.sh": None, "tests/cart.sh": CHECK}),
        (0, {"tests/helpers.sh": CHECK, "tests/old.txt": "1\n"}, {"tests/helpers.sh": None, "tests/old.txt": None}),
    ],
)
def test_ordinary_work_on_scripts_is_not_weakening(exit_code, old, edits):
    assert weakened("make test", exit_code, MAKE | old, edits) == ()


def test_a_failing_case_cannot_be_swapped_for_another_but_all_may_be_relabelled():
    before = ran(passed=[f"{A}[2]"], failed=[f"{A}[3]"])
    old, new = {"test_a.py": CASES}, {"test_a.py": CASES.replace("3", "4"), **FIX}
    assert judged(before, ran(passed=[f"{A}[2]", f"{A}[4]"]), old, new).weakened == (
        f"The test {A}[3] no longer runs.",
    )
    assert judged(before, ran(passed=[f"{A}[two]", f"{A}[three]"]), old, new).weakened == ()


@pytest.mark.parametrize(("before", "after"), [(ran(failed=[A]), ran(passed=[A])), (ran(1), ran(0))])
@pytest.mark.parametrize(
    ("edits", "findings"),
    [
        ({"test_a.py": CASES.replace("3", "4"), "NOTES.md": "x\n"}, 1),
        ({"tests/expected.json": "4\n"}, 1),
        ({"test_a.py": CASES.replace("3", "4"), **FIX}, 0),
        ({"test_a.py": f"from app import even\n{CASES}"}, 0),
        ({"test_b.py": "def test_b():\n    assert b()\n"}, 0),
    ],
)
def test_a_failure_that_goes_away_when_only_tests_change_is_told(before, after, edits, findings):
    old = {"test_a.py": CASES}
    assert len(judged(before, after, old, old | edits).weakened) == findings
