"""A batch's report in the terminal."""

from rich.text import Text

from wakeline.cli.terminal.board import style_of
from wakeline.cli.terminal.outcome import show_steps
from wakeline.cli.terminal.screen import Screen, one_line
from wakeline.contracts.gateway import BatchReport, ReportEntry

REASON_CHARS = 500


def show(screen: Screen, report: BatchReport) -> None:
    """The totals come last, where a long report leaves them on the screen."""
    width = max((len(entry.item_id) for section in report.sections for entry in section.entries), default=0)
    for section in report.sections:
        screen.result(f"{section.heading} ({len(section.entries):,})", f"bold {style_of(section.group)}")
        for entry in section.entries:
            _entry(screen, entry, width)
        screen.result("")
    if report.conflicts or report.unchecked:
        screen.result("Conflicts between branches", "bold yellow")
        for sentence in [*(each.sentence for each in report.conflicts), *report.unchecked]:
            screen.result(f"  {one_line(sentence, 2000)}")
        screen.result("")
    screen.result(f"{report.batch_id}: {report.headline}", "bold")
    screen.result(f"Cost: {report.cost}")
    if report.standing:
        screen.result(one_line(report.standing, REASON_CHARS), "yellow")
        show_steps(screen, report.next, "  ")


def _entry(screen: Screen, entry: ReportEntry, width: int) -> None:
    indent = " " * (width + 4)
    facts = one_line(", ".join(filter(None, [entry.ended_as, *entry.facts, entry.session_id])), 300)
    line = Text.assemble(
        (f"  {entry.item_id:{width}}  ", "bold"), one_line(entry.title), (facts and f"  ({facts})", "dim")
    )
    screen.out.print(line, soft_wrap=True)
    for where in filter(None, (entry.branch and f"Branch: {entry.branch}", entry.pull_request_url)):
        screen.result(indent + one_line(where, REASON_CHARS))
    for reason in (*entry.why, *(each.line for each in entry.concerns)):
        screen.result(f"{indent}- {one_line(reason, REASON_CHARS)}")
    show_steps(screen, entry.next, indent)
