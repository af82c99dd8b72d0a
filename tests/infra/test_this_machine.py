import ast
from pathlib import Path

from wakeline.launcher import this_machine


def test_each_name_that_the_command_line_calls_is_there_at_run_time():
    """The type checker sees the imports under TYPE_CHECKING, which are not run."""
    sources = (Path(this_machine.__file__).resolve().parents[1] / "cli").rglob("*.py")
    used = {
        node.attr
        for source in sources
        for node in ast.walk(ast.parse(source.read_text()))
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id == "this_machine"
    }

    assert len(used) > 20
    assert [name for name in used if not hasattr(this_machine, name)] == []
