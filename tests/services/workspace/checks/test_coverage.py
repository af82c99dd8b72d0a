import pytest

from wakeline.services.workspace.checks.runner_output import read_coverage


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("Name    Stmts   Miss  Cover\ncart.py    10      5    50%\nTOTAL      40      5    88%\n", 88),
        ("TOTAL     40      5     12      2  84.62%\n", 84.62),
        ("File      | % Stmts | % Branch | % Funcs | % Lines |\nAll files |   91.3 |   75 |  100 |  90 |\n", 91.3),
        ("Statements   : 66.67% ( 4/6 )\nBranches     : 50% ( 1/2 )\n", 66.67),
        ("PASS\ncoverage: 72.5% of statements\nok  \tshop\t0.002s\tcoverage: 72.5% of statements\n", 72.5),
        ("ok  \ta\t0.1s\tcoverage: 10.0% of statements\nok  \tb\t(cached)\tcoverage: 90.0% of statements\n", None),
        ("ok  \ta\t0.1s\tcoverage: 10.0% of statements\ntotal:\t\t(statements)\t41.0%\n", 41),
        ("|| src/lib.rs: 3/4\n75.00% coverage, 3/4 lines covered\n", 75),
        ("TOTAL   20   4   80.00%   5   0   100.00%   30   3   90.00%   0   0   -\n", 90),
        ("test_a.py ..   [100%]\nE  assert 'TOTAL 1 1 50%' == ''\n2 passed in 0.1s\n", None),
        ("TOTAL 1 1 400%\n", None),
    ],
)
def test_only_a_reported_total_counts(output, expected):
    assert read_coverage(output) == expected


async def test_a_check_reports_its_coverage(bench):
    await bench.start({"a": ""}, test=r"printf '\e[32mAll files\e[0m | 62.5 | 50 |\n'", lint="true")
    checks = await bench.check(bench.base)
    assert (checks.test.coverage, checks.lint.coverage) == (62.5, None)
