"""Reads the findings out of a SARIF 2.1.0 log. One that does not vouch for a whole analysis raises `ValueError`."""

import json
import re
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from wakeline.contracts.workspace import Remark

_NO_PROBLEM = ("pass", "notApplicable")

Json = dict[str, Any]


def read_sarif(content: bytes) -> list[Remark]:
    """Paths are as the analyser gave them: absolute, or relative to where it ran."""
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


def _of_run(run: Json) -> list[Remark]:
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


def _remark(run: Json, result: Json, name: str, rule: Json) -> Remark:
    place = (result.get("locations") or [{}])[0].get("physicalLocation") or {}
    usual = (rule.get("defaultConfiguration") or {}).get("level", "warning")
    level = result.get("level") or (usual if result.get("kind", "fail") == "fail" else "none")
    statuses = [suppression.get("status", "accepted") for suppression in result.get("suppressions") or ()]
    return Remark(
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
