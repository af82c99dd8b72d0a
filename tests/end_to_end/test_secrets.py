import hashlib
import json

from tests.support.crew import Crew, bash, finish, write
from tests.support.dummies import armoured, github_token, key_lines
from wakeline.event_store.secrets import Secrets

GONE, KEPT, DUMMY = github_token(1), github_token(2), github_token(3)
PASSED, OWN, THEIRS = "blue-otter-17", "green-heron-23", "red-vole-41"


def test_no_secret_reaches_a_model_the_log_or_an_export_and_all_still_work(world, monkeypatch):
    settings = f"TOKEN = '{KEPT}'\nDEBUG = True\n"
    expected = hashlib.sha256(f"{PASSED} {OWN} {THEIRS}\n".encode()).hexdigest()
    given = f"echo $DB_PASS $MYSQL_PWD $APP_SECRET | tee /dev/stderr | sha256sum | grep {expected}"
    test = f"cat settings.py; python3 -Bc 'import settings' && {given}"
    world.project({"old.txt": GONE, "settings.py": settings, "deploy.pem": armoured(key_lines())})
    world.branch({"old.txt": None, "README.md": f"Use {KEPT}"}, "Forget a token", "main")
    (world.repo / "wakeline.toml").write_text(f'test = "{test}"\nenv = {{ APP_SECRET = "{THEIRS}" }}\n')
    config = world.home / "config.toml"
    config.write_text(f'pass_env = ["DB_PASS"]\nenv = {{ MYSQL_PWD = "{OWN}" }}\n{config.read_text()}')
    monkeypatch.setenv("DB_PASS", PASSED)
    steps = [
        bash("git log -p; tail -5 deploy.pem; env"),
        write("settings.py", Secrets().mask(settings).replace("True", "False")),
        write("NOTES.md", f"DUMMY = '{DUMMY}'\n"),
        finish(),
    ]

    waiting = world.run(Crew({"T1": steps}), goal=f"Turn debug off. The password is {OWN}", yes=False)
    result = world.cli("resume", waiting.session, "--yes", "--json")
    archive = world.cli("export", result.session)
    atif = world.cli("export", result.session, "--format", "atif")

    assert (waiting.code, result.ending) == (3, (0, "verified"))
    assert world.delivered(result, "settings.py") == settings.replace("True", "False")
    assert world.delivered(result, "NOTES.md") == f"DUMMY = '{DUMMY}'\n"
    assert "DB_PASS=[secret]" in world.asked("T1")[1].last
    logs = [path.read_text() for path in world.home.rglob("*.log") if path.parent.name == "logs"]
    told = [*(asked.text for asked in world.model.requests), json.dumps(world.events(result.session)), *logs]
    told += [atif.stdout, atif.stderr, archive.stderr, result.stdout, result.stderr]
    assert [each for each in (GONE, KEPT, PASSED, OWN, THEIRS, *key_lines()) if each in "\n".join(told)] == []
    for export in (archive, atif):
        assert "secrets: NOTES.md, README.md, deploy.pem, settings.py." in " ".join(export.stderr.split())
    assert "event" not in archive.stderr
