import json
import zlib

import pytest

from tests.support.dummies import armoured, github_token, jumble, key_lines
from wakeline.contracts.outside import ConversationFile, ConversationStored
from wakeline.contracts.references import blobs_of
from wakeline.event_store.secrets import Secrets
from wakeline.services.workspace.outside import conversation
from wakeline.services.workspace.outside.versions import FileMask, difference
from wakeline.services.workspace.snapshots.deltas import Patched

KNOWN, TOKEN, KEY_LINE = 'a "quoted" é ' + jumble(1, 20), github_token(), key_lines()[3]
SECRETS = [KNOWN, TOKEN, armoured(key_lines())]
MESSAGES = [{"id": number, "text": jumble(number, 300)} for number in range(30)]
DATABASE = """python3 -c "import os, sqlite3
database = sqlite3.connect(os.path.expanduser('~/.local/share/a/talk.db'), isolation_level=None)
print(database.executescript(os.environ['SQL']).execute('select * from t, pragma_user_version').fetchall())
os._exit(0)" """


def masked(path, text):
    content = FileMask(path, Secrets([KNOWN])).masked(text if isinstance(text, bytes) else text.encode())
    return content and content.decode()


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.jsonl", "".join(f"{json.dumps({'result': each})}\n" for each in SECRETS)),
        ("a.jsonl", f"{json.dumps({'arguments': json.dumps(SECRETS)})}\nnot JSON: {TOKEN}\n"),
        ("a.json", json.dumps({"messages": SECRETS, TOKEN: 1}, indent=2)),
        ("a.log", "\n".join(SECRETS)),
        ("a.json", json.dumps([{"thinking": each} for each in SECRETS])),
    ],
)
def test_secrets_are_masked_however_a_file_spells_them(path, text):
    stored = masked(path, text)
    assert "[secret" in stored and not any(part in stored for part in (KNOWN[-20:], TOKEN, KEY_LINE))
    assert stored.count("\n") == text.count("\n") or json.loads(stored)


def test_a_growing_log_is_masked_as_if_it_were_new():
    text, mask = "a line\n" * 4000 + "\n".join(SECRETS) + "\nthe end", FileMask("a.log", Secrets([KNOWN]))
    for size in (25_000, 28_000 + len(KNOWN) + 20, 28_000 + len(KNOWN) + len(TOKEN) + 40, len(text)):
        stored = mask.masked(text[:size].encode()).decode()
    assert stored.endswith("the end") and stored.count("\n") == text.count("\n")
    assert not any(part in stored for part in (KNOWN[-20:], TOKEN[:15], KEY_LINE))


def test_what_a_provider_has_signed_stays_exact_but_for_known_secrets():
    reply = {"role": "assistant", "model": "m", "usage": {}, "content": [TOKEN]}
    text = f'{json.dumps({"message": reply})}\n{{"signature":  "{TOKEN}", "thinking": "{TOKEN}"}}\n'
    assert masked("a.jsonl", text) == text
    assert KNOWN[-20:] not in masked("a.jsonl", json.dumps({"thinking": KNOWN, "signature": "s"}))


@pytest.mark.parametrize(
    ("path", "content", "stored"),
    [
        ("a.jsonl", f'{{"a": 1}}\n{{"b": "{TOKEN[:20]}', '{"a": 1}\n'),
        ("a.json", f'{{"b": "{TOKEN[:20]}', None),
        ("a.gz", zlib.compress(TOKEN.encode()), None),
    ],
)
def test_what_is_half_written_or_binary_is_not_stored(path, content, stored):
    assert masked(path, content) == stored


@pytest.mark.parametrize(
    "write",
    [
        lambda count: "".join(f"{json.dumps(each)}\n" for each in MESSAGES[:count]),
        lambda count: json.dumps({"updated": count, "messages": MESSAGES[:count]}),
        lambda count: json.dumps({"updated": count, "messages": MESSAGES[:count]}, indent=2),
    ],
    ids=["appended", "rewritten on one line", "rewritten"],
)
def test_a_version_stores_only_what_is_new(write):
    before, after = write(29).encode(), write(30).encode()
    delta = difference(after, before)
    (patched := Patched(before)).apply(delta.own, delta.borrowed)
    assert bytes(patched) == after and len(delta.own) < len(after) / 8


@pytest.mark.parametrize(
    ("path", "checksum"), [("../a", 0), ("/etc/a", 0), ("a/./b", 0), ("a\0", 0), ("purged", 1), ("", 0)]
)
async def test_a_record_that_leads_elsewhere_or_was_altered_restores_nothing(log, path, checksum):
    files = [
        ConversationFile(path=name, content=await log.put(b"x"), checksum=zlib.crc32(b"x") + wrong)
        for name, wrong in (("fine", 0), (path, checksum))
    ]
    stores = [ConversationStored(agent_id="a", task_id="T1", builds_on=None, files=(file,)) for file in files]
    assert list(await conversation.stored_files(log, stores[:1])) == ["fine"]
    assert await conversation.stored_files(log, stores) == {}


async def test_a_conversation_is_stored_by_what_is_new_and_comes_back_masked(bench, coder, monkeypatch):
    monkeypatch.setattr(conversation, "MAX_BYTES", 100_000)
    coder.configure(conversation=(".talk/**/*.jsonl", ".local/share/a/talk.db*"), files={".talk/given.jsonl": "{}"})
    await bench.start({"a.jsonl": "[]\n"})
    process = await coder.start()
    schema = "pragma journal_mode = wal; pragma user_version = 7; create table t(a, b)"
    await coder.run(
        f"""SQL="{schema}; insert into t values ('{TOKEN}', x'00ff')" {DATABASE}; cd ~/.talk
        seq -f '[%g]' 1000 >a.jsonl; echo '["{TOKEN}"]' >>a.jsonl
        echo 1 | tee gone.jsonl other.txt {TOKEN}.jsonl $'\\xff.jsonl'
        ln -s "$OLDPWD/a.jsonl" link.jsonl; ln -s "$OLDPWD" folder; mkfifo pipe.jsonl; seq 30000 >large.jsonl"""
    )
    await coder.step()
    await coder.run("echo '[0]' >>~/.talk/a.jsonl; rm ~/.talk/gone.jsonl")
    for _ in range(2):
        await process.store_conversation()

    first, second = await bench.events(ConversationStored)
    assert {file.path for file in first.files} == {".talk/a.jsonl", ".talk/gone.jsonl", ".local/share/a/talk.db"}
    assert (first.too_large, second.removed) == ((".talk/large.jsonl",), (".talk/gone.jsonl",))
    assert [await bench.log.get(digest) for digest in blobs_of(second)] == [b"[0]\n"]
    assert not any([TOKEN.encode() in await bench.log.get(digest) for digest in blobs_of(first)])

    await (await coder.start("w", agent_id="next")).store_conversation()
    assert (await bench.events(ConversationStored))[-1].files == ()
    assert (await coder.start("next", agent_id="next")).has_conversation
    mask = Secrets().mask(TOKEN)
    restored = await coder.run(f"ls ~/.talk; tail -2 ~/.talk/a.jsonl; SQL= {DATABASE}")
    assert restored == f"a.jsonl\ngiven.jsonl\n[\"{mask}\"]\n[0]\n[('{mask}', b'\\x00\\xff', 7)]\n"
    assert not (await coder.start()).has_conversation
