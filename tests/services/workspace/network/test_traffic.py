import asyncio
from collections import Counter

from wakeline.contracts.base import Unavailable
from wakeline.event_store.secrets import MASK, Secrets
from wakeline.services.workspace.network.hosts import Host
from wakeline.services.workspace.network.traffic import MAX_HOSTS, Origin, Traffic

CODER = Origin("w", "coder", "T1")


def recording(*secrets):
    events = []

    async def record(more):
        events.extend(more)

    return Traffic(record, Secrets(secrets)), events


async def test_a_flood_is_counted_in_full_and_hides_no_host_that_was_reached():
    traffic, events = recording()
    for start in (0, 10_000):
        for number in range(start, start + 10_000):
            traffic.count(CODER, Host(f"n{number}.invalid", 443), "refused")
            traffic.count(CODER, Host("index.invalid", 443), "reached")
        await asyncio.gather(traffic.record(), traffic.record())

    totals = Counter()
    for each in (each for event in events for each in event.hosts):
        totals[each.host, each.result] += each.connections
    assert [len(event.hosts) for event in events] == [MAX_HOSTS + 2, 2]
    assert (totals["index.invalid", "reached"], totals[None, "refused"]) == (20_000, 20_000 - MAX_HOSTS)


async def test_a_secret_in_a_name_is_masked_though_names_lose_their_capitals():
    traffic, events = recording("Tr0ub4dor-And-More")
    traffic.count(CODER, Host.parse("Tr0ub4dor-And-More.invalid:80"), "refused")
    await traffic.record()

    assert [each.host for each in events[0].hosts] == [f"{MASK}.invalid"]


async def test_a_store_that_is_away_does_not_fail_the_work_that_was_done(caplog):
    async def record(_):
        raise Unavailable

    traffic = Traffic(record, Secrets())
    traffic.count(CODER, None, "refused")
    await traffic.record()

    assert "could not be recorded" in caplog.text
