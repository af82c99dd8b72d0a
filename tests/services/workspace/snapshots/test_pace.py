from wakeline.services.workspace.snapshots import pace

BLOBS = {str(number): bytes(pace.PIECE_BYTES // 2) for number in range(5)}


async def test_a_base_is_stored_in_small_pieces_only_while_agents_take_steps():
    storing = pace.Pace()
    assert [piece async for piece in storing.pieces(BLOBS)] == [BLOBS]
    with storing.step():
        assert [list(piece) async for piece in storing.pieces(BLOBS)] == [["0", "1"], ["2", "3"], ["4"]]
