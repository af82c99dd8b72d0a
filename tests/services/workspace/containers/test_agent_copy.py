import json
import tarfile
from pathlib import Path

import pytest

from tests.services.workspace.outside.test_installation import NODE, PROGRAM, write
from wakeline.event_store.secrets import Secrets
from wakeline.services.workspace.containers.agent_copy import AgentCopy
from wakeline.services.workspace.outside.installation import AgentCommand

MANIFEST = {
    "dependencies": {"a": "1"},
    "optionalDependencies": {"@s/linux": "1", "@s/darwin": "1"},
    "peerDependencies": {"peer": "1"},
    "devDependencies": {"other": "1"},
}
ON_B = json.dumps({"dependencies": {"b": "1", "@s/agent": "1"}})


def under(folder, files):
    return {f"{folder}/{path}": content for path, content in files.items()}


CASES = {
    "among a project's packages": (
        "p/node_modules/@s/agent/cli.js",
        under(
            "p/node_modules",
            {
                "@s/agent/cli.js": NODE,
                "@s/agent/package.json": "\ufeff" + json.dumps(MANIFEST),
                "@s/agent/node_modules/a/package.json": ON_B,
                "@s/linux/program": PROGRAM,
                "b/package.json": "[not JSON",
                "peer/package.json": "[]",
            },
        ),
        under("p/node_modules", dict.fromkeys(["a/index.js", "@s/other/index.js", "other/index.js", "b/.npmrc"], "x")),
    ),
    "among the global packages of its Node": (
        "node/lib/node_modules/agent/cli.js",
        under("node/lib", {"libnode.so": PROGRAM, "node_modules/agent/cli.js": NODE}),
        {"node/lib/node_modules/other/cli.js": NODE},
    ),
    "behind pnpm's links": (
        "p/node_modules/.pnpm/a@1/node_modules/a/cli.js",
        under(
            "p/node_modules/.pnpm",
            {
                "a@1/node_modules/a/cli.js": NODE,
                "a@1/node_modules/a/package.json": ON_B,
                "a@1/node_modules/b": Path("../../b@1/node_modules/b"),
                "b@1/node_modules/b/index.js": "x",
            },
        ),
        {"p/node_modules/.pnpm/b@2/node_modules/b/index.js": "x"},
    ),
    "a script, whose project's packages are all its own": (
        "p/cli.js",
        {"p/cli.js": NODE, "p/node_modules/undeclared/index.js": "x"},
        {},
    ),
}


@pytest.mark.parametrize(("program", "needed", "others"), CASES.values(), ids=CASES)
def test_only_an_agents_own_packages_are_copied(tmp_path, program, needed, others):
    write(tmp_path, {"node/bin/node": PROGRAM, **needed, **others})
    environ = {"HOME": str(tmp_path), "PATH": f"{tmp_path}/node/bin"}
    command = AgentCommand([f"~/{program}"], (), {}, environ, Secrets(), tmp_path / ".wakeline")

    AgentCopy(command, tmp_path / "checkout", {}, ("/usr/bin/python3", "3.11")).pack(tmp_path / "agent.tar")

    with tarfile.open(tmp_path / "agent.tar") as archive:
        copied = {each.name.removeprefix(f"agent{tmp_path}/") for each in archive if not each.isdir()}
    assert copied == {"node/bin/node", *needed}
