"""Reads each build tool's settings. Everything here blocks."""

from collections.abc import Mapping

from wakeline.services.workspace.local.build_tools import bundler, cargo, go, gradle, java, maven
from wakeline.services.workspace.local.build_tools.carried import Carried
from wakeline.services.workspace.local.worktree import Worktree


def find_settings(worktree: Worktree, environ: Mapping[str, str]) -> Carried:
    carried = Carried(worktree, environ)
    for carry in (bundler.carry, cargo.carry, go.carry, java.carry, maven.carry, gradle.carry):
        carry(carried)
    return carried
