"""What several tests put a bench through."""

import shutil

from wakeline.contracts.conductor import DeliveryRequested, PlannedCommit
from wakeline.contracts.workspace import BranchDelivered


async def deliver(bench, tree):
    await bench.request(DeliveryRequested(branch="x", commits=[PlannedCommit(tree=tree, message="x")]), BranchDelivered)


async def lose_the_cache(bench):
    await bench.stop()
    shutil.rmtree(bench.cache)
    await bench.resume()


async def another_session(bench, **commands):
    await bench.stop()
    bench.id, bench.epoch = f"{bench.id}x", 0
    await bench.start(**commands)
