"""The docstrings under fields, read only when a schema is asked for.

pydantic can read them as each class is made, but for all of our classes that doubles the time that a process takes
to start.
"""

import ast
import inspect
import sys
from functools import cache
from itertools import pairwise


def field_docstrings(kind: type) -> dict[str, str]:
    ours = (each for each in reversed(kind.__mro__) if each.__module__.startswith("wakeline."))
    return {name: text for each in ours for name, text in _of_module(each.__module__).get(each.__name__, {}).items()}


@cache
def _of_module(name: str) -> dict[str, dict[str, str]]:
    classes = (node for node in ast.parse(inspect.getsource(sys.modules[name])).body if isinstance(node, ast.ClassDef))
    return {node.name: _of_class(node) for node in classes}


def _of_class(node: ast.ClassDef) -> dict[str, str]:
    found = {}
    for pair in pairwise(node.body):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=field)), ast.Expr(value=ast.Constant(value=str(text))):
                found[field] = inspect.cleandoc(text)
    return found
