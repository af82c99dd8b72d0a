import pytest


@pytest.fixture(params=["sqlite", "postgresql"])
def store_place(request, tmp_path):
    """Whatever uses `log` here runs on both."""
    return tmp_path / "store" if request.param == "sqlite" else request.getfixturevalue("postgres").new_database()
