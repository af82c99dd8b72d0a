"""A clone that is made from a pack, as on another machine."""

from wakeline.contracts.worker import Sent
from wakeline.services.workspace.git import packs
from wakeline.services.workspace.git.checkout import inspect_repository
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.snapshots.clone_setup import prepare_clone


async def send(log, repo, cache):
    repository = inspect_repository(repo, None)
    sent = repository.model_copy(update={"pack": await log.put(packs.pack_base(repository, log.secrets))})
    clone = Clone(cache, Sent(repository=sent).repository)
    await prepare_clone(log, clone)
    return clone
