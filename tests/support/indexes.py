import asyncio


async def settled(index):
    """Waits until everything has its vector, and Qdrant has it. That is never, while the embedder is failing."""
    while index._filling and not index._filling.done():
        await asyncio.wait([index._filling])
    if qdrant := getattr(index, "qdrant", None):
        await qdrant.flush(120)
