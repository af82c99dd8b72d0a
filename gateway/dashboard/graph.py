"""Where each task and discovery goes in the dependency graph. No I/O."""

from collections.abc import Collection
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Literal, NamedTuple

from wakeline.contracts.gateway import SessionView

WIDTH, HEIGHT = 200, 64
ACROSS, DOWN, MARGIN = WIDTH + 64, HEIGHT + 24, 16


class Node(NamedTuple):
    id: str
    title: str
    state: str
    discovered_as: str
    is_task: bool
    x: int = 0
    y: int = 0


class Edge(NamedTuple):
    source: str
    target: str
    kind: Literal["met", "blocking", "discovery"]


@dataclass(frozen=True)
class Graph:
    nodes: dict[str, Node]
    edges: list[Edge]

    @property
    def size(self) -> tuple[int, int]:
        right, bottom = max(node.x for node in self.nodes.values()), max(node.y for node in self.nodes.values())
        return right + WIDTH + MARGIN, bottom + HEIGHT + MARGIN

    def curve(self, edge: Edge) -> str:
        """An edge that passes other columns runs in the gap between two rows."""
        source, target, gap = self.nodes[edge.source], self.nodes[edge.target], ACROSS - WIDTH
        x, y = source.x + WIDTH, source.y + HEIGHT // 2
        path = f"M{x} {y}"
        if target.x - x > gap:
            lane = target.y + (HEIGHT + DOWN) // 2
            path += f"{_bend(x, y, x + gap, lane)}H{target.x - gap}"
            x, y = target.x - gap, lane
        return path + _bend(x, y, target.x, target.y + HEIGHT // 2)


def draw(session: SessionView, shown: Collection[str]) -> Graph:
    """A task stands to the right of all that it needs, and of the task that discovered it."""
    nodes, edges = _parts(session, shown)
    sources = {name: [edge.source for edge in edges if edge.target == name] for name in nodes}
    depths: dict[str, int] = {}
    # A discovery's edge may run against a dependency that a person added, so only dependencies set the order.
    needs = {name: [e.source for e in edges if e.target == name and e.kind != "discovery"] for name in nodes}
    for name in TopologicalSorter(needs).static_order():
        depths[name] = max((depths.get(source, -1) + 1 for source in sources[name]), default=0)
    for edge in edges:
        if edge.kind == "discovery" and not any(edge.target in names for names in needs.values()):
            depths[edge.target] = max(depths[edge.target], depths[edge.source] + 1)
    placed: dict[str, Node] = {}
    for depth in sorted(set(depths.values())):
        wanted = {
            name: min((placed[source].y for source in sources[name] if source in placed), default=MARGIN)
            for name in nodes
            if depths[name] == depth
        }
        y = MARGIN - DOWN
        for name in sorted(wanted, key=wanted.__getitem__):
            y = max(y + DOWN, wanted[name])
            placed[name] = nodes[name]._replace(x=MARGIN + depth * ACROSS, y=y)
    return Graph(placed, edges)


def _parts(session: SessionView, shown: Collection[str]) -> tuple[dict[str, Node], list[Edge]]:
    found = {each.discovery_id: each for each in session.discoveries if not each.same_as}
    done = {task.task_id for task in session.tasks if task.phase == "done"}
    nodes: dict[str, Node] = {}
    edges = [Edge(each.task_id, name, "discovery") for name, each in found.items()]
    for task in session.tasks:
        if (name := task.task_id) in shown:
            state = "blocked" if task.blocked_by else task.label
            nodes[name] = Node(name, task.title, state, found[name].type if name in found else "", is_task=True)
            edges += [Edge(need, name, "met" if need in done else "blocking") for need in task.depends_on]
    for name, each in found.items():
        if each.status != "started" and each.task_id in nodes:
            nodes[name] = Node(name, each.title, each.status, each.type, is_task=False)
    return nodes, [edge for edge in edges if edge.source in nodes and edge.target in nodes]


def _bend(x: int, y: int, to_x: int, to_y: int) -> str:
    return f"C{x + 32} {y} {to_x - 32} {to_y} {to_x} {to_y}"
