import zlib
from contextlib import closing

import pytest

from tests.support.stores import client_of, store_on
from wakeline.contracts.base import Refused, digest_of
from wakeline.contracts.store import CHUNK_BYTES
from wakeline.event_store.bases import find_names, get_all, give_names, put_missing
from wakeline.event_store.database import open_database
from wakeline.event_store.tables import digest_of_compressed


async def test_a_store_with_no_table_of_names_gets_one_and_takes_blobs_in_batches(nats_server, store_place):
    with closing(open_database(store_place)) as database, database.transaction(commit=True) as old:
        old.cursor.execute("DROP TABLE blob_names")
    contents = {digest_of(each): each for each in (b"", b"a", b"b" * CHUNK_BYTES, b"c" * (CHUNK_BYTES + 1), b"d")}

    async with store_on(nats_server.url, store_place), client_of(nats_server.url) as log:
        await put_missing(log, contents)
        for digest in contents:
            await give_names(log, {"name": digest})

        assert [got.content async for batch in get_all(log, list(contents)) for got in batch] == [*contents.values()]
        assert await find_names(log, ["name", "other"]) == {"name": digest_of(b"")}


@pytest.mark.parametrize(
    "stream",
    [b"plain", zlib.compress(b"cut short")[:-1], zlib.compress(b"a") + b"more", zlib.compress(bytes(CHUNK_BYTES + 1))],
    ids=["not zlib", "cut short", "with more after it", "too large"],
)
def test_the_store_keeps_no_compressed_blob_that_it_could_not_give_back(stream):
    assert digest_of_compressed(zlib.compress(bytes(CHUNK_BYTES))) == digest_of(bytes(CHUNK_BYTES))
    with pytest.raises(Refused, match="damaged"):
        digest_of_compressed(stream)
