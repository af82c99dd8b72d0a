"""Text cut to fit a prompt or an event, and what a test runner's output says."""

import re

_PASSED = re.compile(
    r"(?m)^([ \t]*(=== (RUN|PAUSE|CONT|NAME) |--- PASS: |[✓√✔] |PASS +\S).*|.* \.\.\. ok|\S+::.* PASSED\b.*"
    r"|(?P<in> *)# Subtest: .*\n(?P=in)ok \d+ - .*(\n(?P=in)  .*)*)(\n|\Z)"
)
_RAN_SOMETHING = re.compile(
    r"(?m)^(Ran [1-9]|ok\s(?!.*(\[no tests to run\]|# SKIP))|\S (pass|fail) [1-9]|[1-9]\d* (examples?|runs),)"
    r"|\b[1-9]\d* (pass|fail)(ed|ing)|Tests run: (?P<all>\d+), Failures: \d+, Errors: \d+, Skipped: (?!(?P=all)\b)"
)


def clip(text: str, limit: int) -> str:
    """Keep the head and the tail, where a command or a file says the most, and count what is left out."""
    if len(text) <= limit:
        return text
    head = limit // 3
    tail = len(text) - limit + head
    # The rest of a quoted line keeps its mark, or a third party's words could pass for the person's own.
    line = text.rfind("\n", 0, tail) + 1
    mark = "> " if line < tail and text.startswith("> ", line) else ""
    return f"{text[:head]}\n[... {len(text) - limit:,} characters left out ...]\n{mark}{text[tail:]}"


def one_line(text: str, limit: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def without_passes(output: str) -> str:
    """A runner's output, less its line for each test that passed."""
    return _PASSED.sub("", output)


def ran_something(output: str) -> bool:
    """Whether a runner's output counts at least one test that passed or failed."""
    return bool(_RAN_SOMETHING.search(output))
