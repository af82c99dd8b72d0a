import pytest

from tests.gateway.story import envelopes
from wakeline.contracts.audit import Query
from wakeline.gateway.audit import querying
from wakeline.gateway.audit.projection import Projection


class Views:
    """A real projection in this process, fed without a store."""

    def __init__(self, folder):
        self.projection = Projection.create(folder, purge_seq=0)

    def add(self, session_id, *events):
        """Each event's id is its `seq`, as text."""
        start = self.projection.last_seq()
        placed = [
            each.model_copy(update={"seq": seq, "id": str(seq), "session_id": session_id})
            for seq, each in enumerate(envelopes(*events), start + 1)
        ]
        self.projection.add(['{"envelopes": [' + ",".join(each.model_dump_json() for each in placed) + "]}"])

    def run(self, sql, **limits):
        return querying.run(self.projection, Query(sql=sql, **limits))

    def rows(self, sql):
        return [tuple(row) for row in self.run(sql).rows]


@pytest.fixture
def views(tmp_path):
    made = Views(tmp_path / "views")
    yield made
    made.projection.database.close()


@pytest.fixture(scope="module")
def empty(tmp_path_factory):
    made = Views(tmp_path_factory.mktemp("views"))
    yield made
    made.projection.database.close()
