"""No test changes the toolchains of the machine that runs it, so sessions need not search those for changes.

That search takes seconds. Toolchains that a test makes are still searched, and every sandbox still gets them all.
"""

import copy
import sys
from functools import cached_property
from pathlib import Path

from wakeline.services.workspace.local.host_environment import HostEnvironment
from wakeline.services.workspace.local.toolchains import SYSTEM, is_under

_STEADY = (*SYSTEM, Path("/etc"), Path(sys.prefix), Path(sys.base_prefix), Path.home() / ".rustup")
_fingerprint, _last_edit = HostEnvironment.fingerprint, HostEnvironment.last_edit.func


def skip_steady_toolchains():
    HostEnvironment.fingerprint = lambda host: _fingerprint(_without_steady(host))
    HostEnvironment.last_edit = cached_property(lambda host: _last_edit(_without_steady(host)))
    HostEnvironment.last_edit.__set_name__(HostEnvironment, "last_edit")


def _without_steady(host):
    host = copy.copy(host)
    host.toolchains, host.environments = (
        [folder for folder in folders if not any(is_under(folder, each) for each in _STEADY)]
        for folders in (host.toolchains, host.environments)
    )
    return host
