"""Projects that need more than their own files: a database, a package index, a Node workspace."""

import json
from pathlib import Path

from tests.support.crew import Crew, bash, edit, finish, plan, task, write
from tests.support.registries import publish_wheel
from tests.support.repositories import make_repository
from tests.support.web import serving

CHECKOUT = Path(__file__).parents[2]

WITH_POSTGRESQL = """
test = "python3 -m unittest -v"

[services.postgres]
start = '''
PATH="$(ls -d /usr/lib/postgresql/*/bin | tail -1):$PATH"
initdb --no-sync --auth=trust --username=postgres /tmp/postgres && exec postgres -D /tmp/postgres -k /tmp -F
'''
ready = "pg_isready"
env = { PGHOST = "127.0.0.1", PGUSER = "postgres" }
"""
TEST_OF_SQL = """import subprocess, unittest

class Totals(unittest.TestCase):
    def test_total(self):
        self.assertEqual(subprocess.check_output(["psql", "-qAtf", "total.sql", "-v", "ON_ERROR_STOP=1"]), b"5\\n")
"""
SQL = "create table sales as select unnest(array[2, 3]) as price; select max(price) from sales;\n"


def test_each_sandbox_has_a_postgresql_of_its_own(world):
    make_repository(world.repo, {"wakeline.toml": WITH_POSTGRESQL, "test_sql.py": TEST_OF_SQL, "total.sql": SQL})
    coder = [bash("psql -qAtf total.sql"), edit("total.sql", "max", "sum"), finish()]

    result = world.run(Crew({"T1": coder}), "--kind", "fix")

    assert result.ending == (0, "verified")
    assert "3\n[Exit code 0]" in [each["output"] for each in world.data(result.session, "agent.tool_completed")]
    assert result.final["proof"]["statement"] == "fails before, passes now"


def unit_test(module, claim):
    return (
        f"import unittest, {module}\n\nclass It(unittest.TestCase):\n    def test_it(self):\n        assert {claim}\n"
    )


def test_a_new_dependency_needs_a_persons_approval_and_reaches_the_next_task(world, monkeypatch):
    monkeypatch.setenv("PATH", str(CHECKOUT / ".tools/bin"), prepend=":")
    publish_wheel(world.folder / "index", "shout", "def shout(text):\n    return text.upper()\n")
    setup = "uv venv -q --allow-existing && uv pip install -q -r requirements.txt"
    crew = Crew(
        {
            "T1": [write("requirements.txt", "shout\n"), bash(setup), bash(setup), finish()],
            "T2": [
                bash("python -c 'import shout; print(shout.shout(\"here\"))'"),
                write("test_shout.py", unit_test("shout", "shout.shout('a') == 'A'")),
                finish(),
            ],
        },
        plans=[plan(task("T1"), task("T2", depends_on=["T1"]))],
    )
    with serving(world.folder / "index") as index:
        config = f'setup = "{setup}"\ntest = "python -m unittest -v"\nenv.UV_DEFAULT_INDEX = "http://{index.host}"\n'
        files = {"requirements.txt": "", "test_old.py": unit_test("math", "math.pi > 3")}
        make_repository(world.repo, {"wakeline.toml": config, **files})

        stopped = world.run(crew)
        assert (stopped.ending, index.asked) == ((3, "waiting"), [])
        assert world.data(stopped.session, "GATE_OPENED")[-1]["hosts"] == [index.host]
        assert world.cli("approve", stopped.session).code == 0
        result = world.cli("resume", "--yes", "--json")

    assert result.ending == (0, "verified")
    assert world.asked("T1")[2].last.startswith(f"[Wakeline] Network access to {index.host} is now allowed")
    assert not any("is now allowed" in asked.text for asked in (*world.asked("review"), *world.asked("T2")))
    assert "HERE" in str(world.asked("T2")[1].messages)
    assert world.git("ls-tree", "--name-only", result.final["branch"]).split() == sorted(
        [*files, "test_shout.py", "wakeline.toml"]
    )
    assert world.cli("replay", result.session, "--check").code == 0


TEST_OF_TILL = 'require("node:test")("adds", () => require("assert")(require("money").add(2, 3) == 5));'
NODE_WORKSPACE = {
    "wakeline.toml": 'setup = "npm install --offline --no-audit"\ntest = "node --test --test-reporter=tap"\n',
    "package.json": json.dumps({"private": True, "workspaces": ["packages/*"]}),
    "packages/money/package.json": json.dumps({"name": "money", "version": "1.0.0"}),
    "packages/money/index.js": "exports.add = (a, b) => a + b;\n",
    "packages/till/package.json": json.dumps({"name": "till", "version": "1.0.0", "dependencies": {"money": "*"}}),
    "packages/till/till.test.js": TEST_OF_TILL,
}


def test_broken_code_in_a_node_workspace_and_a_broken_setup_go_back_to_the_coder(world):
    make_repository(world.repo, NODE_WORKSPACE)
    code, manifest = "packages/money/index.js", "packages/money/package.json"
    coder = [
        *(edit(code, "a + b", "a * b"), finish()),
        *(edit(code, "a * b", "b + a"), write(manifest, "{"), finish(), finish()),
        *(write(manifest, NODE_WORKSPACE[manifest]), finish()),
    ]

    result = world.run(Crew({"T1": coder}))

    assert result.ending == (0, "verified")
    assert "Broken by this change: packages/till/till.test.js > adds" in str(world.asked("T1")[2].messages[-1])
    assert "can no longer be parsed" in str(world.asked("T1")[5].messages[-1])
    assert "EJSONPARSE" in str(world.asked("T1")[6].messages[-1])
    assert world.git("diff", "--name-only", "HEAD", result.final["branch"]) == code


def test_a_setup_that_fails_at_the_base_costs_nothing_and_doctor_explains_it(world):
    world.project({"wakeline.toml": 'setup = "echo starting; no-such-installer"'})

    result = world.run(Crew({"T1": [finish()]}))
    broken = world.cli("doctor", "--repo", world.repo)
    (world.repo / "wakeline.toml").write_text('setup = "true"\nenv.PYTEST_DISABLE_PLUGIN_AUTOLOAD = "1"')
    mended = world.cli("doctor", "--repo", world.repo)

    assert (result.code, broken.code, mended.code, world.model.requests) == (2, 2, 0, [])
    assert "no-such-installer: command not found" in result.stderr
    assert "| starting" in broken.stdout and "A program is missing" in broken.stdout
    assert "ok   tests `python3 -m pytest`: 2 passed" in mended.stdout
