"""Asks the common test runners for a report, and for only some tests, without knowing which one the command starts."""

import json
import posixpath
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

_NODE_HOOK = Path(__file__).with_name("node_runners.cjs")
_PLAIN_CARGO = re.compile(r"cargo (\+\S+ )?test\b[^;&|<>()\n]*")
_PYTEST_WORD = re.compile(r"(?!(and|or|not)$)[\w.+-]+")


@dataclass(frozen=True)
class Invocation:
    command: str
    environ: dict[str, str]
    files: dict[str, bytes]
    """To be written before it starts."""


def pytest_report(folder: str) -> str:
    return f"{folder}/junit.xml"


def node_report(folder: str, number: int) -> str:
    return f"{folder}/report-{number}.json"


def invocation(command: str, environ: Mapping[str, str], folder: str, only: Sequence[str]) -> Invocation:
    """`folder` is for the reports. A runner that cannot choose among its tests runs them all."""
    hook = f"{folder}/{_NODE_HOOK.name}"
    # A run that stops at its first failure would say nothing of the tests after it.
    pytest = [f"--junitxml={pytest_report(folder)}", "--maxfail=0", "--continue-on-collection-errors"]
    added = {
        "PYTEST_ADDOPTS": shlex.join([*pytest, *_for_pytest(only)]),
        "NODE_OPTIONS": f'--require "{hook}"',
        "GOFLAGS": _for_go(only),
    }
    joined = {name: f"{environ.get(name, '')} {value}".strip() for name, value in added.items() if value}
    titles = [name.split(" > ") for name in only]
    chosen = {
        "titles": [parts[-1] for parts in titles],
        "nested": sorted({title for parts in titles for title in parts}),
        "files": sorted({posixpath.basename(parts[0]) for parts in titles if len(parts) > 1}),
    }
    files = {hook: _NODE_HOOK.read_bytes(), f"{folder}/chosen.json": json.dumps(chosen).encode()}
    return Invocation(_for_cargo(command, only), {**environ, **joined}, files)


def _for_pytest(only: Sequence[str]) -> list[str]:
    words = dict.fromkeys(re.split(r"::|/", name.partition("[")[0])[-1] for name in only)
    return ["-k", " or ".join(words)] if words and all(map(_PYTEST_WORD.fullmatch, words)) else []


def _for_go(only: Sequence[str]) -> str:
    found = [re.fullmatch(r"\S+::((?:Test|Example|Fuzz)\w*)(/\S*)?", name) for name in only]
    names = dict.fromkeys(each[1] for each in found if each)
    return f"-run=^({'|'.join(names)})$" if found and all(found) else ""


def _for_cargo(command: str, only: Sequence[str]) -> str:
    """An example in a comment is named `FILE - ITEM`, or by its file alone."""
    if not (only and _PLAIN_CARGO.fullmatch(command.strip())):
        return command
    words = dict.fromkeys(name.removesuffix(" -").rpartition(" - ")[2].split()[0] for name in only)
    return f"{command.strip()}{'' if ' -- ' in command else ' --'} {shlex.join(words)}"
