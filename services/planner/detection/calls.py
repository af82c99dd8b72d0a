"""Follows a step through scripts, targets and wrappers, down to the programs that it starts."""

from dataclasses import dataclass

from wakeline.services.planner.detection.files import Files
from wakeline.services.planner.detection.sources import just, make, nox, package_scripts, python_scripts, tox, wrappers
from wakeline.services.planner.detection.steps import TOO_INVOLVED, Call, Step

MAX_DEPTH = 16
MAX_CALLS = 5_000

_READERS = (
    *(source.started_by for source in (package_scripts, make, just, tox, nox, python_scripts)),
    wrappers.started_by_script,
    wrappers.started_by_wrapper,
)


def follow(files: Files, step: Step) -> Call:
    return _Follower(files).follow(step, ())


@dataclass
class _Follower:
    files: Files
    calls: int = 0

    def follow(self, step: Step, callers: tuple[tuple[str, str], ...]) -> Call:
        self.calls += 1
        if (step.folder, step.line) in callers:
            return Call(step, ())
        if len(callers) > MAX_DEPTH or self.calls > MAX_CALLS:
            return Call(step.running([TOO_INVOLVED]))
        if not (started := next(filter(None, (read(self.files, step) for read in _READERS)), None)):
            return Call(step)
        name, steps = started
        return Call(step, tuple(self.follow(each, (*callers, (step.folder, step.line))) for each in steps), name)
