"""What is read from reports and from printed lines, and what a runner is told so that it runs single tests."""

import json

import pytest

from wakeline.services.workspace.checks import suite_run
from wakeline.services.workspace.checks.hooks.compiled import _GoEvents
from wakeline.services.workspace.checks.reports import UNREADABLE, from_hook, from_junit, is_the_projects_own
from wakeline.services.workspace.checks.runner_output import from_output

CARGO = "running 2 tests\ntest src/lib.rs - f (line 10) ... FAILED\ntest src/lib.rs - f (line 3) ... ok\n"
NOISY = "running 1 test\ntest a ... noise\nok\n\ntest result: ok. 1 passed\n"
CTEST = "1/2 Test #1: a b .....   Passed    0.00 sec\n2/2 Test #2: c ....***Exception: SegFault  0.01 sec\n"
MESON = "1/2 p / a OK   0.01s\n2/2 p:s / b FAIL  0.01s   exit status 1\nSummary of Failures:\n2/2 p:s / b FAIL  0.01s\n"


@pytest.mark.parametrize(
    ("output", "tests", "stopped"),
    [
        (CARGO, [("src/lib.rs - f", "passed"), ("src/lib.rs - f", "failed")], False),
        (NOISY, [("a", "passed")], False),
        (f"{NOISY}error: test failed, to rerun pass `--lib`\n", [("a", "passed")], True),
        ("running 2 tests\ntest a ... ok\ntest b ... ", [("a", "passed")], True),
        (CTEST, [("a b", "passed"), ("c", "failed")], False),
        (CTEST.replace("/2", "/3"), [("a b", "passed"), ("c", "failed")], True),
        (MESON, [("p / a", "passed"), ("p:s / b", "failed")], False),
    ],
)
def test_printed_results_say_whether_they_are_all(output, tests, stopped):
    found = from_output(output, ["src/lib.rs"])
    assert ([test[:2] for each in found for test in each.tests], any(each.stopped for each in found)) == (
        tests,
        stopped,
    )


def test_a_tree_with_no_rust_may_print_what_cargo_does():
    assert from_output("running 3 tests\n", ["a.py"]) == []


@pytest.mark.parametrize(("action", "stopped"), [("pass", False), ("fail", True)])
def test_go_has_stopped_at_a_panic_only_if_the_package_fails(action, stopped):
    heard = [{"Action": "output", "Test": "T", "Output": "panic: x\n"}, {"Action": action}]
    events = _GoEvents(wants_json=False, is_verbose=False)
    list(events.as_asked_for(json.dumps(each | {"Package": "m"}).encode() for each in heard))

    assert events.stopped == stopped


def test_junit_of_any_dialect_is_read():
    report = """\ufeff<?xml version="1.0"?>\r\n<testsuites><testsuite name="all"><testsuite name="inner">
        <testcase classname="A" name="flaky"><flakyFailure type="E"/></testcase>
        <testcase classname="A" name="off" status="notrun"/>
        <testcase classname="A" name="later"><skipped/></testcase>
        <testcase classname="B" name=""><error message="why"/></testcase>
    </testsuite></testsuite><testcase name="bare"/></testsuites>"""
    expected = [("A::flaky", "passed"), ("A::off", "skipped"), ("A::later", "skipped"), ("B", "failed")]
    found = from_junit(report.encode()).tests
    assert ([test[:2] for test in found], found[3].message) == ([*expected, ("bare", "passed")], "why")


@pytest.mark.parametrize("read", [from_hook, from_junit])
@pytest.mark.parametrize("content", [b"", b"<testsuite><testcase", b"<html/>", b'{"tests": [["a", "fine"]]}'])
def test_a_report_that_cannot_be_read_counts_as_a_run_that_stopped(read, content):
    assert read(content) == UNREADABLE


def test_the_reports_of_a_build_that_a_test_started_are_not_the_projects():
    assert is_the_projects_own("/target/r/core/target/surefire-reports/TEST-a.xml", "/target/r")
    assert not is_the_projects_own("/r/target/it/demo/target/surefire-reports/TEST-a.xml", "/r")


def test_java_chooses_a_method_where_its_name_is_sure_and_else_its_class():
    only = ["a.B::adds()", "a.C::adds(int)[1]", "a.D$Inner::adds"]
    assert suite_run.options(only, "")["mvn"][0] == "-Dtest=a.B#adds,a.C,a.C$*,a.D,a.D$*"
    assert all(f"Matching('{each}')" in suite_run.gradle_script(only) for each in ("a.B.adds", "a.C*", "a.D*"))
    assert suite_run.options(["A title::it's quoted"], "")["gradle"] == []


def test_ctest_chooses_by_whole_names():
    assert suite_run.options(["a.b", "c"], "")["ctest"] == ["-R", r"^(a\.b|c)$"]
