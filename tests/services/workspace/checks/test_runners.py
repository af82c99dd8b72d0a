"""Results by test, and single tests, from the real runners."""

import sys
from dataclasses import replace

import pytest

from tests.support.languages import install_node_modules
from tests.support.repositories import make_repository, plant
from tests.support.suites import SUITES
from wakeline.contracts import workspace as contract
from wakeline.services.reviewer.evidence.runs import Run

CHOSEN_IN_SESSIONS = ("pytest", "unittest", "jest", "vitest", "node", "go")
"""The end-to-end tests count these runners' whole runs, which shows that they can run one test."""
MESSAGES = {
    "pytest": "[2.5]\n    assert 2.5 == 1 (tests/test_a.py:10)",
    "unittest": "test_parts\n    AssertionError: 2 != 1 (api/test_a.py:9)",
    **dict.fromkeys(("jest", "vitest", "mocha", "node"), "FAILED a.test.js > t > twin\n    Error"),
    "go": "FAILED m::TestParts/a_b\n    a_test.go:6: wrong",
    "cargo": "FAILED twin\n    panicked at ",
    "rspec": "> twin\n    RuntimeError",
    "minitest": "FAILED CartTest#test_total\n    Minitest::Assertion: Epic Fail!",
}


async def run(bench, only=()):
    request = contract.ChecksRequested.of(tree=bench.base, test=bench.commands.test, only=only)
    result = (await bench.request(request, contract.ChecksCompleted)).test
    blob = result.results and await bench.log.get(result.results)
    return Run(result, contract.TestResults.model_validate_json(blob).tests if blob else {})


async def start(bench, suite):
    bench.environ |= {"VIRTUAL_ENV": sys.prefix}
    make_repository(bench.repo, suite.files)
    if "package.json" in suite.files:
        install_node_modules(bench.repo)
    await bench.start(test=suite.command, env=suite.env)


@pytest.mark.parametrize("runner", SUITES)
async def test_every_test_is_named_and_one_can_run_alone(bench, runner):
    suite = SUITES[runner]
    await start(bench, suite)

    whole = await run(bench)

    assert (whole.tests, whole.result.stopped_early) == (suite.tests, False), whole.result.output
    assert whole.result.exit_code in (1, 2, 101) and sum(whole.result.counts.values()) == len(suite.tests)
    assert MESSAGES[runner] in whole.result.report.partition("\n\n")[0]
    if runner not in CHOSEN_IN_SESSIONS:
        chosen = next(iter(suite.tests))
        assert (await run(bench, (chosen,))).tests == {chosen: "passed"}


async def test_a_runner_is_found_behind_a_launcher_that_puts_it_in_its_own_place(bench):
    suite = SUITES["mocha"]
    launcher = "process.argv[1] = require.resolve('mocha/bin/_mocha'); require('module').runMain();"
    await start(
        bench, replace(suite, files=suite.files | {"launch.cjs": launcher}, command="node launch.cjs a.test.js")
    )

    whole = await run(bench)

    assert whole.tests == suite.tests, whole.result.output


CLEAN = """const seen = JSON.stringify(process.env);
it("is clean", () => {
  if (/wakeline-[0-9a-f]{8}/.test(seen + JSON.stringify(process.env))) throw new Error("It sees a hook.");
});"""
TWO_MOCHAS = """const Mocha = require("mocha");
const both = ["a.test.js", "b.test.js"].map((file) => new Mocha().addFile(file));
Promise.all(both.map((mocha) => mocha.loadFilesAsync())).then(() => both.forEach((mocha) => mocha.run()));"""
VITEST_POOLS = """import { startVitest } from "vitest/node";
for (const pool of ["forks", "threads"])
  await (await startVitest("test", ["a."], { run: true, globals: true, pool })).close();"""


async def test_runners_that_a_script_calls_as_libraries_show_tests_none_of_our_variables(bench):
    files = {"a.test.js": CLEAN, "b.test.js": CLEAN, "mochas.cjs": TWO_MOCHAS, "pools.mjs": VITEST_POOLS}
    command = "node_modules/.bin/vitest -v && JEST_WORKER_ID=1 node mochas.cjs && node pools.mjs"
    await start(bench, replace(SUITES["mocha"], files=SUITES["mocha"].files | files, command=command))

    whole = await run(bench)

    assert whole.tests == {"a.test.js > is clean": "passed", "b.test.js > is clean": "passed"}, whole.result.output
    assert whole.result.passed, whole.result.output


async def test_a_failing_runner_without_a_report_is_not_hidden_by_one_that_has_one(bench):
    plant(bench.repo, {"node_modules/ava/cli.js": "process.exit(1)"})
    files = {"a.test.js": "require('node:test')('a', () => {})", ".gitignore": "node_modules", "package.json": "{}"}
    reportless = "node node_modules/ava/cli.js"
    await bench.start(files, test=f"(node a.test.js; {reportless}) && ({reportless})")

    beside, alone = (await run(bench)).parts

    assert (beside.named("failed"), beside.result.stopped_early) == (["ava"], True)
    assert (alone.tests, alone.result.stopped_early) == ({}, False)


@pytest.mark.parametrize(("code", "names"), [(0, []), (1, ["test_a.A.test_a"])])
async def test_a_runner_that_is_cut_short_never_passes_on_what_was_reported(bench, code, names):
    case = "import os, unittest\nclass A(unittest.TestCase):\n    def test_a(self): "
    files = {"test_a.py": f"{case}...", "test_b.py": f"{case}os._exit({code})"}
    await bench.start(files, test="python3 -m unittest test_a && python3 -m unittest test_b")

    cut = await run(bench)

    assert (list(cut.tests), cut.result.stopped_early) == (names, True)


async def test_the_projects_own_sitecustomize_still_loads(bench):
    files = {"lib/sitecustomize.py": "print('ours')", "test_a.py": ""}
    await bench.start(files, test="PYTHONPATH=lib python3 -m unittest")

    result = (await run(bench)).result

    assert "ours" in result.output and result.no_tests


JUNIT = """<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="a.CartTest" tests="2" skipped="0" failures="1" errors="0">
  <testcase name="adds" classname="a.CartTest" time="0.0"/>
  <testcase name="totals" classname="a.CartTest" time="0.0"><failure message="no">trace</failure></testcase>
</testsuite>
"""
JAVA = {"a.CartTest::adds": "passed", "a.CartTest::totals": "failed"}


@pytest.mark.parametrize(
    ("build_file", "folder", "test_report"),
    [
        ("pom.xml", "core/target/surefire-reports", None),
        ("build.gradle.kts", "core/build/test-results/test", None),
        ("composer.json", "out/unit", "out/**/*.xml"),
    ],
)
async def test_only_a_junit_report_that_the_run_wrote_counts(bench, build_file, folder, test_report):
    files = {build_file: "", "given": JUNIT, f"{folder}/TEST-old.xml": JUNIT.replace("Cart", "Old")}
    await bench.start(files, test=f"(cp given {folder}/TEST-new.xml; exit 1) && (true)", test_report=test_report)

    whole = await run(bench)

    assert [part.tests for part in whole.parts] == [JAVA, {}]
