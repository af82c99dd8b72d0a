"""A tree's documents, in memory."""

from wakeline.contracts.trees import FileTexts


def reader(texts, links=None):
    async def read(paths):
        targets = {path: links[path] for path in paths if path in (links or {})}
        real = {path: targets.get(path, path) for path in paths}
        return FileTexts(texts={path: texts[each] for path, each in real.items() if each in texts}, targets=targets)

    return read
