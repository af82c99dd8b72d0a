"""Commands that arrive together are decided again on what the others recorded."""

import asyncio

from tests.gateway.story import created, started


async def test_links_that_race_never_make_a_cycle(log, http):
    await log.append("s1", "test", [started(), *map(created, ("T1", "T2", "T3"))])
    ring = {"T1": "T2", "T2": "T3", "T3": "T1"}

    replies = await asyncio.gather(
        *(
            http.post(f"/api/v1/tasks/s1.{one}/link", json={"kind": "depends_on", "other_id": other})
            for one, other in ring.items()
        )
    )

    assert sorted(reply.status_code for reply in replies) == [200, 200, 409]
    assert any("cycle" in reply.text for reply in replies)
