import asyncio

import pytest

from wakeline.event_store.retry import TryAgain, poll, retry


def failing(*errors):
    """An attempt that raises these in turn and then returns, and the list of those that it has not raised."""
    left = list(errors)

    async def attempt():
        if left:
            raise left.pop(0)
        return "done"

    return attempt, left


async def test_a_pause_that_the_server_asks_for_replaces_the_callers():
    attempt, _ = failing(TryAgain("busy"), TryAgain("limited", 0), TryAgain("busy"))
    asked = []

    assert await retry(attempt, wait=lambda _, tries: asked.append(tries) or 0) == "done"
    assert asked == [1, 3]


@pytest.mark.parametrize(
    ("options", "raised"),
    [
        ({"on": OSError, "wait": 0, "tries": 2}, "second"),
        ({"on": OSError, "wait": 3600, "seconds": 60}, "first"),
        ({"on": OSError, "wait": 0, "only_if": lambda error: str(error) == "first"}, "second"),
        ({"on": KeyError, "wait": 0}, "first"),
    ],
)
async def test_the_last_error_is_raised_when_no_try_is_left(options, raised):
    attempt, _ = failing(OSError("first"), OSError("second"), OSError("third"))

    with pytest.raises(OSError, match=raised):
        await retry(attempt, **options)


async def test_a_cancellation_is_never_retried():
    attempt, left = failing(asyncio.CancelledError(), OSError())

    with pytest.raises(asyncio.CancelledError):
        await retry(attempt, on=Exception, wait=0)
    assert len(left) == 1


async def test_polling_gives_the_first_true_result_or_none():
    results = iter([0, "", "found", 0])

    async def check():
        return next(results)

    assert await poll(check, every=0) == "found"
    assert await poll(check, every=0, seconds=0) is None
