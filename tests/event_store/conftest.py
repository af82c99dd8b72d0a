import pytest


@pytest.fixture(params=["sqlite", "postgresql"])
def store_place(request, tmp_path):
    """Whatever uses `log` here runs on both."""
    return tmp_path / "store" if request.param == "sqlite" else request.getfixturevalue("postgres").new_database()


@pytest.fixture
def on_disk(tmp_path, store_place, request):
    """Reads every byte that the store and the bus keep."""

    def read():
        files = [path for path in tmp_path.rglob("*") if path.is_file()]
        if isinstance(store_place, str):
            files += request.getfixturevalue("postgres").table_files(store_place)
        return b"".join(path.read_bytes() for path in files)

    return read
