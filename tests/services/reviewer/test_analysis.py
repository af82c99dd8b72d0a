import pytest

from wakeline.contracts.check_results import AnalyserRemark, Analysis, CommandResult
from wakeline.contracts.project_commands import Analyser
from wakeline.contracts.workspace import ChecksCompleted, Diff, FileDiff
from wakeline.services.reviewer.evidence.analysis import AnalyserRun, introduced, report

FILE = FileDiff(path="a.py", status="modified", added=1, removed=0)
DIFF = Diff(files=(FILE,), file_count=1, patch="0" * 64)


def remark(**changes):
    usual = {"rule": "S307", "level": "error", "message": "eval, as on line 3", "source": "total = eval(price_text)"}
    return AnalyserRemark(**{**usual, "path": "a.py", "line": 5, **changes})


def reading(*remarks, code=0, broken=None):
    analysis = Analysis(result=CommandResult(command="x", exit_code=code, seconds=0, output=""), broken=broken)
    return AnalyserRun(ChecksCompleted(check_id="c", tree="0" * 40, test=None, lint=None, analysis=analysis), remarks)


@pytest.mark.parametrize(
    "change", [{"line": 50, "message": "eval, as on line 48"}, {"path": "b.py"}, {"source": "sum = eval(price_text)"}]
)
def test_a_finding_that_was_moved_renamed_or_lightly_edited_is_not_new(change):
    assert introduced([remark()], [remark(**change)]) == []


@pytest.mark.parametrize("change", [{"line": 1}, {"path": "b.py"}])
def test_a_copy_of_an_old_finding_is_new(change):
    assert introduced([remark()], [remark(**change), remark()]) == [remark(**change)]


def test_mending_one_finding_does_not_excuse_another():
    other = remark(source="run(eval(request.body))")
    assert introduced([remark()], [other]) == [other]


@pytest.mark.parametrize(
    ("format", "before", "after", "is_fault", "is_unknown"),
    [
        ("sarif", reading(), reading(remark()), True, False),
        ("sarif", reading(), reading(remark(level="note")), False, False),
        ("sarif", reading(), reading(broken="it timed out"), True, True),
        ("sarif", reading(broken="it timed out"), reading(broken="it timed out"), False, True),
        ("sarif", reading(broken="it timed out"), reading(remark()), False, True),
        ("exit-code", reading(), reading(code=1), True, False),
        ("exit-code", reading(code=1), reading(code=1), False, False),
    ],
)
def test_what_counts_against_a_change(format, before, after, is_fault, is_unknown):
    found = report("scan", Analyser(command="x", format=format), before, after, DIFF)
    assert (found.is_fault, found.is_unknown) == (is_fault, is_unknown)
