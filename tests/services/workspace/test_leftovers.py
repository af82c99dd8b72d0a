from tests.support.repositories import plant
from wakeline.services.workspace import folders
from wakeline.services.workspace.folders import free_leftovers, occupied


def test_a_dead_session_loses_its_scratch_and_keeps_what_resume_uses(tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "RESERVE_BYTES", 0)
    kept = ["live/T1/tmp/a", "dead/T1/files/ignored", "dead/T1/writes/a", "dead/.layer-1/home/a", "dead/.gates/a"]
    gone = ["dead/T1/tmp/a", "dead/T1/home/a", "dead/checks+1/files/a", "dead/setup+1/files/a", "visit-1/visit/files/a"]
    plant(sessions := tmp_path / "sessions", dict.fromkeys([*kept, *gone], ""))
    idle_since = (sessions / "dead").stat().st_mtime_ns

    with occupied(sessions / "live"):
        free_leftovers(tmp_path)

    assert [path for path in (*kept, *gone) if (sessions / path).exists()] == kept
    assert (sessions / "dead").stat().st_mtime_ns == idle_since
