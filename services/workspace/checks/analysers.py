"""Runs an analyser in a workspace that holds nothing but the tree."""

import asyncio
import posixpath
import shlex
from collections import defaultdict
from collections.abc import Collection

from wakeline.contracts.settings import Analyser
from wakeline.contracts.workspace import Analysis, CommandResult, Remark, Remarks
from wakeline.services.kit.text import one_line
from wakeline.services.workspace.checks.checker import Checker
from wakeline.services.workspace.checks.sarif import read_sarif
from wakeline.services.workspace.sandboxes import output
from wakeline.services.workspace.sandboxes.sandbox import Declined

MAX_TEXT_CHARS = 500
KILLED = 128


async def analyse(checker: Checker, analyser: Analyser) -> Analysis:
    if analyser.format == "exit-code":
        result = await checker.lint(analyser.command)
        return Analysis(result=result, broken=_breakdown(result))
    report = f"{checker.workspace.launch.environ['TMPDIR']}/wakeline.sarif"
    result = await checker.lint(f"exec > {shlex.quote(report)}\n{analyser.command}")
    result = result.model_copy(update={"command": analyser.command})
    if broken := _breakdown(result):
        return Analysis(result=result, broken=broken)
    try:
        found = await asyncio.to_thread(read_sarif, await checker.workspace.sandbox.ask("read", path=report))
    except (Declined, ValueError) as error:
        return Analysis(result=result, broken=one_line(checker.log.secrets.mask(str(error)), MAX_TEXT_CHARS))
    if not found and not result.passed:
        return Analysis(result=result, broken=f"it exited {result.exit_code}, and reported no finding")
    remarks = Remarks(remarks=await _placed(checker, found))
    return Analysis(result=result, remarks=await checker.log.put_text(remarks.model_dump_json()))


def _breakdown(result: CommandResult) -> str | None:
    if result.timed_out:
        return "it timed out"
    return result.cannot_run or (None if 0 <= result.exit_code <= KILLED else "a signal ended it")


async def _placed(checker: Checker, found: list[Remark]) -> tuple[Remark, ...]:
    """Each gets the text of its line, by which it is known again after that line has moved."""
    secrets = checker.log.secrets
    by_file: dict[str, list[Remark]] = defaultdict(list)
    for remark in found:
        by_file[remark.path].append(remark)
    placed = []
    for given, remarks in by_file.items():
        path = _in_the_tree(given, checker.workspace.entries)
        try:
            content = await checker.workspace.sandbox.ask("read", path=given) if given else b""
        except Declined:
            content = b""
        lines = dict(enumerate(content.splitlines(), 1))
        for remark in remarks:
            texts = {
                "rule": remark.rule,
                "path": path,
                "message": remark.message.replace(given, path),
                "source": lines.get(remark.line or 0, b"").decode("utf-8-sig", errors="replace"),
            }
            safe = {key: output.plain(text.encode(errors="replace"), secrets) for key, text in texts.items()}
            placed.append(remark.model_copy(update={key: one_line(text, MAX_TEXT_CHARS) for key, text in safe.items()}))
    return tuple(placed)


def _in_the_tree(path: str, files: Collection[str]) -> str:
    """Where the tree is mounted can differ between two checks, so an absolute path is known by its end."""
    if not path.startswith("/"):
        return path and posixpath.normpath(path)
    parts = posixpath.normpath(path).split("/")
    return next((tail for start in range(len(parts)) if (tail := "/".join(parts[start:])) in files), path)
