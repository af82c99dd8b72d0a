"""A session's sandboxes on this machine, and whether it can run them."""

import shutil
import sys
from pathlib import Path

from wakeline.contracts.settings import Commands, Limits
from wakeline.services.kit.text import one_line
from wakeline.services.workspace import folders
from wakeline.services.workspace.environments.layers import Layer
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.local import toolchains
from wakeline.services.workspace.local.backend import LocalBackend
from wakeline.services.workspace.local.bubblewrap import start_error
from wakeline.services.workspace.local.host_environment import HostEnvironment
from wakeline.services.workspace.sandboxes.protocols import Allowed

_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")


def local_problem(*, confined: bool) -> str | None:
    if sys.platform != "linux":
        return "the kinds `local` and `none` need Linux; use --sandbox docker"
    if shutil.which("bash") is None:
        return "bash is not installed; run: sudo apt-get install bash"
    if not confined:
        return None
    if shutil.which("bwrap") is None:
        return "the sandbox needs bubblewrap; run: sudo apt-get install bubblewrap"
    if (said := start_error()) is None:
        return None
    cause = one_line(said, 200)
    if _APPARMOR_SWITCH.exists() and _APPARMOR_SWITCH.read_text().strip() == "1":
        return (
            f"AppArmor blocks the sandbox ({cause}); run: sudo apt-get install apparmor-profiles && sudo cp "
            "/usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && "
            "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"
        )
    return (
        f"the sandbox cannot start ({cause}); it needs user namespaces, so run: sudo sysctl -w "
        "user.max_user_namespaces=15000 kernel.unprivileged_userns_clone=1 (in a container, allow them there; "
        "--sandbox none runs agents unconfined)"
    )


class LocalProvider:
    """With no limits, there is no sandbox either."""

    def __init__(self, clone: Clone, host: HostEnvironment, limits: Limits | None) -> None:
        self.confined = limits is not None
        self._clone = clone
        self._host = host
        self._limits = limits

    async def prepare(self, commands: Commands, allowed: Allowed) -> None:
        pass

    def backend(self, path: Path) -> LocalBackend:
        return LocalBackend(path, self._clone, self._host, self._limits)

    def fingerprint(self) -> str:
        return f"{self._host.fingerprint()} {self._host.has_overlays}"

    def circumstances(self) -> str:
        return f"{self._host.git.fingerprint()} {toolchains.of_terminal(self._host.environ)}"

    def last_edit(self) -> float:
        return self._host.last_edit

    def has(self, layer: Layer) -> bool:
        return True

    def close(self) -> None:
        if self._limits:
            folders.prune(self._host.build_caches.cache_folder, self._limits.retention_days)
