"""Readers of runners' reports. They share nothing with Wakeline's, so that a mistake is not made twice.

Each yields a test's status, then the parts of its name that any other report of that test would also give.
"""

import json
import re
from xml.etree import ElementTree

TAP_TEST = re.compile(r"^( *)(ok|not ok) \d+ - (.*?)( # (?:SKIP|TODO).*)?\n((?:\1  ---\n(?:.*\n)*?\1  \.\.\.$)?)", re.M)
CARGO_TEST = re.compile(
    r"^test (.+?)(?: \(line \d+\))?(?: - (?:compile(?: fail)?|should panic))? \.\.\. (ok|FAILED|ignored)", re.M
)
MINITEST_TEST = re.compile(r"^(.+?)#(test_.*?) = (?s:.*?)\d+\.\d+ s = ([.FES])$", re.M)


def junit(text):
    for case in ElementTree.fromstring(text).iter("testcase"):
        tags = {child.tag for child in case}
        status = "failed" if tags & {"failure", "error"} else "skipped" if "skipped" in tags else "passed"
        yield status, case.get("classname", "").rpartition(".")[2], case.get("name")


def jest(text):
    for file in json.loads(text)["testResults"]:
        for test in file["assertionResults"]:
            status = test["status"] if test["status"] in ("passed", "failed") else "skipped"
            yield status, *test["ancestorTitles"], test["title"]


def tap(text):
    for _, verdict, name, directive, details in TAP_TEST.findall(text):
        if "type: 'suite'" not in details:
            yield "skipped" if directive else "passed" if verdict == "ok" else "failed", name


def go(text):
    statuses = {"pass": "passed", "fail": "failed", "skip": "skipped"}
    for event in (json.loads(line) for line in text.split("\n") if line.startswith("{")):
        if "Test" in event and event["Action"] in statuses:
            yield statuses[event["Action"]], event["Test"]


def cargo(text):
    for name, verdict in CARGO_TEST.findall(text):
        yield {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}[verdict], name


def rspec(text):
    for example in json.loads(text)["examples"]:
        status, own = example["status"].replace("pending", "skipped"), example.get("description", "")
        if own.startswith(("is expected ", "example at ")):
            # RSpec made this description up as the example ran, so Wakeline names the example by its place.
            yield status, example["full_description"].removesuffix(own), "example " + example["id"].rpartition("[")[2]
        else:
            yield status, example["full_description"]


def minitest(text):
    for group, name, mark in MINITEST_TEST.findall(text):
        yield {".": "passed", "S": "skipped"}.get(mark, "failed"), group, re.sub(r"^test_\d{4}_", "", name)


READERS = {".xml": junit, **{f".{reader.__name__}": reader for reader in (jest, tap, go, cargo, rspec, minitest)}}


def read_reports(folder):
    files = sorted(file for file in folder.rglob("*") if file.suffix in READERS)
    return [list(test) for file in files for test in READERS[file.suffix](file.read_text(errors="replace"))]
