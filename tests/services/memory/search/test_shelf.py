from wakeline.services.memory.search import shelf


def test_a_full_shelf_forgets_the_oldest_and_stops_growing(tmp_path, monkeypatch):
    monkeypatch.setattr(shelf, "MAX_BYTES", 200_000)
    kept = shelf.Shelf(tmp_path / "shelf")

    for batch in range(30):
        kept.put({f"{batch}.{number}": bytes(2000) for number in range(10)})

    assert set(kept.get(["0.0", "28.0", "29.9"])) == {"28.0", "29.9"}
    assert (tmp_path / "shelf").stat().st_size < 300_000
