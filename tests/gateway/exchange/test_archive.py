import json

import pytest

from tests.gateway.exchange.samples import lines, load, record_fork, record_session
from wakeline.contracts.base import Refused, digest_of
from wakeline.contracts.gateway import NewExport
from wakeline.contracts.integrity import Purge
from wakeline.contracts.session import MessageSent
from wakeline.gateway.exchange import exporting, importing


async def exported(log, *session_ids):
    return b"".join((await exporting.export(log, NewExport(sessions=session_ids)))[1])


def resealed(records):
    """The archive that a careful forger would write."""
    records = [record for record in records if "seal" not in record]
    sealed = (json.dumps(record, separators=(",", ":"), sort_keys=True) for record in records if "blob" not in record)
    return lines(*records, {"seal": digest_of("".join(sealed).encode())})


def elsewhere(content, *renamed):
    """The same archive, as if another home had recorded these sessions."""
    for session_id in renamed:
        content = content.replace(session_id.encode(), f"other-{session_id}".encode())
    records = [json.loads(line) for line in content.splitlines()]
    for event in (record["event"] for record in records if "event" in record):
        event["id"] += "x" * event["session_id"].startswith("other-")
    return records


async def test_a_damaged_archive_is_refused_with_its_cause_and_place(log):
    await record_session(log, "s1")
    header, changes, file, start, step, seal = map(json.loads, (await exported(log, "s1")).splitlines())

    def altered(**fields):
        return resealed([header, changes, file, start, {"event": step["event"] | fields}])

    data = step["event"]["data"]
    reworded = {"event": step["event"] | {"data": data | {"output": "Failed."}}}
    damaged = {
        "line 5: the archive is cut short": lines(header, changes, file, start, step),
        "line 1: the archive has format 2": lines(header | {"version": 2}),
        f"line 4: this agent.tool_completed needs blob {file['blob'][:12]}": lines(header, changes, start, step, seal),
        f"line 3: blob {file['blob'][:12]} was altered": lines(header, changes, file | {"base64": "eA=="}),
        "line 6: the events do not match the archive's seal": lines(header, changes, file, start, reworded, seal),
        "line 5: the events do not match the archive's seal": lines(header, changes, file, start, seal),
        "its start is missing": resealed([header, changes, file, step]),
        "it begins twice": resealed([header, start, start]),
        "no events of session s1": resealed([header]),
        "line 5: '../s1' cannot be a session's id": altered(session_id="../s1"),
        "line 5: output: it must be text": altered(data=data | {"output": 1}),
        "this is a zip file": b"PK\x03\x04",
        "'../up' cannot be a workspace_id": altered(data=data | {"workspace_id": "../up"}),
        "written by a newer Wakeline": altered(version=99),
        "does not belong in the stream 's2/agent/a'": altered(stream="s2/agent/a"),
        "event 1 of s1/agent/a is missing": altered(stream_version=2),
        "stored together with event 2 are missing": altered(append_end=3),
        "not in UTC": altered(time="2030-01-01T00:00:00"),
        "over the limit of 900,000 bytes": altered(data=data | {"output": "x" * 900_000}),
    }
    for cause, content in damaged.items():
        with pytest.raises(Refused) as refusal:
            load(content)
        assert cause in refusal.value.detail
    assert len(load(altered())) == 1
    reordered = {"event": dict(reversed(step["event"].items()))}
    assert len(load(lines(header, changes, file, start, reordered, seal))) == 1


async def test_a_session_that_is_here_is_left_alone_unless_the_file_has_other_or_more_events(log):
    await record_session(log, "s1")
    early = await exported(log, "s1")
    await log.append("s1", "test", [MessageSent(text="Go on", by="me")])
    late = await exported(log, "s1")

    assert [each.imported for each in await importing.store(log, load(early, late))] == [False]
    assert [each.imported for each in await importing.store(log, load(early))] == [False]
    assert await log.head() == 3
    with pytest.raises(Refused, match="s1 is already here, and differs from event 3 on"):
        await importing.store(log, load(resealed(elsewhere(late.replace(b"Go on", b"Stop")))))
    await importing.store(log, load(resealed(elsewhere(early, "s1"))))
    with pytest.raises(Refused, match="already here with only 2 of the file's 3 events"):
        await importing.store(log, load(resealed(elsewhere(late, "s1"))))


async def test_a_fork_brings_its_ancestors_and_needs_them(log):
    await record_session(log, "s1")
    await record_fork(log, "s2", "s1")
    await record_fork(log, "s3", "s2")
    content = await exported(log, "s3")
    orphan = [record for record in elsewhere(content, "s2", "s3") if record.get("event", {}).get("type") is None]
    orphan += [record for record in elsewhere(content, "s2", "s3") if "other-s3/" in json.dumps(record)]

    with pytest.raises(Refused, match="a fork of other-s2, which is neither here nor earlier"):
        await importing.store(log, load(resealed(orphan)))
    arrivals = await importing.store(log, load(resealed(elsewhere(content, "s3"))))

    assert {each.session_id: each.imported for each in arrivals} == {"s1": False, "s2": False, "other-s3": True}
    assert [each.session_id for each in await log.history("other-s3")] == ["s1", "s1", "s2", "other-s3"]


async def test_a_blob_that_holds_a_known_secret_is_not_let_in(log):
    await record_session(log, "s1", content=log.secrets.values[0].encode())
    bundles = load(resealed(elsewhere(await exported(log, "s1"), "s1")))

    with pytest.raises(Refused, match="holds the value of one of your secret variables"):
        await importing.store(log, bundles)
    assert await log.history("other-s1") == []


@pytest.mark.parametrize("path", ["../outside", "./a"])
async def test_a_snapshot_cannot_name_what_is_no_file_of_a_repository(log, path):
    await record_session(log, "s1", path=path)

    with pytest.raises(Refused, match=f"changes '{path}', which is no file of a repository"):
        await exported(log, "s1")


async def test_a_session_with_a_purged_blob_is_refused_or_named_as_left_out(log):
    await record_session(log, "s1", content=b"token = leaked-0123456789")
    await record_session(log, "s2")
    await log.bus.ask(Purge(secret="leaked-0123456789", by="me"))

    with pytest.raises(Refused, match=r"a secret was purged from blob .* of session s1"):
        await exported(log, "s1")
    report, rest = await exporting.export(log, NewExport())

    assert [bundle.session_id for bundle in load(b"".join(rest))] == ["s2"]
    assert [reason.partition(":")[0] for reason in report.left_out] == ["session s1 is left out"]
