"""What the paths of a change say about the suite, in any language."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import PurePosixPath

from wakeline.contracts.workspace import Diff, FileDiff
from wakeline.services.reviewer.flags import listed
from wakeline.services.reviewer.runs import Run
from wakeline.services.reviewer.weakening.runner_config import ChangedFile, statements

_OF_THE_SUITE = re.compile(
    r"(^|/)(tests?|specs?|__tests__|__snapshots__|testdata)/|(^|/)(test[_-][^/]*|(conf)?tests?\.\w+)$"
    r"|([._-](tests?|spec)|[a-z](Tests?|Spec))\.\w+$|\.(t|bats)$"
)
_CODE = re.compile(r"\.((ba)?sh|bats|t|py|[cm]?[jt]s|rb|php|pl|lua|exs|java|kt|scala|cs|swift|c|cc|cpp|zig|dart|hs|R)$")
_SUPPORT = re.compile(r"(?i)helper|support|fixture|util|common|mock|fake|stub|factor(y|ies)|setup|conftest|__init__")
_PROSE = re.compile(r"\.(md|rst)$")
_BUILT_FROM = {
    (".so", ".node"): (".c", ".h", ".cc", ".cpp", ".cxx", ".hpp", ".pyx", ".pxd", ".pxi", ".rs", ".f90"),
    ("_pb2.py", ".pb.go"): (".proto",),
}
_NOT_BUILT_IN = re.compile(r"(^|/)(examples?|samples?|docs?|bench(es|marks?)?|fixtures?|testdata)/")
_IMPORT = re.compile(r"\s*(import |from \S+ import |use |(const|let|var) [^=]+= require\([^()]*\);?$)")


def holds_tests(path: str) -> bool:
    return bool(_OF_THE_SUITE.search(path) and _CODE.search(path) and not _SUPPORT.search(path))


def deleted_unseen(before: Run, after: Run, diff: Diff, parsed: Collection[str]) -> Iterator[str]:
    """Deleted tests that neither the results nor the `parsed` files' declarations can show."""
    if before.tests or before.has_no_tests:
        return
    added = [file for file in diff.files if file.status == "added" and _OF_THE_SUITE.search(file.path)]
    for file in diff.files:
        if file.status != "deleted" or file.path in parsed:
            continue
        # A data file can be a test case too, which shows when the failure goes with it.
        took_the_failure = before.red and not after.red and _is_case(file.path)
        if not (holds_tests(file.path) or took_the_failure):
            continue
        if successor := next((new for new in added if _could_be_moved(file, new)), None):
            added.remove(successor)
        else:
            yield f"{file.path} was deleted, and the test command does not name the tests that it runs."


def not_rebuilt(after: Run, diff: Diff) -> Iterator[str]:
    """Changes that the tests cannot have seen, because they ran on a build from before."""
    for products, sources in _BUILT_FROM.items():
        old = [path for path in (after.result.old_builds if after.result else ()) if path.endswith(products)]
        changed = [file.path for file in diff.files if file.path.endswith(sources)]
        # A folder such as `examples` counts only where a module was built inside it.
        changed = [path for path in changed if not (aside := _NOT_BUILT_IN.search(path)) or _has_any(aside, old)]
        if old and changed:
            yield (
                f"{listed(changed, 3)} changed, but the tests ran on the checkout's earlier build of {listed(old, 3)}. "
                "The test command has to build it."
            )


def _has_any(folder: re.Match[str], paths: Sequence[str]) -> bool:
    return any(folder[2] in path.split("/") for path in paths)


def _is_case(path: str) -> bool:
    return bool(_OF_THE_SUITE.search(path)) and not _CODE.search(path) and not _PROSE.search(path)


def _could_be_moved(old: FileDiff, new: FileDiff) -> bool:
    was, now = PurePosixPath(old.path), PurePosixPath(new.path)
    return was.name == now.name or (was.suffix == now.suffix and new.added >= old.removed)


def passing_without_a_fix(
    before: Run, after: Run, diff: Diff, changes: Sequence[ChangedFile], new_tests: Collection[str]
) -> Iterator[str]:
    """A failure that went away though the code under test is the same. `new_tests` are files that declare tests."""
    files = [file for file in diff.files if not _PROSE.search(file.path)]
    if diff.file_count > len(diff.files) or not all(_OF_THE_SUITE.search(file.path) for file in files):
        return
    harmless = {change.path for change in changes if _without_imports(change.before) == _without_imports(change.after)}
    harmless |= {file.path for file in files if file.status == "added" and file.path in new_tests}
    if not (suspects := [file.path for file in files if file.path not in harmless]):
        return
    cause = f"failed before and passes now, but only tests were changed: {listed(suspects, 5)}."
    if before.tests:
        fixed = [name for name in before.named("failed") if after.tests.get(name) == "passed"]
        yield from (f"The test {name} {cause}" for name in fixed if not before.failed_to_load(name))
    elif before.red and after.green:
        yield f"The test command {cause}"


def _without_imports(text: str) -> list[str]:
    return [line for line in statements(text) if not _IMPORT.match(line)]
