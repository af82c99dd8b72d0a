import csv
import io
import json
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

import duckdb
import httpx
import pytest

from tests.services.workspace.network.browsing import fetch
from tests.support.crew import APPROVE, Crew, bash, edit, finish, rework, write
from tests.support.scripted_model import call
from tests.support.waiting import until
from tests.support.web import serving
from tests.support.world import World, wait_for

DOC = Path(__file__).parents[2] / "docs" / "audit.md"
QUERIES = dict(re.findall(r"^### ([^\n]*\?)\n.*?```sql\n(.*?)```", DOC.read_text(), re.M | re.S))
OF_TROUBLE = ("signals", "assessments", "interventions", "intervention_rates", "discoveries")


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """A person approves the plan, the checks and a reviewer each send the task back, and `--yes` passes it.

    A fork of that session then waits at the final gate.
    """
    with pytest.MonkeyPatch.context() as monkeypatch, ExitStack() as stack:
        monkeypatch.setenv("TZ", "Asia/Tokyo")
        monkeypatch.setenv("LOGNAME", "auditor")
        world = World(tmp_path_factory.mktemp("audit"), monkeypatch, stack, warm=True)
        pages = tmp_path_factory.mktemp("pages")
        (pages / "page").write_text("the page")
        site, other = world.sites = [stack.enter_context(serving(pages, "127.0.0.2")) for _ in range(2)]
        config = world.home / "config.toml"
        config.write_text(f'allowed_hosts = ["{site.host}"]\n{config.read_text()}')
        coder = [
            bash(f"for each in $(seq 13); do {fetch(site.host)}; done"),
            call("WebFetch", url=f"http://{other.host}/page"),
            *[bash("cat .env"), edit("calc.py", "a - b", "a // b"), finish()],
            *[edit("calc.py", "a // b", "-b + a"), finish()],
            *[write("NOTES.md", "Order is free.\n"), finish()],
        ]
        assert world.run(Crew({"T1": coder}, reviews=[rework("Explain it."), APPROVE]), yes=False).code == 3
        assert world.cli("approve", "-m", "Go ahead.").code == 0
        world.result = world.cli("resume", "--yes", "--json")
        assert world.result.ending == (0, "verified")
        final_gate = world.events(world.result.session, "GATE_OPENED")[-1]["seq"]
        assert world.cli("fork", world.result.session, "--at", final_gate).code == 3
        yield world


def query(world, sql):
    result = world.cli("query", sql, "--json")
    assert (result.code, result.stderr) == (0, "")
    return result.lines


def instant(envelope, zone=""):
    return envelope | {"time": datetime.fromisoformat(envelope["time"] + zone)}


def test_the_documented_queries_tell_the_story_of_a_session(world):
    final = world.result.final
    cost = pytest.approx(final["cost_usd"])
    site, other = (each.server_port for each in world.sites)
    expected = {
        "What did the latest sessions cost?": [
            {"outcome": "verified", "model_calls": final["model_calls"], "cost_usd": cost},
            {"status": "waiting", "model_calls": 0},
        ],
        "Where does the money go?": [
            {"model": "openai/a", "role": "coder", "calls": 9},
            {"model": "openai/b", "role": "reviewer", "calls": 2},
            {"model": "openai/lead", "role": "planner", "calls": 2},
        ],
        "Who approved what?": [
            {"answered_by": "--yes", "automatic": True, "status": "approved"},
            {"answered_by": "auditor", "automatic": False, "comment": "Go ahead."},
        ],
        "Which changes were passed with no person looking?": [{"kind": "final", "files": ["NOTES.md", "calc.py"]}],
        "What was delivered, on what evidence, and who approved it?": [
            {"commit_id": world.git("rev-parse", final["branch"]), "green": "holds", "approved_by": []}
        ],
        "Which approvals did forks inherit?": [{"relation": "fork", "kind": "plan", "answered_by": "auditor"}],
        "Which commands did the checks run?": [{"kind": "test", "runs": 8, "failures": 4}],
        "Which changes broke tests, or weakened the checks?": [{"attempt": 1, "broken": ["test_calc.py::test_sub"]}],
        "Who changed this file?": [{"agent_id": "T1.coder", "added": 1, "removed": 1}] * 2,
        "Which commands keep failing?": [{"command": "cat .env", "failures": 1}],
        "Which hosts were reached or refused?": [
            {"host": "127.0.0.2", "port": site, "result": "reached", "use": "coder", "connections": 13},
            {"host": "127.0.0.2", "port": other, "result": "refused", "use": "web_fetch", "connections": 1},
        ],
        "Did an agent reach for the network or for credentials?": [
            {"command": "cat .env", "exit_code": 1},
            {"port": site, "result": "reached", "connections": 13},
            {"port": other, "result": "refused", "connections": 1},
        ],
        "Whose work do reviewers send back?": [
            {"coder_model": "openai/a", "reviewer": "openai/b", "reviews": 2, "sent_back": 1},
            {"coder_model": "openai/a", "reviewer": "openai/lead", "reviews": 1, "sent_back": 0},
        ],
        "Which tasks were the most trouble?": [{"phase": "done", "model": "openai/a", "returns": 2, "model_calls": 12}],
    }
    assert list(QUERIES) == list(expected)

    for question, sql in QUERIES.items():
        found = query(world, sql)
        assert len(found) == len(expected[question]), (question, found)
        for wanted in expected[question]:
            assert wanted in [{name: row[name] for name in wanted} for row in found], question


