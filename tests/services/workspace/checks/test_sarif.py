import json

import pytest

from wakeline.contracts.check_results import AnalyserRemark, Analysis, CommandResult
from wakeline.contracts.workspace import ChecksCompleted, ChecksRequested
from wakeline.services.workspace.checks.analysers import read_sarif
from wakeline.services.workspace.checks.handler import CheckCache

RULE = {"id": "R1", "defaultConfiguration": {"level": "note"}, "messageStrings": {"m": {"text": "{0} is unused"}}}


def log(**run):
    return json.dumps({"version": "2.1.0", "runs": [{"tool": {"driver": {"rules": [RULE]}}, **run}]}).encode()


def test_a_result_is_filled_in_from_its_rule_and_its_artifact():
    place = {"physicalLocation": {"artifactLocation": {"index": 0}, "region": {"startLine": 4}}}
    content = log(
        results=[{"ruleIndex": 0, "message": {"id": "m", "arguments": ["x"]}, "locations": [place]}],
        artifacts=[{"location": {"uri": "a%20b.py", "uriBaseId": "SRC"}}],
        originalUriBaseIds={"SRC": {"uri": "file:///project/"}},
    )
    expected = AnalyserRemark(rule="R1", level="note", message="x is unused", path="/project/a b.py", line=4)
    assert read_sarif(b"\xef\xbb\xbf" + content) == [expected]


def test_passes_are_no_findings_and_only_an_accepted_suppression_counts():
    variants = [{"kind": "pass"}, {"suppressions": [{"kind": "inSource"}]}, {"suppressions": [{"status": "rejected"}]}]
    found = read_sarif(log(results=[{"message": {"text": "So."}, **each} for each in variants]))
    assert [each.level for each in found] == ["suppressed", "warning"]


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"[]",
        b'{"version": "2.1.0", "runs": []}',
        log(results=[])[:-5],
        log(),
        log(results=[7]),
        log(results=[], invocations=[{"executionSuccessful": False}]),
        log(results=[], invocations=[{"toolExecutionNotifications": [{"level": "error", "message": {"text": "No."}}]}]),
    ],
)
def test_a_log_that_vouches_for_nothing_is_never_clean(content):
    with pytest.raises(ValueError, match=r"^its? "):
        read_sarif(content)


class Blobs:
    async def get_text(self, digest):
        return '{"remarks": []}'

    async def put_text(self, text):
        return "0" * 64


@pytest.mark.parametrize(("fields", "is_kept"), [({"remarks": "0" * 64}, True), ({"broken": "no"}, False), ({}, False)])
async def test_only_a_conclusive_analysis_is_kept_for_later_sessions(tmp_path, fields, is_kept):
    passes, request = CheckCache(Blobs(), tmp_path), ChecksRequested.of(tree="0" * 40, test=None)
    analysis = Analysis(result=CommandResult(command="x", exit_code=1, seconds=0, output=""), **fields)
    await passes.store(
        "key", ChecksCompleted(**request.subject, test=None, lint=None, analysis=analysis), is_base=False
    )
    kept = await passes.find("key", request)
    assert (kept and kept.analysis) == (analysis if is_kept else None)
