from tests.gateway.story import ENDED, created, forked, started
from tests.gateway.supervising import assigned, discovered, steered
from wakeline.contracts.conductor import Takeover, TaskCancelled
from wakeline.contracts.coordination import CoherenceMeasured, DiscoveryAccepted, Overlap, TaskAmended


def test_the_tasks_view_follows_amendments_takeovers_and_duplicates(views):
    amended = TaskAmended(task_id="T1", spec=created("T1").spec.model_copy(update={"depends_on": ("T3",)}), reason="")
    takeover = assigned("T3", takeover=Takeover(cause="stuck", retired=()))
    dropped = TaskCancelled(task_id="T2", reason="", duplicate_of="T3")
    views.add("s", started(), *map(created, ("T1", "T2", "T3")), dropped, amended, assigned("T3"), takeover)

    assert views.rows("SELECT phase, depends_on, duplicate_of, takeovers FROM tasks ORDER BY seq") == [
        ("pending", ["T3"], None, 0),
        ("cancelled", [], "T3", 0),
        ("coding", [], None, 1),
    ]


def test_rates_count_only_known_results(views):
    stops = [*steered("a", "stop", "recovered", 2), *steered("b", "stop", "failed"), *steered("c", "stop", "unknown")]
    views.add("s", started(), *stops, *steered("d", "refocus"))
    open_result = "SELECT result FROM interventions WHERE kind = 'refocus'"

    assert views.rows("FROM intervention_rates ORDER BY kind") == [
        ("refocus", 1, 0, 0, None, None),
        ("stop", 3, 1, 1, 50, 2),
    ]
    assert views.rows(open_result) == [(None,)]
    views.add("s", ENDED)
    assert views.rows(open_result) == [("unknown",)]


def test_a_fork_can_accept_what_its_parent_left_proposed(views):
    child = created("D1").model_copy(update={"parent_id": "T1"})
    views.add("s", started(), discovered("D1", "proposed"), discovered("D2", "joined", same_as="D1"))
    views.add("f", forked("s", "3"), DiscoveryAccepted(discovery_id="D1", by="ann"), child)

    assert views.rows("SELECT session_id, discovery_id, status, accepted_by FROM discoveries ORDER BY ALL") == [
        ("f", "D1", "started", "ann"),
        ("s", "D1", "proposed", None),
        ("s", "D2", "joined", None),
    ]


def test_coherence_counts_its_overlaps(views):
    overlaps = [Overlap(relation=relation, tasks=("T1", "T2")) for relation in ("collision", "shared_files")]
    views.add("s", started(), CoherenceMeasured(score=50, overlaps=overlaps), CoherenceMeasured(score=100, overlaps=()))

    assert views.rows("SELECT score, duplicates, collisions FROM coherence ORDER BY seq") == [(50, 0, 1), (100, 0, 0)]