def test_the_queries_in_the_manuals_prose_give_rows(world):
    commands = re.findall(r'wakeline query (?:--json )?("[^"]+")', DOC.read_text())
    posted = re.findall(r'{"sql": ("[^"]+")}', DOC.read_text())

    assert commands and posted and all(query(world, *shlex.split(sql)) for sql in (*commands, *posted))


def test_counting_connections_is_no_decision(world):
    assert world.cli("replay", world.result.session, "--check").code == 0


def test_the_documented_recipe_loads_the_log_into_another_duckdb_and_adds_to_it(world, tmp_path):
    (recipe,) = re.findall(r"```python\n(.*?)```", DOC.read_text(), re.S)
    log = world.cli("events")
    lines = log.stdout.splitlines(keepends=True)
    for part in (lines[:50], lines[40:], []):
        (tmp_path / "events.jsonl").write_text("".join(part))
        printed = subprocess.check_output([sys.executable, "-c", recipe], cwd=tmp_path, text=True)

    with duckdb.connect(tmp_path / "wakeline.duckdb") as database:
        loaded = database.sql("SELECT to_json(events) FROM events ORDER BY seq").fetchall()
    assert "agent.tool_use" in printed
    assert [instant(json.loads(row), "Z") for (row,) in loaded] == list(map(instant, log.lines))


def test_the_events_table_is_the_log(world):
    table = query(world, "FROM events ORDER BY seq")

    assert list(map(instant, table)) == list(map(instant, world.cli("events").lines))


def test_the_views_come_back_the_same_from_the_store_alone(world):
    def everything():
        names = [row["name"] for row in query(world, "SHOW TABLES")]
        return {name: query(world, f"FROM {name} ORDER BY ALL") for name in names}

    before = everything()
    until(lambda: not (world.home / "cache" / "host" / "pid").exists())
    shutil.rmtree(world.home / "cache")
    (world.home / "config.toml").unlink()
    assert [path.name for path in world.home.iterdir()] == ["store"]

    assert everything() == before
    assert all(rows for name, rows in before.items() if name not in (*OF_TROUBLE, "playbook", "batch_items"))
    assert world.cli("rebuild", "--json").final["events"] == len(before["events"])
    world.configure()


def test_a_query_gives_the_same_with_up_running_and_through_its_api(world):
    sql = "SELECT outcome, resumes FROM sessions WHERE parent_id IS NULL"
    alone = query(world, sql)
    up = world.spawn("up", "--port", "0")
    url, token = re.findall(r"=(\S+)", up.stdout.readline())

    with httpx.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=60) as http:
        answer = http.post("/api/v1/query", json={"sql": sql}).json()
        refusal = http.post("/api/v1/query", json={"sql": "DELETE FROM events"})

    assert query(world, sql) == alone == [{"outcome": "verified", "resumes": 1}]
    assert (answer["rows"], answer["truncated"]) == ([["verified", 1]], None)
    assert (refusal.status_code, refusal.json()["code"]) == (422, "invalid")
    up.terminate()
    assert wait_for(up).code == 0


def test_text_stays_text_in_a_spreadsheet_and_a_terminal(world):
    sql = """SELECT '=1+1' AS "@a", ' -2' AS b, -3 AS c, chr(27) || '[2J[bold]x' AS d, 'a,"b"' AS e, NULL AS f"""

    sheet = list(csv.reader(io.StringIO(world.cli("query", sql, "--csv").stdout)))
    table = world.cli("query", sql).stdout

    assert sheet == [["'@a", "b", "c", "d", "e", "f"], ["'=1+1", "' -2", "-3", r"\x1b[2J[bold]x", 'a,"b"', ""]]
    assert table.splitlines()[2].split() == ["=1+1", "-2", "-3", r"\x1b[2J[bold]x", 'a,"b"', "NULL"]


def test_a_refused_or_incomplete_result_shows_in_the_exit_code(world):
    wrong = world.cli("query", "SELECT nope FROM events")
    cut = world.cli("query", "FROM range(50001)", "--csv")

    assert (wrong.code, wrong.stdout, wrong.stderr.count("\n")) == (2, "", 1) and "nope" in wrong.stderr
    assert (cut.code, cut.stdout.count("\n")) == (1, 50_001) and "incomplete" in cut.stderr


def test_sql_can_come_from_a_file_as_windows_saves_it(world, tmp_path):
    (tmp_path / "report.sql").write_bytes("SELECT 'é' AS a\r\n".encode("utf-8-sig"))

    with (tmp_path / "report.sql").open() as file:
        assert wait_for(world.spawn("query", "-", "--json", stdin=file)).lines == [{"a": "é"}]
