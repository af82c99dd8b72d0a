import pytest

from wakeline.services.workspace.inside import resource_limits
from wakeline.services.workspace.inside.resource_limits import MB, DiskLimit


@pytest.mark.parametrize(("free_before", "is_over"), [(1000, False), (24, True)])
def test_a_sandbox_answers_only_for_the_space_that_it_took(tmp_path, monkeypatch, free_before, is_over):
    free = [free_before * MB]
    monkeypatch.setattr(DiskLimit, "_free_now", lambda _: free.copy())
    monkeypatch.setattr(resource_limits, "RECENT_NS", -(10**9))
    watched = DiskLimit({str(tmp_path): "/tmp"}, 100, dict)
    monkeypatch.setattr(watched, "_since_ns", 0)
    (tmp_path / "installed").write_bytes(b"x" * 8 * MB)
    free[0] = 16 * MB

    assert watched.may_be_over()
    assert watched.is_over([]) == is_over
