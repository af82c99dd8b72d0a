"""Whether an outside agent is installed on this machine. The agent itself is never run here, outside a sandbox."""

import os
import re
import shutil
import subprocess
from collections.abc import Collection, Mapping

from wakeline.contracts.base import Refused
from wakeline.contracts.doctor import Diagnosis
from wakeline.contracts.outside import OutsideAgent, script_of


def check_installed(agents: Mapping[str, OutsideAgent]) -> None:
    for name, agent in agents.items():
        if problem := _problem(agent):
            raise Refused("setup", f"the agent {name} cannot start: {problem}")


def diagnose_agents(agents: Mapping[str, OutsideAgent], coders: Collection[str]) -> list[Diagnosis]:
    """A missing agent is a fault only if it is one of the `coders`."""
    found = []
    for name, agent in agents.items():
        subject, problem = f"agent {name}", _problem(agent)
        found.append(Diagnosis(subject, problem) if name in coders else Diagnosis(subject, advice=problem or ""))
    return found


def _problem(agent: OutsideAgent) -> str | None:
    program = agent.command[0]
    is_installed = shutil.which(program) is not None
    if agent.node and _node_version() < agent.node:
        # Under an older Node.js, npm silently picks an older release of the agent.
        then = f" Install that, and then: {agent.install}" if agent.install and not is_installed else ""
        return f"it needs Node.js {agent.node} or newer on PATH.{then}"
    if is_installed:
        missing = _missing_file(agent)
    else:
        missing = f"{program} is not a program that can be run" if "/" in program else f"{program} is not on PATH"
    return f"{missing}. Install it with: {agent.install}" if missing and agent.install else missing


def _missing_file(agent: OutsideAgent) -> str | None:
    needed = filter(None, (script_of(agent.command), *agent.reads))
    return next((f"{path} cannot be read" for path in needed if not os.access(path, os.R_OK)), None)


def _node_version() -> int:
    """The major version, or 0 if there is none that works."""
    try:
        printed = subprocess.run(["node", "--version"], capture_output=True, timeout=30, check=False).stdout
    except (OSError, subprocess.TimeoutExpired):
        return 0
    return int(found[1]) if (found := re.match(rb"v(\d+)", printed)) else 0
