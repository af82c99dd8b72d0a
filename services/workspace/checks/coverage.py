"""The share of the code that the tests ran, where their output says it."""

import re

_NUMBER = r"(\d{1,3}(?:\.\d+)?)"
_TOTALS = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        # llvm-cov, whose columns are regions, functions and lines
        rf"^TOTAL(?: +\d+ +\d+ +(?:[\d.]+%|-)){{2}} +\d+ +\d+ +{_NUMBER}%",
        # coverage.py
        rf"^TOTAL(?: +\d+){{2,4}} +{_NUMBER}% *$",
        # istanbul's table and summary, as jest, vitest and c8 print them
        rf"^All files *\| *{_NUMBER} *\|",
        rf"^Statements +: {_NUMBER}% ",
        # tarpaulin
        rf"^{_NUMBER}% coverage, \d+/\d+ lines covered",
        # go tool cover -func
        rf"^total:\s+\(statements\)\s+{_NUMBER}%",
    )
]
_GO_PACKAGE = re.compile(rf"(?m)^(?:ok +\t\S+\t\S+\t|\t\S+\t+)coverage: {_NUMBER}% of statements")
_GO_RUN = re.compile(rf"(?m)^coverage: {_NUMBER}% of statements")


def read_coverage(output: str) -> float | None:
    """The last total. Go gives a figure for each package and no sizes, so several packages have no total."""
    totals = [(found.start(), found[1]) for pattern in _TOTALS for found in pattern.finditer(output)]
    of_go = {*_GO_PACKAGE.findall(output), *_GO_RUN.findall(output)}
    figure = max(totals)[1] if totals else of_go.pop() if len(of_go) == 1 else None
    return float(figure) if figure and float(figure) <= 100 else None
