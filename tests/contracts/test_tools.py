import pytest

from wakeline.contracts.tools.table import TOOLS, tool_spec, tools_for
from wakeline.contracts.tools.workspace import WebFetch
from wakeline.services.coder import tool_loop
from wakeline.services.workspace.tools import toolbox


@pytest.mark.parametrize(
    ("server", "handlers"), [("workspace", [*toolbox.HANDLERS, WebFetch]), ("coder", tool_loop.HANDLERS)]
)
def test_every_row_has_its_handler(server, handlers):
    assert set(handlers) == {spec.arguments for spec in TOOLS.values() if spec.served_by == server}


def test_every_kind_of_agent_has_one_tool_that_ends_its_work():
    for kind in {kind for spec in TOOLS.values() for kind in spec.offered_to}:
        assert sum(TOOLS[name].is_final for name in tools_for(kind)) == 1, kind


@pytest.mark.parametrize("kind", ["planner", "researcher", "router", "gate", "reviewer", "assessor", "reflector"])
def test_only_coders_can_change_anything_outside_a_throwaway_sandbox(kind):
    changing = {name for name in tools_for(kind) if not TOOLS[name].read_only and TOOLS[name].served_by != "loop"}
    assert changing == ({"Bash", "Monitor"} if kind in ("planner", "gate", "reviewer") else set())


def test_a_name_that_is_not_in_the_table_is_an_mcp_tool_or_is_offered_to_nobody():
    assert (tool_spec("mcp__docs__find").served_by, tool_spec("mcp__docs__find").offered_to) == ("mcp", ("coder",))
    assert tool_spec("bash").offered_to == ()
