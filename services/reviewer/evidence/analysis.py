"""What an analyser says of a change: only what it finds after the change, and did not find before."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from wakeline.contracts.check_results import AnalyserRemark
from wakeline.contracts.project_commands import Analyser
from wakeline.contracts.workspace import ChecksCompleted, Diff
from wakeline.services.kit.failures import clip_output
from wakeline.services.kit.text import one_line

MAX_SHOWN = 30
MAX_OUTPUT_CHARS = 3000
MAX_COMPARED = 50
SAME_LINE = 0.8
"""How alike two texts must be to count as one line that was edited."""


@dataclass(frozen=True)
class AnalyserRun:
    checks: ChecksCompleted
    remarks: Sequence[AnalyserRemark]

    @property
    def broken(self) -> str | None:
        return self.checks.analysis.broken if self.checks.analysis else "its sandbox could not be set up"

    @property
    def passed(self) -> bool:
        return self.checks.analysis is not None and self.checks.analysis.result.passed

    @property
    def output(self) -> str:
        return self.checks.analysis.result.output.strip() if self.checks.analysis else ""


@dataclass(frozen=True)
class AnalysisReport:
    sentence: str
    details: Sequence[str] = ()
    is_fault: bool = False
    is_unknown: bool = False


def report(name: str, analyser: Analyser, before: AnalyserRun, after: AnalyserRun, diff: Diff) -> AnalysisReport:
    subject = f"Analyser {name}"
    printed = clip_output(after.output, MAX_OUTPUT_CHARS).splitlines()
    if after.broken and before.broken:
        return AnalysisReport(
            f"{subject} is broken, as it was before, so nothing is known: {after.broken}.", is_unknown=True
        )
    if after.broken:
        sentence = f"{subject} worked before this change, and is broken now: {after.broken}."
        return AnalysisReport(sentence, printed, is_fault=True, is_unknown=True)
    if analyser.format == "exit-code":
        if after.passed:
            return AnalysisReport(f"{subject} passes.")
        if before.passed:
            return AnalysisReport(f"{subject} passed before this change, and fails now.", printed, is_fault=True)
        old = set(map(_without_numbers, before.output.splitlines()))
        lines = [one_line(line, 300) for line in after.output.splitlines() if _without_numbers(line) not in old]
        sentence = f"{subject} fails, and did not pass before either, so it decides nothing."
        return AnalysisReport(sentence + " New in its output:" * bool(lines), _first(lines))
    if before.broken and after.remarks:
        changed = [file.path for file in diff.files]
        near = [each for each in after.remarks if any(f"/{path}".endswith(f"/{each.path}") for path in changed)]
        sentence = f"{subject} was broken before this change, so its findings in the changed files may be old."
        return AnalysisReport(sentence, _shown(near), is_unknown=True)
    if not (new := introduced(before.remarks, after.remarks)):
        return AnalysisReport(f"{subject} finds nothing new.")
    sentence = f"{subject} has {len(new):,} new finding{'s' * (len(new) > 1)}."
    return AnalysisReport(sentence, _shown(new), is_fault=any(each.is_problem for each in new))


def introduced(before: Sequence[AnalyserRemark], after: Sequence[AnalyserRemark]) -> list[AnalyserRemark]:
    """The findings that are new. Each old one matches one at most: in place, moved, or on a line that was edited."""
    keys: tuple[Callable[[AnalyserRemark], Hashable], ...] = (
        lambda each: (_identity(each), each.source, each.path, each.line),
        lambda each: (_identity(each), each.source, each.path),
        lambda each: (_identity(each), each.source),
        lambda each: (_identity(each), each.path),
    )
    old, new = list(before), list(after)
    for key in keys:
        waiting: dict[Hashable, list[AnalyserRemark]] = defaultdict(list)
        for remark in old:
            waiting[key(remark)].append(remark)
        new = [remark for remark in new if not _take_match(remark, waiting[key(remark)])]
        old = [remark for group in waiting.values() for remark in group]
    return new


def _take_match(remark: AnalyserRemark, candidates: list[AnalyserRemark]) -> bool:
    for index, old in enumerate(candidates[:MAX_COMPARED]):
        if old.source == remark.source or SequenceMatcher(None, old.source, remark.source).ratio() >= SAME_LINE:
            del candidates[index]
            return True
    return False


def _identity(remark: AnalyserRemark) -> Hashable:
    """Messages quote line numbers and their own file's name, and both change when code moves."""
    return remark.rule, remark.level, _without_numbers(remark.message.replace(remark.path, ""))


def _without_numbers(text: str) -> str:
    return re.sub(r"\b\d+\b", "0", text)


def _shown(remarks: Sequence[AnalyserRemark]) -> list[str]:
    ordered = sorted(remarks, key=lambda each: (not each.is_problem, each.path, each.line or 0))
    return _first([f"{each.place}: {each.level} {each.rule}: {each.message}" for each in ordered])


def _first(lines: list[str]) -> list[str]:
    return lines if len(lines) <= MAX_SHOWN else [*lines[:MAX_SHOWN], f"And {len(lines) - MAX_SHOWN:,} more."]
