"""An outside agent in a real container."""

import shutil
import subprocess
import sys

import pytest

from tests.engines.test_docker import bench
from tests.services.workspace.outside.conftest import coder
from tests.services.workspace.outside.every_kind import lives_through_a_task
from tests.services.workspace.outside.hosting import AGENT
from tests.services.workspace.outside.test_installation import write
from wakeline.contracts.base import Refused

__all__ = ["bench", "coder"]


async def test_an_agent_lives_through_a_task(bench, coder):
    await lives_through_a_task(bench, coder, "docker")


async def test_what_the_image_lacks_is_copied_in(bench, coder, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    write(packages, {"sdk/__init__.py": "", "sdk/.env": "x"})
    write(tmp_path, {"venv/bin/mine": f"#!HOME/venv/bin/python\nimport sdk\n{AGENT}"})
    coder.configure(command=(str(tmp_path / "venv/bin/mine"),))
    await bench.start({"a": ""}, sandbox="docker")
    await coder.start()
    assert await coder.run(f"ls -A /wakeline/agent{packages}/sdk") == "__init__.py\n"

    write(tmp_path, {"npm/lib/node_modules/mine/cli": "#!/usr/bin/env node\n", "npm/bin/node": ""})
    (tmp_path / "npm/bin/mine").symlink_to("../lib/node_modules/mine/cli")
    shutil.copy("/usr/bin/echo", tmp_path / "npm/bin/node")
    coder.configure(command=(str(tmp_path / "npm/bin/mine"),))
    said = await (await coder.start()).reader.read()
    assert said.decode() == f"/wakeline/agent{tmp_path}/npm/lib/node_modules/mine/cli\n"

    coder.configure(command=("no-such-agent",))
    with pytest.raises(Refused, match="neither the image nor this machine"):
        await coder.start()
