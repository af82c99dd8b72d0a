"""Retrying and polling. It is in this package because every layer that does I/O may import it."""

import math
import time
from collections.abc import Awaitable, Callable
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, retry_if_result, stop_after_delay, wait_fixed

Result = TypeVar("Result")


class TryAgain(Exception):
    """A failure that may pass. `seconds` is the pause that the server asked for, which replaces the caller's `wait`."""

    def __init__(self, detail: str, seconds: float | None = None) -> None:
        super().__init__(detail)
        self.seconds = seconds


def seconds_in_retry_after(header: str) -> float:
    """It holds seconds or a date. 0 if it cannot be read."""
    try:
        return max(0, parsedate_to_datetime(header).timestamp() - time.time() if ":" in header else float(header))
    except (ValueError, OverflowError):
        return 0


async def retry(
    attempt: Callable[[], Awaitable[Result]],
    *,
    on: type[Exception] | tuple[type[Exception], ...] = TryAgain,
    only_if: Callable[[Any], bool] = lambda _: True,
    wait: float | Callable[[Exception, int], float],
    tries: float = math.inf,
    seconds: float = math.inf,
    from_first_failure: bool = False,
) -> Result:
    """Call `attempt` until it returns. Raises its last error, or the first that is not to be retried.

    `wait` is the pause between tries, or a function of the error and the number of tries so far. No try starts later
    than `seconds` after the first one began, or with `from_first_failure`, after it failed.
    """
    began = time.monotonic()
    try:
        return await attempt()  # Before tenacity is set up, which takes longer than many an attempt.
    except on as error:
        failures = [error]
    deadline = (time.monotonic() if from_first_failure else began) + seconds

    def pause(state: RetryCallState) -> float:
        error = state.outcome.exception() if state.outcome else None
        assert isinstance(error, Exception)
        if isinstance(error, TryAgain) and error.seconds is not None:
            return error.seconds
        return wait(error, state.attempt_number) if callable(wait) else wait

    def is_over(state: RetryCallState) -> bool:
        return state.attempt_number >= tries or time.monotonic() + state.upcoming_sleep >= deadline

    async def call() -> Result:
        if failures:
            raise failures.pop()
        return await attempt()

    may_pass = retry_if_exception(lambda error: isinstance(error, on) and only_if(error))
    return await AsyncRetrying(retry=may_pass, wait=pause, stop=is_over, reraise=True)(call)


async def poll(check: Callable[[], Awaitable[Result]], *, every: float, seconds: float = math.inf) -> Result | None:
    """The first true result of `check`, or None once `seconds` have passed. It is called at least once."""

    async def call() -> Result:
        return await check()

    return await AsyncRetrying(
        retry=retry_if_result(lambda result: not result),
        wait=wait_fixed(every),
        stop=stop_after_delay(seconds),
        retry_error_callback=lambda _: None,
    )(call)
