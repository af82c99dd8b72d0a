"""Starts go, cargo, ctest, Maven or Gradle with Wakeline's options, and without its variables."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterable
from typing import Any, NoReturn

from .shared import FOLDER, ReportFile, remove_hook_variables

NOT_FOUND = 127
_GO_STATUSES = {"pass": "passed", "bench": "passed", "fail": "failed", "skip": "skipped"}


def main() -> NoReturn:
    program, *given = sys.argv[1:]
    name = os.path.basename(program).rstrip("w")
    with open(f"{FOLDER}/options.json", encoding="utf-8") as file:
        choice = json.load(file)[name]
    # Python itself adds to `os.environ` in the C locale.
    with open("/proc/self/environ", "rb") as raw:
        environ = dict(os.fsdecode(pair).partition("=")[::2] for pair in raw.read().split(b"\0") if b"=" in pair)
    if name != "cargo" or _subcommand(given) in ("test", "t", "nextest"):
        remove_hook_variables(environ)
    try:
        if name == "go" and _subcommand(given) == "test" and not _has(given, "-c", "-list", "-n"):
            sys.exit(_go_test(given, choice, environ))
        for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored, signal.SIG_DFL)
        os.execvpe(program, [program, *_arguments(name, given, choice)], environ)
    except OSError as error:
        sys.stderr.write(f"{program}: {error.strerror}\n")
        sys.exit(NOT_FOUND)


def _subcommand(given: list[str]) -> str:
    words = (word for before, word in zip(["", *given], given) if before not in ("-C", "-Z", "--config", "--color"))
    return next((word for word in words if not word.startswith(("-", "+"))), "")


def _has(given: list[str], *options: str) -> bool:
    return any(word.partition("=")[0] in options for word in given)


def _arguments(name: str, given: list[str], choice: list[str]) -> list[str]:
    if name == "cargo":
        return _for_cargo(given, choice) if _subcommand(given) in ("test", "t") else given
    has_chosen = _has(given, "-R", "--tests-regex", "-Dtest", "--tests")
    return given if name == "go" or has_chosen else [*choice, *given]


def _for_cargo(given: list[str], choice: list[str]) -> list[str]:
    """Drops `--quiet`, which hides test names, and adds `--no-fail-fast`, so that every target runs."""
    loud = [word for word in given if word not in ("-q", "--quiet", "--no-fail-fast")]
    end = loud.index("--") if "--" in loud else len(loud)
    return [*loud[:end], "--no-fail-fast", "--", *loud[end + 1 :], *choice]


def _go_test(given: list[str], choice: list[str], environ: dict[str, str]) -> int:
    start = given.index("test") + 1
    start += 2 if given[start : start + 1] == ["-C"] else int(_has(given[start : start + 1], "-C"))
    flags = [*given, *environ.get("GOFLAGS", "").split()]
    added = ["-json", *([] if _has(flags, "-run", "--run") else choice)]
    report, events = ReportFile(), _GoEvents(_has(flags, "-json", "--json"), _has(flags, "-v", "--v"))
    with subprocess.Popen(["go", *given[:start], *added, *given[start:]], env=environ, stdout=subprocess.PIPE) as go:
        assert go.stdout
        for printed in events.as_asked_for(go.stdout):
            sys.stdout.buffer.write(printed)
            sys.stdout.buffer.flush()
    report.close(events.tests, events.stopped or go.returncode < 0 or (go.returncode > 0 and _has(flags, "-failfast")))
    return go.returncode


class _GoEvents:
    """Collects results from the events of `go test -json`, and rebuilds the output of the plain command."""

    def __init__(self, wants_json: bool, is_verbose: bool) -> None:
        self._wants_json, self._is_verbose = wants_json, is_verbose
        self._running: dict[tuple[str, str], list[str]] = {}
        self._with_failures: set[str] = set()
        self._with_panics: set[str] = set()
        self.tests: list[list[str]] = []
        self.stopped = False

    def as_asked_for(self, lines: Iterable[bytes]) -> Iterable[bytes]:
        for line in lines:
            try:
                text = self._on_event(json.loads(line)).encode(errors="replace")
            except (ValueError, TypeError, LookupError, AttributeError):
                text = line
                # Before Go 1.24, a package that does not build gets no event.
                if line.startswith(b"FAIL\t"):
                    self._end_package(line.split()[1].decode(errors="replace"), "fail")
            yield line if self._wants_json else text

    def _on_event(self, event: Any) -> str:
        action, package, test = event["Action"], event.get("Package", ""), event.get("Test")
        text: str = event.get("Output", "")
        if text.startswith(("panic: ", "fatal error: ")):
            self._with_panics.add(package)
        if not test:
            if action in _GO_STATUSES and package:
                return self._end_package(package, action)
            return text if self._is_verbose or text != "PASS\n" else ""
        if action == "run":
            self._running[package, test] = []
        elif action in _GO_STATUSES:
            return self._end_test(package, test, _GO_STATUSES[action])
        elif (package, test) in self._running:
            self._running[package, test] += [] if text.startswith("=== ") else [text]
            return text if self._is_verbose else ""
        return text

    def _end_test(self, package: str, test: str, status: str) -> str:
        self.tests.append([f"{package}::{test}", status])
        held = self._running.pop((package, test), [])
        if status != "failed":
            return ""
        self._with_failures.add(package)
        self.tests[-1].append("".join(line for line in held if not line.lstrip().startswith("--- FAIL")))
        return "" if self._is_verbose else "".join(held)

    def _end_package(self, package: str, action: str) -> str:
        """A test that never ended crashed its package and counts as failed. Benchmarks never get an end event."""
        unfinished = [test for its, test in self._running if its == package and not test.startswith("Benchmark")]
        # A test that recovers can print the same words, and then its package passes.
        self.stopped = self.stopped or bool(unfinished) or (action == "fail" and package in self._with_panics)
        text = "".join(self._end_test(package, test, "failed") for test in unfinished)
        if action == "fail" and package not in self._with_failures:
            self._with_failures.add(package)
            self.tests.append([package, "failed"])
        return text
