import asyncio


async def settled(index):
    """Waits until everything has its vector and is in Qdrant. That is never, while either is failing."""
    mirror = getattr(index, "_mirror", None)
    while busy := [task for task in (index._filling, mirror and mirror.writing) if task and not task.done()]:
        await asyncio.wait(busy)
