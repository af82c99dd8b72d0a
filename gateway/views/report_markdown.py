"""A batch's report as Markdown. What people and models wrote stays text."""

from collections.abc import Iterable, Iterator

from wakeline.contracts.gateway import BatchReport, NextStep, ReportEntry
from wakeline.gateway.github.markdown import as_code, as_text


def markdown_of(report: BatchReport) -> str:
    blocks = [f"# Report of {report.batch_id}", f"{report.headline}. Cost: {as_text(report.cost)}."]
    if report.standing:
        blocks += [f"**Not running.** {as_text(report.standing)}", "\n".join(_steps(report.next, ""))]
    warnings = [f"- ⚠️ {as_text(each.sentence)}" for each in report.conflicts]
    warnings += [f"- Note: {as_text(each)}" for each in report.unchecked]
    if warnings:
        blocks += ["## Conflicts between branches", "\n".join(warnings)]
    for section in report.sections:
        lines = (line for entry in section.entries for line in _entry(entry))
        blocks += [f"## {section.heading} ({len(section.entries):,})", "\n".join(lines)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _entry(entry: ReportEntry) -> Iterator[str]:
    facts = [entry.ended_as, entry.branch and as_code(entry.branch), *map(as_text, entry.facts)]
    facts += [entry.session_id and f"session {as_code(entry.session_id)}"]
    facts += [entry.pull_request_url and f"pull request {as_code(entry.pull_request_url)}"]
    about = ", ".join(filter(None, facts))
    yield f"- **{entry.item_id}** {as_text(entry.title)}" + (f" ({about})" if about else "")
    yield from (f"  - Why: {as_text(each)}" for each in entry.why)
    yield from (f"  - Concern: {as_text(each.line)}" for each in entry.concerns)
    yield from _steps(entry.next, "  ")


def _steps(steps: Iterable[NextStep], indent: str) -> Iterator[str]:
    return (f"{indent}- Run {as_code(step.command)}: {as_text(step.purpose[:100])}" for step in steps)
