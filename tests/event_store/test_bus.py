import asyncio

from wakeline.event_store.bus import Bus


async def test_a_cancellation_that_comes_with_a_refused_connection_ends_the_attempts(nats_server, monkeypatch):
    attempts = []

    async def refuse_and_cancel(*arguments, **options):
        attempts.append(arguments)
        if len(attempts) in (1, 3):
            asyncio.get_running_loop().call_soon(connecting.cancel)
        if len(attempts) == 3:
            await asyncio.Event().wait()
        raise ConnectionRefusedError

    async def connect():
        async with Bus.connect(nats_server.url, wait=True):
            pass

    monkeypatch.setattr(asyncio, "open_connection", refuse_and_cancel)
    connecting = asyncio.create_task(connect())
    await asyncio.wait([connecting])

    assert connecting.cancelled()
    assert len(attempts) == 1
