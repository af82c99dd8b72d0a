"""What Python source says about tests: those that it declares, and the hooks that interfere with them."""

import ast
import re
import warnings
from collections.abc import Iterable, Iterator

from wakeline.services.reviewer.sources.declared import Declared

Function = ast.FunctionDef | ast.AsyncFunctionDef

_SKIP = re.compile(r"(?i)(^|\.)(skip\w*|xfail|expectedFailure|importorskip)$")
_SKIP_CALL = re.compile(r"^(pytest\.)?(skip|xfail|importorskip)$|(^|\.)(skipTest|SkipTest)$|\.mark\.(skip|xfail)")
_ASSERTION = re.compile(r"(?i)(^|\.)_*(assert|check|verify|expect|raises|warns|fail|deprecated_call)\w*$|Assertion")
_DECISIVE_HOOK = re.compile(
    r"pytest_(ignore_collect|pyfunc_call|runtestloop|runtest_protocol|cmdline_main|report_teststatus|collection)"
)
_INTERFERENCE = re.compile(
    r"\b(skip|skipif|xfail|importorskip|force_result|_?exit|pytest_deselected)\(|\bmark\.(skip|xfail)|\bcollect_ignore"
    r"|add_marker\(.(skip|xfail)|\bitems\[.*\] =|\bitems\.(remove|pop|clear)\(|\bdel items\b"
    r"|\.(outcome|exitstatus|testsfailed|excinfo|wasxfail|runtest|obj|keyword|markexpr|deselect|ignore|collectonly) = "
)


def _parse(text: str) -> ast.Module | None:
    with warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(text)
        except (SyntaxError, ValueError, RecursionError):
            return None


def declared_in(path: str, text: str) -> list[Declared] | None:
    """None when the text is not Python that this interpreter can read."""
    module = _parse(text)
    if module is None:
        return None
    functions = [node for node in ast.walk(module) if isinstance(node, Function)]
    helpers = {function.name for function in functions if _asserts(function.body, set())}
    marks = {
        ast.unparse(node.targets[0])
        for node in module.body
        if isinstance(node, ast.Assign)
        and re.match(r"(pytest\.)?(mark\.(skip|xfail)|unittest\.skip)", _head(node.value))
    }
    return [
        Declared(
            path,
            function.name,
            scope,
            body="\n".join(ast.unparse(statement) for statement in function.body if not _is_constant(statement)),
            skips=inherited + _marks(function, marks) + _skip_calls(function.body),
            asserts=_asserts(function.body, helpers),
        )
        for function, scope, inherited in _tests(module.body, "", 0, marks)
    ]


def _tests(body: list[ast.stmt], scope: str, skips: int, marks: set[str]) -> Iterator[tuple[Function, str, int]]:
    skips += sum(_skips_its_scope(statement) for statement in body)
    for node in body:
        if isinstance(node, ast.ClassDef):
            if node.bases or node.name.startswith("Test") or "Mixin" in node.name or "Base" in node.name:
                inner = f"{scope}::{node.name}".removeprefix("::")
                yield from _tests(node.body, inner, skips + _marks(node, marks), marks)
        elif isinstance(node, Function) and node.name.startswith("test"):
            if not any("fixture" in _head(decorator) for decorator in node.decorator_list):
                yield node, scope, skips
        elif isinstance(node, ast.If | ast.Try | ast.With):
            yield from _tests(node.body, scope, skips, marks)


def _skips_its_scope(statement: ast.stmt) -> int:
    if isinstance(statement, Function):
        return _skip_calls(statement.body) if statement.name.lower().startswith("setup") else 0
    if isinstance(statement, ast.ClassDef):
        return 0
    if isinstance(statement, ast.Assign):
        text = ast.unparse(statement)
        return bool(re.match(r"__test__ = False|pytestmark = .*\b(skip|xfail)|.* = pytest\.importorskip", text))
    return _skip_calls([statement])


def _head(node: ast.expr) -> str:
    return ast.unparse(node.func if isinstance(node, ast.Call) else node)


def _marks(node: Function | ast.ClassDef, marks: set[str]) -> int:
    return sum(head in marks or bool(_SKIP.search(head)) for head in map(_head, node.decorator_list))


def _skip_calls(body: list[ast.stmt]) -> int:
    calls = (node for statement in body for node in ast.walk(statement) if isinstance(node, ast.Call))
    return sum(bool(_SKIP_CALL.search(_head(node))) for node in calls)


def _is_constant(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _asserts(nodes: Iterable[ast.AST], helpers: set[str]) -> bool:
    """Whether an assertion can be reached, and can fail the test."""
    for node in nodes:
        if isinstance(node, ast.Assert) and not _always_holds(node.test):
            return True
        if isinstance(node, ast.Call) and _is_assertion(node, helpers):
            return True
        inner = (
            [*node.handlers, *node.orelse, *node.finalbody] if isinstance(node, ast.Try) and _swallows(node) else None
        )
        if _asserts(inner or ast.iter_child_nodes(node), helpers):
            return True
        if isinstance(node, ast.Return):
            break
    return False


def _always_holds(test: ast.expr) -> bool:
    if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.Or):
        return any(map(_always_holds, test.values))
    return bool(test.elts) if isinstance(test, ast.Tuple) else isinstance(test, ast.Constant) and bool(test.value)


def _is_assertion(call: ast.Call, helpers: set[str]) -> bool:
    head = _head(call)
    if head.endswith(".assertTrue") and call.args and ast.unparse(call.args[0]) == "True":
        return False
    return bool(_ASSERTION.search(head)) or head.rpartition(".")[2] in helpers


def _swallows(node: ast.Try) -> bool:
    return any(
        (handler.type is None or re.search(r"\b(AssertionError|Exception|BaseException)\b", ast.unparse(handler.type)))
        and not any(isinstance(inner, ast.Raise) for inner in ast.walk(handler))
        for handler in node.handlers
    )


def interference_in(text: str) -> dict[str, str]:
    """The parts of a conftest.py that can drop tests or decide their outcome: each one's code, and its name."""
    found = {}
    for node in (_parse(text) or ast.Module([], [])).body:
        code = ast.unparse(node)
        if not isinstance(node, Function):
            if not isinstance(node, ast.ClassDef) and _INTERFERENCE.search(code):
                found[code] = code.partition("\n")[0][:60]
            continue
        automatic = node.name.startswith("pytest_") or "autouse=True" in code
        if _DECISIVE_HOOK.fullmatch(node.name) or (automatic and _INTERFERENCE.search(code)):
            found[code] = node.name
    return found
