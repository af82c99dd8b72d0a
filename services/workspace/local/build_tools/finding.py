"""Reads each build tool's settings. Everything here blocks."""

from collections.abc import Mapping

from wakeline.services.workspace.local.build_tools import bundler, cargo, go, jvm
from wakeline.services.workspace.local.build_tools.carried import Carried
from wakeline.services.workspace.local.worktree import Worktree


def find_settings(worktree: Worktree, environ: Mapping[str, str]) -> Carried:
    carried = Carried(worktree, environ)
    for carry in (bundler.carry, cargo.carry, go.carry, jvm.carry_java, jvm.carry_maven, jvm.carry_gradle):
        carry(carried)
    return carried
