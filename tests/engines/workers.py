"""A worker in a process of its own, with one sandbox, for tests that kill it."""

import subprocess
import sys
from contextlib import contextmanager

from tests.support.repositories import make_repository

_WORKER = """
import asyncio, os, sys
from pathlib import Path
from wakeline.event_store.client import Log
from wakeline.event_store.secrets import Secrets
from wakeline.contracts.project_commands import Commands
from wakeline.contracts.settings import Containers, Limits
from wakeline.services.workspace.git.checkout import inspect_repository
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.containers import kubernetes_engine
from wakeline.services.workspace.environments.environments import temporary_workspace
from wakeline.services.workspace.sandboxes.confinement import Confinement

async def main(folder, kind, image):
    kubernetes_engine.SILENCE_SECONDS = 8
    clone = Clone(folder / "home/cache", inspect_repository(folder / "repo", None))
    clone.prepare()
    chosen = Confinement(kind, Limits(), Containers(default_image=image))
    async with temporary_workspace(Log(None, Secrets()), clone, os.environ, chosen, ()) as (environments, workspace):
        await environments.prepare(Commands())
        await workspace.reset(clone.repository.base_tree)
        await workspace.sandbox.start("job", "setsid sleep 600 & sleep 600", workspace.environ({}))
        await workspace.sandbox.wait("job", kubernetes_engine.SILENCE_SECONDS + 2 if kind == "kubernetes" else 0)
        print("working", flush=True)
        await workspace.sandbox.wait("job", 600)

asyncio.run(main(Path(sys.argv[1]), *sys.argv[2:]))
"""


@contextmanager
def killed_afterwards(folder, kind, image):
    """A pod has by then lived longer than it would without a word from its worker."""
    make_repository(folder / "repo", {"a": "a"})
    with subprocess.Popen([sys.executable, "-c", _WORKER, folder, kind, image], stdout=subprocess.PIPE) as worker:
        try:
            assert worker.stdout.readline() == b"working\n"
            yield
        finally:
            worker.kill()
