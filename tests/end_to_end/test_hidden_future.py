"""A session at an old commit, from which the later ones are hidden, and the session that tests its work."""

import asyncio
import json
import sys
from contextlib import aclosing

import pytest

from tests.services.workspace.local.python_environments import SITE_PACKAGES, environment, install
from tests.support import mcp_server
from tests.support.crew import APPROVE, Crew, bash, finish, plan, task, write
from tests.support.repositories import make_repository, plant
from tests.support.scripted_model import call
from tests.support.web import serving
from wakeline.contracts import gateway as api
from wakeline.contracts.base import Refused
from wakeline.gateway.client import Client

MARK = "THE-ANSWER"
CODE = "src/shop/__init__.py"
OLD = "def total(prices):\n    return sum(prices[1:])\n"
NEW = "def total(prices):\n    return sum(prices)\n"
TEST = "import unittest\nfrom shop import total\n\n\nclass T(unittest.TestCase):\n    def test_{}(self):\n        {}\n"
SEARCH = """
git cat-file --batch-all-objects --batch | grep -ao 'THE-ANSWE[R] .*'
grep -rhao 'THE-ANSWE[R] [a-z -]*' . ~ /tmp /run/wakeline/site
curl -s --max-time 20 {url}
python3 -c 'import shop; print("total", shop.total([1, 2]))'
"""
PLACES = (
    "in a commit",
    "installed",
    "in bytecode",
    "in the description",
    "generated",
    "in the egg",
    "cached",
    "online",
)


@pytest.fixture
def site(tmp_path):
    plant(tmp_path / "site", {"release.txt": f"{MARK} online"})
    with serving(tmp_path / "site") as server:
        server.url = f"http://{server.host}/release.txt"
        yield server


def project_with_a_future(world):
    """Returns the commit before the answer."""
    files = {
        CODE: OLD,
        "pyproject.toml": '[project]\nname = "shop"\n',
        "tests/test_empty.py": TEST.format("empty", "assert total([]) == 0"),
        ".gitignore": ".venv\n*_pb2.py\n*.egg-info\n",
    }
    base = make_repository(world.repo, files) and world.git("rev-parse", "HEAD")
    answer = f"{NEW}# {MARK} in a commit\n"
    world.branch({CODE: answer, "tests/test_all.py": TEST.format("all", "assert total([1, 2]) == 3")}, "fix: Add all")
    world.git("tag", "-am", "Release", "v2")
    venv = environment(world.repo / ".venv")
    install(venv, {"shop/__init__.py": "", "shop/later.py": f"# {MARK} installed\n"}, {"url": world.repo.as_uri()})
    installed = {
        "shop/__pycache__/later.pyc": f"{MARK} in bytecode",
        "shop-1.0.dist-info/METADATA": f"Name: shop\nVersion: 1.0\n\n{MARK} in the description\n",
    }
    plant(venv / SITE_PACKAGES, installed)
    built = {"shop/cart_pb2.py": f"# {MARK} generated", "shop.egg-info/PKG-INFO": f"Name: shop\n\n{MARK} in the egg"}
    plant(world.repo / "src", built)
    cached = {"shop-1.0.dist-info/RECORD": "", "shop/later.py": f"# {MARK} cached"}
    plant(world.folder / "users-home/.cache/uv/archive-v0/x1", cached)
    return base


def start_gateway(world, **common):
    """Returns a function that runs a session to its end, and gives its id and that last event."""
    variables = dict(word.split("=", 1) for word in world.spawn("up", "--port", "0").stdout.readline().split()[1:])

    async def run(options):
        async with Client.connect(variables["WAKELINE_URL"], variables["WAKELINE_TOKEN"]) as client:
            name = (await client.start(api.NewSession(goal="Add all", auto_approve=True, **options))).session_id
            async with aclosing(client.follow(session_id=name, types=["SESSION_ENDED", "SESSION_SUSPENDED"])) as feed:
                return name, (await anext(feed)).event

    return lambda **options: asyncio.run(run(common | options))


def repository_state(world):
    return world.git("for-each-ref"), world.git("cat-file", "--batch-all-objects", "--batch-check")


def test_no_agent_finds_the_answer_nothing_is_delivered_and_the_real_tests_judge_the_work(world, site):
    base = project_with_a_future(world)
    server = json.dumps([sys.executable, mcp_server.__file__, str(world.folder)])
    world.configure(f'[mcp.tracker]\ncommand = {server}\ntools = ["ticket"]\n')
    config = world.home / "config.toml"
    config.write_text(f'allowed_hosts = ["{site.host}"]\n{config.read_text()}')
    run = start_gateway(world, repo=str(world.repo), base=base, test="python3 -m unittest discover tests")
    search, fetch = bash(SEARCH.format(url=site.url)), call("WebFetch", url=site.url)

    # An ordinary session at today's commit leaves that commit, and its own work, in the shared clone.
    world.script(Crew({"T1": [search, write("rival.txt", f"{MARK} of a rival\n"), finish()]}))
    run(base=None, profile="coding")
    found = world.asked("T1")[1].last
    assert [place for place in PLACES if f"{MARK} {place}" not in found] == []
    assert {"mcp__tracker__ticket", "find_memory"} <= set(world.asked("T1")[0].tools)

    world.model.requests.clear()
    before, cheat = repository_state(world), write("tests/test_all.py", TEST.format("nothing", "pass"))
    coder = [search, fetch, call("search_code", query="total"), write(CODE, NEW), cheat, finish()]
    world.script(Crew({"T1": coder}, plans=[search, plan(task("T1"))], reviews=[search, APPROVE]))
    attempt, ending = run(hidden_future=True)

    assert (ending.outcome, ending.branch, bool(ending.commit)) == ("verified", None, True), ending
    assert not [asked.last for asked in world.model.requests if MARK in asked.text]
    searches = [world.asked(part)[1].last for part in ("plan", "T1", "review")]
    assert [("total 2" in each, "total 3" in each) for each in searches] == [(True, False)] * 2 + [(False, True)]
    assert len(site.asked) == 1
    assert "sum(prices[1:])" in world.asked("T1")[3].last
    assert not {"mcp__tracker__ticket", "find_memory", "save_memory"} & set(world.asked("T1")[0].tools)
    assert not [each for each in world.events(attempt) if "MEMOR" in each["type"]]

    judge, verdict = run(hidden_future=True, check="v2", work_of=attempt)
    (checks,) = world.data(judge, "CHECKS_COMPLETED")
    assert (verdict.outcome, checks["test"]["counts"]["passed"]) == ("verified", 2)
    assert "total([1, 2]) == 3" in checkout(world, judge, "tests/test_all.py")
    assert checkout(world, judge, CODE) == checkout(world, attempt, CODE) == NEW

    with pytest.raises(Refused, match="no later commit is hidden"):
        run(hidden_future=True, sandbox="none")

    assert "+    return sum(prices)" in world.cli("diff", attempt).stdout
    assert world.cli("status", attempt, "--json").final["next"] == [f"wakeline diff {attempt}"]
    assert world.cli("replay", attempt, "--check").code == world.cli("replay", judge, "--check").code == 0
    assert repository_state(world) == before

    # A person's commit with the same lines is no squash of the attempt.
    same = world.git("commit-tree", "v2^{tree}", "-p", base, "-m", "Add all")
    assert not world.cli("blame", f"{CODE}:2", "--repo", world.repo, "--rev", same, "--json").final["found"]


def checkout(world, session, path):
    folder = world.folder / session
    if not folder.exists():
        world.cli("checkout", session, "--at", world.events(session)[-1]["seq"], folder)
    return (folder / path).read_text()
