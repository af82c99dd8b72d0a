"""Makes the provider for the kind of sandbox that the user has chosen. Each function blocks."""

from collections.abc import Mapping
from pathlib import Path

from wakeline.contracts.base import Refused
from wakeline.services.workspace.containers.engine import Engine, EngineFailed
from wakeline.services.workspace.containers.provider import ContainerProvider
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.local.backend import LocalProvider
from wakeline.services.workspace.local.bubblewrap import local_problem
from wakeline.services.workspace.local.host_environment import HostEnvironment
from wakeline.services.workspace.sandboxes.confinement import Confinement
from wakeline.services.workspace.sandboxes.protocols import Provider


def sandbox_problem(chosen: Confinement) -> str | None:
    """What this machine lacks for that kind, and how to get it."""
    if chosen.kind in ("local", "none"):
        return local_problem(confined=chosen.kind == "local")
    try:
        _engine(chosen).close()
    except EngineFailed as failure:
        return str(failure)
    return None


def open_provider(chosen: Confinement, clone: Clone, environ: Mapping[str, str], home: Path) -> Provider:
    if chosen.kind in ("local", "none"):
        host = HostEnvironment(clone, environ, home, chosen.visible_files, confined=chosen.kind == "local")
        return LocalProvider(host, chosen.limits if chosen.kind == "local" else None)
    try:
        return ContainerProvider(_engine(chosen), clone, chosen.containers, chosen.limits)
    except EngineFailed as failure:
        raise Refused("setup", str(failure)) from failure


def _engine(chosen: Confinement) -> Engine:
    # Both clients are slow to import.
    if chosen.kind == "docker":
        from wakeline.services.workspace.containers.docker_engine import DockerEngine

        return DockerEngine(chosen.limits)
    from wakeline.services.workspace.containers.kubernetes_engine import KubernetesEngine

    return KubernetesEngine(chosen.containers, chosen.limits)
