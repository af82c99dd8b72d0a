import pytest

from tests.contracts.samples import pinned
from wakeline.contracts.catalogue import EVENTS, decode


def is_kept(stored, read):
    """A field may be added, with a default. None may be lost or change its meaning without a new version."""
    if isinstance(stored, dict):
        return all(key in read and is_kept(value, read[key]) for key, value in stored.items())
    if isinstance(stored, list):
        return len(stored) == len(read) and all(map(is_kept, stored, read))
    return stored == read


def test_every_version_of_every_event_has_a_sample():
    versions = {(wire, version) for wire, kind in EVENTS.items() for version in range(1, kind.VERSION + 1)}

    assert {(sample["type"], sample["version"]) for sample in pinned()} == versions, "python -m tests.contracts.samples"


@pytest.mark.parametrize("sample", pinned(), ids=lambda sample: f"{sample['type']}-{sample['version']}")
def test_a_stored_event_opens_whole(sample):
    event = decode(sample["type"], sample["version"], sample["data"])

    assert sample["version"] < event.VERSION or is_kept(sample["data"], event.model_dump(mode="json"))
