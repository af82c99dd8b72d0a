"""Shows a gate with its plan, diff and changed tests, and asks the person at the terminal for their answer."""

import asyncio
import os
import sys
import termios
import tty
from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from wakeline.cli.terminal.screen import one_line, styled
from wakeline.contracts.concerns import Concern
from wakeline.contracts.conductor import GateOpened
from wakeline.contracts.evidence import Evidence
from wakeline.contracts.planner import TaskSpec
from wakeline.gateway.client import Client
from wakeline.gateway.views.wording import expectation_heading, plain

MAX_HIGHLIGHTED_CHARS = 200_000


async def show(console: Console, client: Client, gate: GateOpened) -> None:
    patch = plain(await client.patch_text(gate.diff.patch)).rstrip("\n") if gate.diff else ""
    console.print()
    console.print(styled(f"Gate {gate.gate_id}: {one_line(gate.title, 300)}", "bold yellow"), soft_wrap=True)
    if gate.text.strip():
        console.print(styled(gate.text.strip()), soft_wrap=True)
    for task in gate.tasks:
        _show_task(console, task)
    if patch:
        small = len(patch) <= MAX_HIGHLIGHTED_CHARS
        highlighted = _highlighted(patch) if small else styled(patch)
        console.print()
        console.print(highlighted, soft_wrap=True)
    show_expectations(console, gate.evidence)
    for flag in gate.flags:
        console.print(styled(f"Look closely: {flag}", "bold red"), soft_wrap=True)
    show_concerns(console, gate.concerns)


def _highlighted(patch: str) -> Text:
    from rich.syntax import Syntax  # It imports Pygments, which most commands never need.

    return Syntax("", "diff", theme="ansi_dark").highlight(patch)


async def ask(console: Console, gate: GateOpened) -> tuple[bool, str] | None:
    """Gives whether it is approved and the comment, or None to give up. Raises `EOFError` when the input is closed."""
    # Keys that were pressed before this gate was on the screen are no answer to it, and nor is the rest of their line.
    if _drop_typed_keys():
        await _read_line(console, "You were typing when this came. Press Enter to drop that line: ")
    if gate.kind == "question":
        return await _ask_question(console, gate)
    while True:
        prompt = (
            f"{'Waive' if gate.counterexamples else 'Approve'}? [y]es, [n]o, [g]ive up, or Ctrl-C to decide later: "
        )
        match (await _read_line(console, prompt)).lower():
            case "y" | "yes":
                return True, ""
            case "n" | "no" if gate.kind == "host":
                return False, await _read_line(console, "A comment (optional): ")
            case "n" | "no":
                if reason := await _read_line(console, "What should change? "):
                    return False, reason
                console.print(styled("Nothing is recorded: a rejection needs a reason.", "yellow"))
            case "g" | "give up" if await confirm(console, "Cancel the session? Its work can be had as a branch."):
                return None


async def _ask_question(console: Console, gate: GateOpened) -> tuple[bool, str]:
    prompt = 'Your answer, or "cancel" to drop the task: ' if gate.by_guardian else "Your answer: "
    while not (words := await _read_line(console, prompt)):
        pass
    return (False, "") if gate.by_guardian and words.lower() == "cancel" else (True, words)


async def confirm(console: Console, question: str) -> bool:
    return (await _read_line(console, f"{question} [y/N]: ")).lower() in ("y", "yes")


def _drop_typed_keys() -> bool:
    """Discards pending input, and says if it ended mid-line. Only a non-canonical terminal gives such a line."""
    usual, by_key = termios.tcgetattr(sys.stdin), termios.tcgetattr(sys.stdin)
    by_key[tty.LFLAG] &= ~termios.ICANON
    by_key[tty.CC][termios.VMIN] = by_key[tty.CC][termios.VTIME] = 0
    termios.tcsetattr(sys.stdin, termios.TCSANOW, by_key)
    try:
        typed = os.read(sys.stdin.fileno(), 65536)
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, usual)
    return bool(typed.rpartition(b"\n")[2].strip(b"\0 "))


def _show_task(console: Console, task: TaskSpec) -> None:
    after = f" (after {', '.join(task.depends_on)})" if task.depends_on else ""
    console.print(styled(f"\n{task.id}  {one_line(task.title, 200)}{after}", "bold"), soft_wrap=True)
    for line in (*task.description.splitlines(), *(f"- {criterion}" for criterion in task.acceptance)):
        console.print(styled(f"    {line}"), soft_wrap=True)


async def _read_line(console: Console, prompt: str) -> str:
    """Unlike `input` in a thread, this can be cancelled when the gate is answered from somewhere else."""
    console.print(styled(prompt, "bold"), end="")
    loop = asyncio.get_running_loop()
    typed = asyncio.Event()
    loop.add_reader(sys.stdin, typed.set)
    try:
        await typed.wait()
        line = os.read(sys.stdin.fileno(), 65536)
    except asyncio.CancelledError:
        console.print()
        raise
    finally:
        loop.remove_reader(sys.stdin)
    if not line:
        console.print()
        raise EOFError
    return line.decode(errors="replace").strip()


def show_concerns(console: Console, concerns: Sequence[Concern]) -> None:
    if concerns:
        console.print(styled("Concerns:", "bold yellow"))
    for concern in concerns:
        console.print(styled(f"  {concern.line}", "yellow"), soft_wrap=True)


def show_expectations(console: Console, evidence: Evidence | None) -> None:
    """The existing tests that a change alters, each with its diff."""
    for changed in evidence.changed_expectations if evidence else ():
        console.print(styled(f"\n{one_line(expectation_heading(changed), 1000)}", "bold"), soft_wrap=True)
        console.print(_highlighted(plain(changed.diff)), soft_wrap=True, end="")
