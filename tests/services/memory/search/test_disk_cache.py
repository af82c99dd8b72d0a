import asyncio

from wakeline.services.memory.search import disk_cache


def test_a_full_cache_forgets_the_oldest_and_stops_growing(tmp_path, monkeypatch):
    monkeypatch.setattr(disk_cache, "MAX_BYTES", 200_000)
    kept = disk_cache.DiskCache(tmp_path / "cache")

    for batch in range(30):
        kept.put({f"{batch}.{number}": bytes(2000) for number in range(10)})

    assert set(kept.get(["0.0", "28.0", "29.9"])) == {"28.0", "29.9"}
    assert (tmp_path / "cache").stat().st_size < 300_000


async def test_caches_share_a_file_and_outlive_its_damage(tmp_path):
    path = tmp_path / "cache" / "shared.sqlite"
    values = {str(number): bytes([number]) for number in range(4)}
    await asyncio.gather(
        *(asyncio.to_thread(disk_cache.DiskCache(path).put, {key: value}) for key, value in values.items())
    )
    cache = disk_cache.DiskCache(path)
    assert cache.get([*values, "absent"]) == values

    path.write_bytes(b"not a database" * 100)
    assert cache.get(["1"]) == {}
    cache.put({"1": b"again"})
    assert cache.get(["1"]) == {"1": b"again"}
