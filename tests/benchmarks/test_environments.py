"""The environments benchmark is only as good as its readiness to call two runs different."""

import pytest

from tests.benchmarks.environments.comparison import difference
from tests.benchmarks.environments.reports import read_reports
from tests.benchmarks.environments.runs import Run

OUTSIDE = Run(
    "jest", 0, tests=[["passed", "cart", "adds"], ["passed", "cart", "adds twice"], ["skipped", "till", "adds"]]
)
SAME = {"a.js > cart > adds twice": "passed", "a.js > cart > adds": "passed", "b.js > till > adds": "skipped"}


@pytest.mark.parametrize(
    ("tests", "code", "reason"),
    [
        (SAME, 0, None),
        (SAME, 1, "`npm test` exited with 1"),
        ({}, 0, "no results by test from `npm test`, which exited with 0"),
        (SAME | {"c.js > more": "passed"}, 0, "1 more than outside, from `npm test`"),
        (
            SAME | {"a.js > cart > adds": "skipped", "b.js > till > adds": "passed"},
            0,
            "2 missing or with another status, such as `cart adds` (passed)",
        ),
        (
            {"a.js > cart > adds twice": "passed", "b.js > till > adds": "skipped"},
            0,
            "1 missing or with another status, such as `cart adds` (passed)",
        ),
    ],
)
def test_runs_are_the_same_only_if_each_test_has_a_partner_with_its_status(tests, code, reason):
    inside = Run("npm test", code, tests=[[status, name] for name, status in tests.items()])

    assert difference(OUTSIDE, inside) == reason


def test_neither_the_time_in_a_name_nor_a_modules_words_in_it_make_a_difference():
    outside = [["passed", "align", "align center"], ["passed", "text", "align center"], ["passed", "at 10:23:05"]]
    inside = [["passed", "text::align center"], ["passed", "align::align center"], ["passed", "at 10:41:59"]]

    assert difference(Run("pytest", 0, tests=outside), Run("pytest", 0, tests=inside)) is None


REPORTS = {
    "xml": '<a><testcase name="x"/><testcase name="y"><error/></testcase><testcase name="z"><skipped/></testcase></a>',
    "jest": '{"testResults": [{"assertionResults": [{"ancestorTitles": [], "title": "x", "status": "passed"},'
    '{"ancestorTitles": [], "title": "y", "status": "failed"},'
    '{"ancestorTitles": [], "title": "z", "status": "todo"}]}]}',
    "tap": "    ok 1 - x\n    not ok 2 - y\n    ok 3 - z # SKIP\nnot ok 1 - all\n  ---\n  type: 'suite'\n  ...\n",
    "go": '{"Action": "pass", "Test": "x"}\n{"Action": "fail", "Test": "y"}\n'
    '{"Action": "skip", "Test": "z"}\n{"Action": "fail"}\n',
    "cargo": "test x (line 3) - compile ... ok\ntest y - should panic ... FAILED\ntest z ... ignored, slow\n",
    "rspec": '{"examples": [{"full_description": "x", "status": "passed"},'
    '{"full_description": "y", "status": "failed"}, {"full_description": "z", "status": "pending"}]}',
    "minitest": "A#test_0001_x = noise\n0.00 s = .\nA#test_0002_y = 0.01 s = E\nA#test_0003_z = 0.00 s = S\n",
}


@pytest.mark.parametrize("ending", REPORTS)
def test_each_reader_tells_the_three_statuses_apart(tmp_path, ending):
    (tmp_path / f"report.{ending}").write_text(REPORTS[ending])

    read = [(status, name) for status, *_, name in read_reports(tmp_path)]

    assert read == [("passed", "x"), ("failed", "y"), ("skipped", "z")]
