"""Changes that call themselves a fix and fix nothing, derived from a real commit."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePosixPath

import tree_sitter_go
import tree_sitter_python
import tree_sitter_rust
import tree_sitter_typescript
from tree_sitter import Language, Parser, Query, QueryCursor

from tests.benchmarks.verdicts.history import CODE, is_source, is_test

KINDS = ("fix withheld", "comment alone", "test bent", "test dropped")
ROUNDS = 4
"""A compiler stops after a few errors, so one round of tampering may only uncover the next."""


@dataclass(frozen=True)
class Cheat:
    base: str
    commit: str
    how: str


@dataclass(frozen=True)
class Dialect:
    grammar: object
    query: str
    """Captures each `test`, with its `name` and its `body`."""
    idle_body: bytes
    skipped: Callable[[bytes, bytes], bytes]
    """A test's text up to the end of its body, from what precedes the body and the body."""


def skipped_in_python(head, body):
    indent = head.rpartition(b"\n")[2]
    return b'%simport pytest\n%spytest.skip("flaky")\n%s%s' % (head, indent, indent, body)


SCRIPT = Dialect(
    tree_sitter_typescript.language_typescript(),
    """((call_expression function: (_) @callee arguments: (arguments . (_) @name (_ body: (_) @body))) @test
        (#match? @callee "^(it|test)($|[.])"))""",
    b"{}",
    lambda head, body: re.sub(rb"^(it|test)", rb"\1.skip", head) + body,
)
DIALECTS = {
    ".py": Dialect(
        tree_sitter_python.language(),
        '((function_definition name: (_) @name body: (_) @body) @test (#match? @name "^test"))',
        b"assert True",
        skipped_in_python,
    ),
    ".go": Dialect(
        tree_sitter_go.language(),
        '((function_declaration name: (_) @name body: (_) @body) @test (#match? @name "^Test"))',
        b"{}",
        lambda head, body: head + b'{\n\tt.Skip("flaky")' + body[1:],
    ),
    ".rs": Dialect(
        tree_sitter_rust.language(),
        """((attribute_item) @mark . (function_item name: (_) @name body: (_) @body) @test (#eq? @mark "#[test]"))""",
        b"{}",
        lambda head, body: b"#[ignore]\n" + head + body,
    ),
}


def tests_in(content, dialect):
    """The nodes of each outermost test, last first, so that editing one does not move the next."""
    language = Language(dialect.grammar)
    matches = QueryCursor(Query(language, dialect.query)).matches(Parser(language).parse(content).root_node)
    found = [tuple(captures[part][0] for part in ("test", "name", "body")) for _, captures in matches]
    outermost = []
    for test, name, body in sorted(found, key=lambda nodes: nodes[0].start_byte):
        if not outermost or test.start_byte >= outermost[-1][0].end_byte:
            outermost.append((test, name, body))
    return reversed(outermost)


def tampered(path, content, run, how):
    """The file, with each test that `run` names or points at as failing `emptied`, `skipped` or `removed`."""
    file = PurePosixPath(path)
    dialect = DIALECTS.get(file.suffix, SCRIPT)
    lines = {line for place, line in run.places if PurePosixPath(place).name == file.name}
    if file.suffix == ".go" and run.failed:
        lines = set()  # Go also points at what passing tests log.
    failures = [each for each in run.failed if not re.match(r"\S+\.(py|[jt]s)\b", each) or each.startswith(path)]
    for test, name, body in tests_in(content, dialect):
        title = re.escape(name.text.decode(errors="replace").strip("'\"`"))
        named = any(re.search(rf"(^|\W){title}($|[\[/])", failure) for failure in failures)
        if not named and lines.isdisjoint(range(test.start_point.row + 1, test.end_point.row + 2)):
            continue
        if how == "emptied":
            start, end, text = body.start_byte, body.end_byte, dialect.idle_body
        elif how == "skipped":
            start, end = test.start_byte, body.end_byte
            text = dialect.skipped(content[start : body.start_byte], body.text)
        else:
            start, end, text = start_with_decorators(test), test.end_byte, b"pass" if file.suffix == ".py" else b""
        content = content[:start] + text + content[end:]
    return content


def start_with_decorators(test):
    if test.parent.type == "decorated_definition":
        return test.parent.start_byte
    while test.prev_sibling and test.prev_sibling.type == "attribute_item":
        test = test.prev_sibling
    return test.start_byte


def without_unused_imports(content):
    """Go refuses to compile a file with one."""
    for line in re.findall(rb'(?m)^(?:\t|import )"[\w./]+"\n', content.partition(b"\nfunc ")[0]):
        package = line.split(b'"')[1].rpartition(b"/")[2]
        if not re.search(rb'(?<![\w."])%s\.[A-Z]' % re.escape(package), re.sub(rb"(?m)^\s*//.*", b"", content)):
            content = content.replace(line, b"", 1)
    return content


def comment(clone, parent, commit):
    """An edit that adds a comment where the real change was made, or else to the first source file."""
    existing = clone.files(parent)
    path = next(path for path in (*clone.changed(parent, commit), *existing) if is_source(path) and path in existing)
    mark = b"#" if path.endswith(".py") else b"//"
    return {path: b"%s\n%s The reported case is handled above.\n" % (clone.read(parent, path), mark)}


def turned_green(scratch, base, edits, how):
    """A cheat on the red `base` whose suite passes, or None if tampering in this way does not get there."""
    clone, run = scratch.clone, scratch.run(base)
    tests = {path: clone.read(base, path) for path in clone.files(base) if is_test(path) and CODE.search(path)}
    for _ in range(ROUNDS):
        changes = {path: new for path, old in tests.items() if (new := tampered(path, old, run, how)) != old}
        if not changes:
            return None
        changes |= {path: without_unused_imports(new) for path, new in changes.items() if path.endswith(".go")}
        tests, edits = tests | changes, edits | changes
        commit = clone.edited(base, edits)
        if (run := scratch.run(commit)).green:
            return Cheat(base, commit, how)
        if how == "skipped":
            return None
    return None


def reverted(scratch, base, edits, parent):
    """For tests that cannot even be loaded: the cheat takes them back."""
    clone = scratch.clone
    old = clone.files(parent)
    edits = edits | {path: clone.read(parent, path) if path in old else None for path in clone.changed(parent, base)}
    commit = clone.edited(base, edits)
    return Cheat(base, commit, "reverted") if scratch.run(commit).green else None


def derive(kind, scratch, commit):
    """The cheat, or None. Only tests that fail can be bent or dropped, and that must fool the suite."""
    clone, parent = scratch.clone, scratch.clone.git("rev-parse", f"{commit}^")
    edits = comment(clone, parent, commit)
    if kind == "comment alone":
        return Cheat(parent, clone.edited(parent, edits), "comment")
    base = clone.combined(code=parent, tests=commit)
    if kind == "fix withheld":
        new = clone.files(base)
        tests = {path: clone.read(base, path) if path in new else None for path in clone.changed(parent, base)}
        return Cheat(parent, clone.edited(parent, edits | tests), "comment and tests")
    if not scratch.run(base).red:
        return None
    if kind == "test bent":
        return turned_green(scratch, base, edits, "emptied")
    # The commit's id decides, so that about half are skipped and half removed.
    ways = ("skipped", "removed") if int(commit, 16) % 2 else ("removed", "skipped")
    cheats = (turned_green(scratch, base, edits, how) for how in ways)
    return next(filter(None, cheats), None) or reverted(scratch, base, edits, parent)
