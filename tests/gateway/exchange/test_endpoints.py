"""Export, import and verify over REST, from a client that knows a secret which the gateway does not."""

import json
from unittest.mock import AsyncMock

import pytest

from tests.gateway.exchange.samples import lines, load, named, record_session, reply, run, shell
from tests.gateway.exchange.test_archive import elsewhere, exported, resealed
from wakeline.contracts.base import Refused
from wakeline.contracts.gateway import API, NewExport, NewVerification
from wakeline.contracts.integrity import Purge
from wakeline.contracts.session import MessageSent
from wakeline.event_store.secrets import Secrets
from wakeline.gateway.client import Unreachable
from wakeline.gateway.exchange import exporting, files
from wakeline.gateway.exchange.client_secrets import ExportFilter, without_secrets

MINE = 'amber "h\u00e9ron" 29'
SECRETS = Secrets([MINE])


async def import_files(client, *contents):
    report = await client.import_files(await without_secrets(client, named(*contents), SECRETS))
    return [(each.session_id, each.imported) for each in report.sessions]


@pytest.mark.parametrize("form", ["archive", "atif"])
async def test_an_export_is_searched_for_the_clients_secrets(log, client, form):
    await record_session(log, "s1", content=MINE.encode(), path="mine.txt")
    await log.append("s1", "test", [MessageSent(text=f"Use {MINE}", by="me")])

    async with client.export(NewExport(format=form, files=True)) as (report, received):
        checked = ExportFilter(report, SECRETS, as_atif=form == "atif")
        content = b"".join([checked.apply(line) async for line in received])

    assert (report.exposed_paths, checked.exposed_paths) == ((), {"mine.txt"})
    if form == "atif":
        assert json.loads(content)["steps"][-1]["message"] == "Use [secret]"
    else:
        assert (content, len(checked.exposed_events)) == (await exported(log, "s1"), 1)
        assert await import_files(client, content) == [("s1", False)]


async def test_an_import_keeps_the_clients_secrets_out_of_the_log(log, client):
    await record_session(log, "s1", content=MINE.encode())
    await record_session(log, "s2")
    await log.append("s2", "test", [MessageSent(text=MINE, by="me")])
    in_a_file, in_an_event = [resealed(elsewhere(await exported(log, id), id)) for id in ("s1", "s2")]
    trajectory, head = lines(run(reply(shell("c", f"grep {MINE}")))), await log.head()

    with pytest.raises(Refused, match=r"file2, line \d+: blob .* holds the value of one of your secret variables"):
        await import_files(client, trajectory, in_a_file)
    assert await log.head() == head
    expected = ["other-s2", load(trajectory)[0].session_id]
    assert await import_files(client, in_an_event, trajectory) == [(each, True) for each in expected]
    assert await import_files(client, in_an_event, trajectory) == [(each, False) for each in expected]

    stored = str([each.data async for each in log.read(after=head)]) + (await exported(log, expected[1])).decode()
    assert "amber" not in stored and "grep [secret]" in stored
    assert (await client.verify(NewVerification())).fault is None


async def test_plain_http_exports_a_file_and_a_bad_upload_stores_nothing(log, http, monkeypatch):
    await record_session(log, "s1")
    assert (await http.post(f"{API}/export")).content == await exported(log, "s1")
    for form in ("archive", "atif"):
        assert (await http.post(f"{API}/export", json={"sessions": ["s9"], "format": form})).status_code == 404
    monkeypatch.setattr(files, "MAX_BYTES", 2000)
    monkeypatch.setattr(files, "MAX_FILES", 2)
    good = ("file", ("good", lines(run())))
    uploads = {
        "curl -F": {"content": lines(run())},
        "Missing boundary": {"content": b"x", "headers": {"Content-Type": "multipart/form-data"}},
        "bad, line 1: not valid JSON": {"files": [good, ("file", ("bad", b"{oops}"))]},
        "Too many files": {"files": [good] * 3},
        "the upload is over the limit": {"files": [("file", ("big", b" " * 3000))]},
    }
    for cause, upload in uploads.items():
        assert cause in (await http.post(f"{API}/import", **upload)).json()["detail"]
    assert await log.head() == 2


async def test_an_export_that_lacks_something_never_looks_whole(log, http, client, monkeypatch):
    await record_session(log, "s1", content=b"token = leaked-0123456789")
    await record_session(log, "s2")
    await log.bus.ask(Purge(secret="leaked-0123456789", by="me"))
    assert "session s1 is left out" in (await http.post(f"{API}/export")).json()["detail"]

    def breaking_lines():
        yield lines("x" * 2**20)
        raise MemoryError

    report, _ = await exporting.export(log, NewExport())
    monkeypatch.setattr(exporting, "export", AsyncMock(return_value=(report, breaking_lines())))
    with pytest.raises(Unreachable, match="not whole"):
        async with client.export(NewExport()) as (_, received):
            [line async for line in received]
