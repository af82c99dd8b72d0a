import math
from types import SimpleNamespace

import pytest

from wakeline.contracts.check_results import CommandResult
from wakeline.services.workspace.history.bisection import bisect
from wakeline.services.workspace.history.lineage import Version


def line_of(steps):
    versions = []
    for seq in range(steps + 1):
        made_by = SimpleNamespace(seq=seq, data={"task_id": "T1"})
        versions.append(Version(str(seq), made_by, versions[-1] if versions else None))
    return SimpleNamespace(base=versions[0], versions=versions, rolled_back=set())


def failing_at(seqs):
    async def run(version):
        return CommandResult(command="check", exit_code=int(version.seq in seqs), seconds=0, output="")

    return run


@pytest.mark.parametrize("broken", [1, 2, 333, 999, 1000])
async def test_a_lasting_break_is_found_in_logarithmically_many_runs(broken):
    finding = await bisect(line_of(1000), failing_at(range(broken, 1001)))

    assert finding.version.seq == broken
    assert finding.runs <= 2 + math.ceil(math.log2(1000))


async def test_halving_does_not_claim_to_be_first_and_trying_every_step_is():
    run = failing_at({3, *range(90, 101)})

    halved, scanned = await bisect(line_of(100), run), await bisect(line_of(100), run, every=True)

    assert (halved.version.seq, halved.is_first) == (90, False)
    assert (scanned.version.seq, scanned.is_first) == (3, True)
