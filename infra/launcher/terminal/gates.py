"""Shows a gate, and asks the person at the terminal for their answer."""

import asyncio
import os
import sys
import termios

from rich.console import Console
from rich.syntax import Syntax

from wakeline.contracts.conductor import GateOpened
from wakeline.contracts.planner import TaskSpec
from wakeline.gateway.client import Client
from wakeline.gateway.wording import plain
from wakeline.launcher.terminal.evidence import show_expectations
from wakeline.launcher.terminal.screen import one_line, styled

MAX_HIGHLIGHTED_CHARS = 200_000


async def show(console: Console, client: Client, gate: GateOpened) -> None:
    patch = plain(await client.blob_text(gate.diff.patch)).rstrip("\n") if gate.diff else ""
    console.print()
    console.print(styled(f"Gate {gate.gate_id}: {one_line(gate.title, 300)}", "bold yellow"), soft_wrap=True)
    if gate.text.strip():
        console.print(styled(gate.text.strip()), soft_wrap=True)
    for task in gate.tasks:
        _show_task(console, task)
    if patch:
        small = len(patch) <= MAX_HIGHLIGHTED_CHARS
        highlighted = Syntax("", "diff", theme="ansi_dark").highlight(patch) if small else styled(patch)
        console.print()
        console.print(highlighted, soft_wrap=True)
    show_expectations(console, gate.evidence)
    for flag in gate.flags:
        console.print(styled(f"Look closely: {flag}", "bold red"), soft_wrap=True)


async def ask(console: Console, gate: GateOpened) -> tuple[bool, str]:
    """Gives whether it is approved, and the comment. Raises `EOFError` when the person closes the input."""
    # Keys that were pressed before this gate was on the screen are no answer to it.
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    while True:
        if gate.kind == "question":
            prompt = 'Your answer, or "cancel" to drop the task: ' if gate.by_guardian else "Your answer: "
            if words := await _read_line(console, prompt):
                return (False, "") if gate.by_guardian and words.lower() == "cancel" else (True, words)
            continue
        choice = (await _read_line(console, "Approve? [y]es, [n]o, or Ctrl-C to decide later: ")).lower()
        if choice in ("y", "yes"):
            return True, ""
        if choice in ("n", "no"):
            return False, await _read_line(console, "What should change? ")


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
