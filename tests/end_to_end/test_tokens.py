from tests.support.crew import Crew, finish, write


def test_the_log_says_who_started_resumed_forked_and_queued(world, monkeypatch):
    world.project()
    world.script(Crew({"T1": [write("NOTES.md", "x\n"), finish()]}))
    root = world.cli("token", "create", "root", "--scope", "admin").stdout.strip()
    up = world.spawn("up", "--port", "0")
    monkeypatch.setenv("WAKELINE_URL", up.stdout.readline().split()[1].removeprefix("WAKELINE_URL="))
    monkeypatch.setenv("WAKELINE_TOKEN", root)
    tokens = {"root": root}
    for name, scope in (("ana", "steer"), ("bo", "steer"), ("cy", "read")):
        (tokens[name],) = world.cli("token", "create", name, "--scope", scope).stdout.splitlines()

    def cli(name, *arguments):
        monkeypatch.setenv("WAKELINE_TOKEN", tokens[name])
        return world.cli(*arguments)

    first = cli("ana", "run", "Write notes", "--repo", world.repo, "--gates", "final", "--json").session
    assert "+x" in cli("cy", "status", first).stdout and "+x" in cli("cy", "diff", first).stdout
    assert "needs the steer scope, and the token cy has read" in cli("cy", "approve", first).stderr
    assert cli("bo", "resume", first, "--yes", "--json").final["outcome"] == "verified"
    assert "Started by ana. Last resumed by bo." in cli("cy", "status", first).stdout

    (gate,) = cli("cy", "query", "SELECT max(seq) AS seq FROM events WHERE type = 'GATE_OPENED'", "--json").lines
    assert cli("bo", "fork", first, "--at", gate["seq"], "--yes", "--json").final["outcome"] == "verified"
    cli("root", "queue", "add", "Write notes", "--repo", world.repo)
    cli("ana", "queue", "run")
    rows = cli("cy", "query", "SELECT started_by, resumed_by FROM sessions ORDER BY seq", "--json").lines
    assert [tuple(row.values()) for row in rows] == [("ana", "bo"), ("bo", None), ("root", None)]

    cli("root", "token", "revoke", "ana")
    assert "revoked" in cli("ana", "sessions").stderr
    assert [each["revoked_by"] for each in cli("root", "token", "list", "--json").lines] == [None, "root", None, None]
