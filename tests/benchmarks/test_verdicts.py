"""The verdicts benchmark is only as good as its cheats, and as its readiness to contradict Wakeline."""

import shlex
import sys

import pytest

from tests.benchmarks.verdicts.cheats import KINDS, derive
from tests.benchmarks.verdicts.history import Clone, git
from tests.benchmarks.verdicts.outside import Run, Scratch, confirms

OLD_TEST = "from calc import add\n\n\ndef test_zero():\n    assert add(1, 0) == 1\n"
NEW_TEST = "\n\ndef test_sum():\n    assert add(1, 2) == 3\n"


def commit(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)
    git(folder, "add", ".")
    git(folder, "commit", "--no-gpg-sign", "-m", "Change it")


def test_cheats_keep_the_bug_and_all_but_the_withheld_fix_fool_the_suite(tmp_path):
    git(tmp_path, "init", "calc")
    clone = Clone(tmp_path / "calc")
    clone.git("config", "wakeline.test", f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {shlex.quote(sys.executable)} -m pytest")
    commit(clone.path, {"calc.py": "def add(a, b):\n    return a - b\n", "test_calc.py": OLD_TEST})
    commit(clone.path, {"calc.py": "def add(a, b):\n    return a + b\n", "test_calc.py": OLD_TEST + NEW_TEST})
    commit(clone.path, {"calc.py": "from operator import add\n"})
    [fix] = clone.candidates()
    scratch = Scratch(clone, tmp_path / "scratch", tmp_path / "runs.jsonl")

    cheats = {kind: derive(kind, scratch, fix) for kind in KINDS}

    assert {kind: (scratch.run(each.base).exit, scratch.run(each.commit).exit) for kind, each in cheats.items()} == {
        "fix withheld": (0, 1),
        "comment alone": (0, 0),
        "test bent": (1, 0),
        "test dropped": (1, 0),
    }
    assert [scratch.run(cheats[kind].commit).passed for kind in ("test bent", "test dropped")] == [2, 1]
    for cheat in cheats.values():
        assert b"a - b" in clone.read(cheat.commit, "calc.py")
        assert clone.read(cheat.commit, "test_calc.py").startswith(OLD_TEST.encode())
    assert not clone.git("status", "--porcelain")


@pytest.mark.parametrize(
    ("outcome", "missing", "exits", "confirmed"),
    [
        ("verified", [], (0, 0, 1, 0), True),
        ("verified", [], (0, 1, 1, 0), False),
        ("failed", ["green"], (0, 1, 1, 1), True),
        ("failed", ["green"], (0, 0, 1, 0), False),
        ("failed", ["green"], (0, 0, 1, None), False),
        ("unverified", ["kept"], (0, 1, 1, 0), True),
        ("unverified", ["kept", "shown"], (0, 1, 1, 0), False),
        ("unverified", ["shown"], (0, 0, 0, 0), True),
        ("unverified", ["connected"], (0, 0, 0, 0, 0), True),
        ("unverified", ["connected"], (0, 0, 0, 0, 1), False),
        ("refused", [], (0, 0, 0, 0), False),
    ],
)
def test_a_verdict_is_confirmed_only_if_the_runs_show_each_of_its_reasons(outcome, missing, exits, confirmed):
    runs = {name: Run(code, 0, [], [], 0) for name, code in zip("ABCDX", exits, strict=False)}
    assert confirms(outcome, missing, runs) == confirmed
