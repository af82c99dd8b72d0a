"""Evidence for the tester, made from short descriptions of two runs and two trees."""

from wakeline.contracts.check_results import CommandResult
from wakeline.contracts.project_commands import Commands
from wakeline.contracts.split import Split
from wakeline.contracts.workspace import ChecksCompleted, Diff, FileDiff, Mix
from wakeline.services.reviewer.evidence.claims import ChosenKind
from wakeline.services.reviewer.evidence.examination import Examination, JudgedChange, TaskPart
from wakeline.services.reviewer.evidence.experiments import Experiments, Outcome, RunsNeeded
from wakeline.services.reviewer.evidence.tester import CheckInputs, judge
from wakeline.services.workspace.checks.parts import as_one
from wakeline.services.workspace.checks.reports import count
from wakeline.services.workspace.checks.runner_output import found_no_tests
from wakeline.services.workspace.split.trees import hunks

OLD, NEW = "a" * 40, "d" * 40


def ran(exit_code=None, *, passed=(), failed=(), skipped=(), command="pytest", output="", **fields):
    tests = dict.fromkeys(passed, "passed") | dict.fromkeys(failed, "failed") | dict.fromkeys(skipped, "skipped")
    exit_code = int(bool(failed)) if exit_code is None else exit_code
    counts = count(tests.values()) if tests else None
    result = CommandResult(command=command, exit_code=exit_code, seconds=9, output=output, counts=counts, **fields)
    return result.model_copy(update={"no_tests": found_no_tests(result, output)}), tests or None


def in_groups(**runs):
    """What `ran` gives, for a command with a group in each of these folders."""
    commands = {folder: f"cd {folder} && {result.command}" for folder, (result, _) in runs.items()}
    parts = [result.model_copy(update={"command": commands[folder]}) for folder, (result, _) in runs.items()]
    tests = {f"{folder}/{name}": status for folder, (_, its) in runs.items() for name, status in (its or {}).items()}
    return as_one(" && ".join(f"({command})" for command in commands.values()), parts), tests or None


def diff_of(old, new):
    files = [
        FileDiff(
            path=path,
            status="added" if path not in old else "deleted" if path not in new else "modified",
            added=new.get(path, "").count("\n"),
            removed=old.get(path, "").count("\n"),
        )
        for path in sorted({*old, *new})
        if old.get(path) != new.get(path)
    ]
    return Diff(files=files, file_count=len(files), patch="0" * 64)


def split_of(old, new, **fields):
    """By default, of a change that leaves the test side alone."""
    pieces = tuple(hunk for path in new for hunk in hunks(path, old.get(path, ""), new[path]))
    trees = {
        "old_tests": NEW,
        "old_tests_at_least": NEW,
        "new_tests": OLD,
        "new_tests_and_files": fields.get("new_tests", OLD),
    }
    rest = {"only_documentation": False, "hunks": pieces, "packages": (), "built_sources": ()}
    return Split(mix=Mix(before=OLD, after=NEW), diff=diff_of(old, new), **trees | rest | fields)


def judged(before, after, old=None, new=None, *, lint=(None, None), **fields):
    outcomes = [
        Outcome(ChecksCompleted(check_id="c", tree="0" * 40, test=test, lint=linted), tests or {})
        for (test, tests), linted in zip((before, after), lint, strict=True)
    ]
    defaults = {"patch": "", "must_pass": (), "must_improve": False, "last_attempt": False}
    return judge(CheckInputs(*outcomes, split_of(old or {}, new or {}), **defaults | fields)).finished()


def concluded(
    split,
    answer,
    *,
    kind=None,
    stage="task",
    repeat=1,
    test="pytest",
    counterexamples=(),
    more=lambda _: {},
    **commands,
):
    """The judgement, and the checks that it asked for. `answer` gives what `ran` gives, for a request.

    `more` gives other fields of that request's result.
    """
    outcomes, asked = {}, []
    experiments = Experiments(split, Commands(test=test, **commands), outcomes)
    change = JudgedChange(
        stage, "", [TaskPart("T1", ChosenKind(kind, "the plan"), experiments)], counterexamples=counterexamples
    )
    while True:
        try:
            return Examination(change, experiments, "", repeat).conclude().judgement, asked
        except RunsNeeded as needs:
            for check in dict.fromkeys(needs.checks):
                asked.append(check)
                result, tests = answer(check)
                results = (
                    {"test": result.model_copy(update={"command": check.test}), "lint": None}
                    if check.test
                    else {"test": None, "lint": None, "command" if check.command else "lint": result}
                )
                outcomes[check.check_id] = Outcome(
                    ChecksCompleted(**check.subject, **results | more(check)), tests or {}
                )
