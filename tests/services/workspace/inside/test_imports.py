import hashlib
import subprocess
import sys

import pytest

from wakeline.services.workspace.inside.digests import SMALL_BYTES, new_digest

LARGE_MODULES = {"typing", "hashlib", "socket", "threading", "subprocess", "pathlib", "dataclasses"}


def test_a_runner_starts_without_the_modules_that_would_cost_each_sandbox_the_most_memory():
    code = f"import sys; sys.path += {sys.path}; import wakeline.services.workspace.inside.runner; print(*sys.modules)"

    imported = subprocess.check_output([sys.executable, "-I", "-S", "-c", code], text=True).split()

    assert not LARGE_MODULES.intersection(imported)


@pytest.mark.parametrize("algorithm", ["sha1", "sha256"])
@pytest.mark.parametrize("size", [3, SMALL_BYTES + 1])
@pytest.mark.parametrize("has_own_sha1", [True, False])
def test_a_digest_is_the_same_whichever_module_makes_it(algorithm, size, has_own_sha1, monkeypatch):
    if not has_own_sha1:
        monkeypatch.setitem(sys.modules, "_sha1", None)
    digest = new_digest(algorithm, size)
    digest.update(bytes(size))

    assert digest.hexdigest() == hashlib.new(algorithm, bytes(size)).hexdigest()
