"""New syntax errors in Python. Ruff must agree with the compiler, which knows no Python newer than itself."""

import ast
import json
import subprocess
import textwrap
import threading
import warnings
from collections.abc import Callable

from ruff import find_ruff_bin  # type: ignore[import-untyped]

from wakeline.services.workspace.tools.syntax_advice.fault import Fault

_RUFF = "check --isolated --no-cache --ignore-noqa --select F701,F702,F706 --target-version py311 --output-format json"
_RUFF_SECONDS = 10
_ONLY_NEWER = "on Python 3.11"
"""Ruff says so of syntax that a later Python has."""
_compiling = threading.Lock()


def in_file(before: str, after: str) -> list[Fault]:
    return _added(_file_faults, before, after)


def in_cell(before: str, after: str) -> list[Fault]:
    """In a notebook, IPython's magics and shell commands are valid too."""
    return _added(_cell_faults, before, after)


def _added(faults_in: Callable[[str], list[Fault]], before: str, after: str) -> list[Fault]:
    """Only the first, since one mistake can cause many."""
    if not (faults := faults_in(after)):
        return []
    old = faults_in(before)
    old_lines, lines = (dict(enumerate(text.split("\n"), 1)) for text in (before, after))
    known, reasons = {old_lines.get(each.line) for each in old}, {each.reason for each in old}
    elsewhere = (fault for fault in faults if lines.get(fault.line) not in known)
    return [fault for fault in elsewhere if len(faults) > len(old) or fault.reason not in reasons][:1]


def _file_faults(text: str) -> list[Fault]:
    """The compiler words an error best, but it stops at the first, which may be only newer syntax."""
    if not (first := _compiler_fault(text)):
        return []
    if not _compiler_fault(text, ast.PyCF_ONLY_AST):
        return [first]
    found = _ruff_faults("a.py", text)
    faults = [fault for fault in found if _ONLY_NEWER not in fault.reason]
    return [first, *faults[1:]] if faults and faults == found else faults


def _cell_faults(source: str) -> list[Fault]:
    source = textwrap.dedent(source.replace("\r\n", "\n"))
    if source.lstrip().startswith("%%") or not _compiler_fault(source):
        return []
    cell: object = {"cell_type": "code", "execution_count": None, "metadata": {}, "outputs": [], "source": source}
    notebook = json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 4})
    return [fault for fault in _ruff_faults("a.ipynb", notebook) if _ONLY_NEWER not in fault.reason]


def _compiler_fault(text: str, flags: int = 0) -> Fault | None:
    try:
        with _compiling, warnings.catch_warnings(action="ignore"):
            compile(text, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT | flags, dont_inherit=True)
    except SyntaxError as error:
        return Fault(error.lineno or 1, error.offset or 0, error.msg[:200], is_certain=True)
    except (ValueError, RecursionError, MemoryError):
        return None
    return None


def _ruff_faults(name: str, text: str) -> list[Fault]:
    """None are known if Ruff itself fails."""
    try:
        command = [find_ruff_bin(), *_RUFF.split(), "--stdin-filename", name]
        ran = subprocess.run(command, input=text.encode(), capture_output=True, timeout=_RUFF_SECONDS, env={}, cwd="/")
    except (OSError, subprocess.TimeoutExpired):
        return []
    return [
        Fault(each["location"]["row"], each["location"]["column"], each["message"][:200], is_certain=True)
        for each in json.loads(ran.stdout or "[]")
    ]
