"""Runs a static analyser on a clean copy of a tree, and reads the findings from its SARIF 2.1.0 log."""

import asyncio
import json
import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Collection
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from wakeline.contracts.check_results import AnalyserRemark, Analysis, CommandResult, Remarks
from wakeline.contracts.project_commands import Analyser
from wakeline.services.kit.text import one_line
from wakeline.services.workspace.checks.checker import Checker
from wakeline.services.workspace.sandboxes import output
from wakeline.services.workspace.sandboxes.sandbox import Declined

MAX_TEXT_CHARS = 500
KILLED = 128
_NO_PROBLEM = ("pass", "notApplicable")

Json = dict[str, Any]


async def analyse(checker: Checker, analyser: Analyser) -> Analysis:
    if analyser.format == "exit-code":
        result = await checker.lint(analyser.command)
        return Analysis(result=result, broken=_why_broken(result))
    report = f"{checker.workspace.launch.environ['TMPDIR']}/wakeline.sarif"
    result = await checker.lint(f"exec > {shlex.quote(report)}\n{analyser.command}")
    result = result.model_copy(update={"command": analyser.command})
    if broken := _why_broken(result):
        return Analysis(result=result, broken=broken)
    try:
        found = await asyncio.to_thread(read_sarif, await checker.workspace.sandbox.ask("read", path=report))
    except (Declined, ValueError) as error:
        return Analysis(result=result, broken=one_line(checker.log.secrets.mask(str(error)), MAX_TEXT_CHARS))
    if not found and not result.passed:
        return Analysis(result=result, broken=f"it exited {result.exit_code}, and reported no finding")
    remarks = Remarks(remarks=await _with_source_lines(checker, found))
    return Analysis(result=result, remarks=await checker.log.put_text(remarks.model_dump_json()))


def _why_broken(result: CommandResult) -> str | None:
    if result.timed_out:
        return "it timed out"
    return result.cannot_run or (None if 0 <= result.exit_code <= KILLED else "a signal ended it")


async def _with_source_lines(checker: Checker, found: list[AnalyserRemark]) -> tuple[AnalyserRemark, ...]:
    """Adds to each finding the text of its line, which identifies the finding after the line has moved."""
    secrets = checker.log.secrets
    by_file: dict[str, list[AnalyserRemark]] = defaultdict(list)
    for remark in found:
        by_file[remark.path].append(remark)
    placed = []
    for given, remarks in by_file.items():
        path = _in_the_tree(given, checker.workspace.entries)
        content = (await checker.read(given) if given else None) or b""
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
    """Makes a path relative. The mount point can differ between checks, so an absolute path is matched by its end."""
    if not path.startswith("/"):
        return path and posixpath.normpath(path)
    parts = posixpath.normpath(path).split("/")
    return next((tail for start in range(len(parts)) if (tail := "/".join(parts[start:])) in files), path)


def read_sarif(content: bytes) -> list[AnalyserRemark]:
    """Raises ValueError for a bad log. Paths stay as the analyser gave them: absolute, or relative to where it ran."""
    try:
        log = json.loads(content)
    except (ValueError, RecursionError):
        raise ValueError("its stdout is not JSON" if content.strip() else "it printed no SARIF") from None
    try:
        if log["version"] != "2.1.0" or not log["runs"]:
            raise ValueError("its output is not a SARIF 2.1.0 log with a run")
        return [remark for run in log["runs"] for remark in _of_run(run)]
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"its output is not valid SARIF 2.1.0 ({type(error).__name__}: {error})") from None


def _of_run(run: Json) -> list[AnalyserRemark]:
    for invocation in run.get("invocations") or ():
        kinds = ("toolExecutionNotifications", "toolConfigurationNotifications")
        errors = [note for kind in kinds for note in invocation.get(kind) or () if note.get("level") == "error"]
        if errors or invocation.get("executionSuccessful") is False:
            cause = f": {errors[0]['message'].get('text', '')}" if errors else ""
            raise ValueError(f"its SARIF says that the analysis failed{cause}")
    if not isinstance(run.get("results"), list):
        raise ValueError("its SARIF has a run with no list of results")
    rules = run["tool"]["driver"].get("rules") or []
    by_id = {rule["id"]: rule for rule in rules}
    remarks = []
    for result in run["results"]:
        if result.get("kind") not in _NO_PROBLEM and result.get("baselineState") != "absent":
            reference = result.get("rule") or {}
            name, index = result.get("ruleId") or reference.get("id"), result.get("ruleIndex", reference.get("index"))
            rule = rules[index] if not name and index in range(len(rules)) else by_id.get(name, {})
            remarks.append(_remark(run, result, name or rule.get("id", ""), rule))
    return remarks


def _remark(run: Json, result: Json, name: str, rule: Json) -> AnalyserRemark:
    place = (result.get("locations") or [{}])[0].get("physicalLocation") or {}
    usual = (rule.get("defaultConfiguration") or {}).get("level", "warning")
    level = result.get("level") or (usual if result.get("kind", "fail") == "fail" else "none")
    statuses = [suppression.get("status", "accepted") for suppression in result.get("suppressions") or ()]
    return AnalyserRemark(
        rule=name,
        level="suppressed" if set(statuses) == {"accepted"} else "note" if level == "none" else level,
        message=_message(result["message"], rule),
        path=_path(run, place.get("artifactLocation") or {}),
        line=(place.get("region") or {}).get("startLine"),
    )


def _message(message: Json, rule: Json) -> str:
    text = message.get("text") or (rule.get("messageStrings") or {}).get(message.get("id"), {}).get("text")
    arguments = {f"{{{index}}}": str(value) for index, value in enumerate(message.get("arguments") or ())}
    return re.sub(r"\{\d+\}", lambda found: arguments.get(found[0], found[0]), text or message.get("id", ""))


def _path(run: Json, location: Json) -> str:
    if "uri" not in location and location.get("index", -1) >= 0:
        location = run["artifacts"][location["index"]]["location"]
    base = (run.get("originalUriBaseIds") or {}).get(location.get("uriBaseId"), {}).get("uri", "")
    return unquote(urlsplit(urljoin(base, location["uri"])).path) if "uri" in location else ""
