"""Events on the terminal: a line of progress, or an entry of `wakeline replay` with its text or diff below it."""

from wakeline.cli.terminal.screen import Line, Screen, one_line
from wakeline.contracts import agent, session, workspace
from wakeline.contracts.diffs import read_diff
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.repository import Repository
from wakeline.gateway.views.narration import HEADLINE, PROGRESS, TRACE, narrate

TEXT_LINES = 12
LINE_CHARS = 400
INDENT = " " * 8 + "| "
DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
TONE_STYLES = {"minor": "dim", "good": "green", "warn": "yellow", "bad": "red"}


def progress_line(envelope: Envelope, repository: Repository | None) -> Line | None:
    if (told := narrate(envelope, HEADLINE, repository.base_tree if repository else None)) is None:
        return None
    reason = f": {told.text}" if told.text and told.level == PROGRESS else ""
    return one_line(told.about(told.task_id) + reason, 240), TONE_STYLES.get(told.tone, "")


def show(screen: Screen, envelope: Envelope, task_id: str | None) -> None:
    if (told := narrate(envelope, TRACE)) is None:
        return
    event = envelope.event
    words = one_line(told.about(getattr(event, "agent_id", None) or task_id), 300)
    if isinstance(event, session.Claim | session.RunImported):
        words += f" ({envelope.session_id}, {envelope.time:%Y-%m-%d}, times are UTC)"
    screen.result(f"{envelope.seq:>6} {envelope.time:%H:%M:%S} {words}", TONE_STYLES.get(told.tone, ""))
    if envelope.is_newer_version:
        return
    if isinstance(event, agent.FileEdited):
        show_diff(screen, event.diff)
    if isinstance(event, workspace.FilesEdited):
        show_patch(screen, event.diff)
    show_text(screen, told.text)


def show_text(screen: Screen, text: str, limit: int = TEXT_LINES) -> None:
    lines = text.strip().splitlines()
    if len(lines) > limit + 1:
        lines[limit // 2 : -limit // 2] = [f"… {len(lines) - limit:,} lines …"]
    for line in lines:
        screen.result(INDENT + (line if len(line) <= LINE_CHARS * limit else f"{line[: LINE_CHARS * limit]}…"), "dim")


def show_diff(screen: Screen, diff: str) -> None:
    """One file's hunks, without its header. A change that has none, as to a binary file, shows the header's notes."""
    for file in read_diff(diff):
        lines = [line for hunk in file.hunks for line in (hunk.heading, *hunk.lines) if line]
        show_patch(screen, "\n".join(lines or file.notes))


def show_patch(screen: Screen, patch: str) -> None:
    for line in patch.rstrip("\n").split("\n") if patch else []:
        screen.result(INDENT + line.removesuffix("\r"), DIFF_STYLES.get(line[:1], ""))
