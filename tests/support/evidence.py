"""Evidence for the tester, made from short descriptions of two runs and two trees."""

from wakeline.contracts.workspace import ChecksCompleted, CommandResult, Diff, FileDiff
from wakeline.services.reviewer.tester import Evidence, Side, judge
from wakeline.services.reviewer.weakening.edits import files_to_read
from wakeline.services.reviewer.weakening.reach import follow
from wakeline.services.workspace.checks.results import count, found_no_tests


def ran(exit_code=None, *, passed=(), failed=(), skipped=(), command="pytest", output="", **fields):
    tests = dict.fromkeys(passed, "passed") | dict.fromkeys(failed, "failed") | dict.fromkeys(skipped, "skipped")
    exit_code = int(bool(failed)) if exit_code is None else exit_code
    counts = count(tests) if tests else None
    result = CommandResult(command=command, exit_code=exit_code, seconds=9, output=output, counts=counts, **fields)
    return result.model_copy(update={"no_tests": found_no_tests(result, output)}), tests or None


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


def judged(before, after, old=None, new=None, *, lint=(None, None), unread=(), **fields):
    old, new = old or {}, new or {}
    diff = diff_of(old, new)
    reach = follow(after[0].command if after[0] else "", old)
    wanted = set(files_to_read(diff, reach)) - set(unread)
    sides = [
        Side(
            ChecksCompleted(check_id="c", tree="0" * 40, test=test, lint=linted),
            tests,
            {p: files[p] for p in wanted & set(files)},
        )
        for (test, tests), linted, files in zip((before, after), lint, (old, new), strict=True)
    ]
    defaults = {"patch": "", "must_pass": (), "must_improve": False, "last_attempt": False}
    return judge(Evidence(*sides, diff, reach=reach, **defaults | fields))
