"""The `session.run` calls of a noxfile, where their arguments are written out."""

import ast
import shlex
from dataclasses import replace

from wakeline.services.planner.detection.files import Files
from wakeline.services.planner.detection.steps import UNKNOWN, Step, options


def sessions(files: Files, folder: str) -> list[str]:
    path = files.first(folder, "noxfile.py")
    return list(files.parsed(path, _parse)) if path else []


def started_by(files: Files, step: Step) -> tuple[str, list[Step]] | None:
    if step.program != "nox" or not (path := files.first(step.folder, "noxfile.py")):
        return None
    known = files.parsed(path, _parse)
    named = options(step.argv, "-s", "-e", "--session", "--sessions")
    names = [name if name in known else name.partition("-")[0] for name in named]
    return "", [
        replace(step, source=path, words=run.words, env={**step.env, **run.env}, exact=step.exact and run.exact)
        for name in names
        for run in known.get(name, ())
    ]


def _parse(text: str) -> dict[str, list[Step]]:
    return {
        function.name: _runs(function)
        for function in ast.parse(text).body
        if isinstance(function, ast.FunctionDef) and "session" in "".join(map(ast.unparse, function.decorator_list))
    }


def _runs(function: ast.FunctionDef) -> list[Step]:
    """Only those outside any condition or loop."""
    calls = [each.value for each in function.body if isinstance(each, ast.Expr) and isinstance(each.value, ast.Call)]
    stays = not any(isinstance(node, ast.Attribute) and node.attr in ("chdir", "cd") for node in ast.walk(function))
    return [
        Step("", words=tuple(word for each in call.args for word in _words(each)), env=_env(call), exact=stays)
        for call in calls
        if isinstance(call.func, ast.Attribute) and call.func.attr == "run" and call.args
    ]


def _words(node: ast.expr) -> list[str]:
    match node:
        case ast.Constant(value=str(word)):
            return [shlex.quote(word)]
        case ast.Starred(value=ast.Attribute(attr="posargs")):
            return []
        case ast.Starred(value=ast.BoolOp(values=[ast.Attribute(attr="posargs"), ast.List() | ast.Tuple() as usual])):
            return [word for each in usual.elts for word in _words(each)]
    return [UNKNOWN]


def _env(call: ast.Call) -> dict[str, str]:
    tables = (each.value for each in call.keywords if each.arg == "env" and isinstance(each.value, ast.Dict))
    return {
        str(name.value): str(value.value)
        for each in tables
        for name, value in zip(each.keys, each.values, strict=True)
        if isinstance(name, ast.Constant) and isinstance(value, ast.Constant)
    }
