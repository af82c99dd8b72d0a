from tests.gateway.batch_story import added, begun, ended, stopped
from tests.gateway.story import started
from wakeline.contracts.batches import BatchItemChanged, BatchItemRemoved


def test_each_item_is_a_row_with_its_own_session(views):
    views.add(
        "queue-1", *(added(f"Q{n}") for n in range(1, 8)), BatchItemChanged(item_id="Q1", priority="high", by="a")
    )
    views.add("queue-1", *(begun(f"Q{n}", f"s{n}") for n in range(2, 6)), BatchItemRemoved(item_id="Q6", by="a"))
    views.add(
        "queue-1", stopped("Q2", cause="share", spent_usd=0.5), begun("Q2", "s2"), stopped("Q3", cause="question")
    )
    views.add("queue-1", stopped("Q5", outcome="refused", epoch=0), stopped("Q7", outcome="skipped"))
    views.add("queue-2", added("Q1"))
    views.add("s2", started())
    views.add("s3", started())
    views.add("s4", started(), ended(branch="fix/it"))

    columns = "item_id, session_id, priority, state, cause, outcome, branch, spent_usd"
    assert views.rows(f"SELECT {columns} FROM batch_items ORDER BY seq") == [
        ("Q1", None, "high", "queued", None, None, None, 0),
        ("Q2", "s2", "medium", "running", None, None, None, 0.5),
        ("Q3", "s3", "medium", "waiting", "question", None, None, 0),
        ("Q4", "s4", "medium", "ended", None, "verified", "fix/it", 0),
        ("Q5", None, "medium", "ended", None, "refused", None, 0),
        ("Q6", None, "medium", "ended", None, "removed", None, 0),
        ("Q7", None, "medium", "ended", None, "skipped", None, 0),
        ("Q1", None, "medium", "queued", None, None, None, 0),
    ]
    assert views.rows("SELECT DISTINCT goal, repository, origin FROM batch_items") == [("Fix it", "/project", "person")]
