import atexit
from contextlib import ExitStack

from wakeline.launcher.hosting.ports import reserve_port

_until_the_tests_end = ExitStack()
atexit.register(_until_the_tests_end.close)


def free_port():
    """For a server that cannot be given port 0, or that must come back at the same address."""
    return reserve_port(_until_the_tests_end)
