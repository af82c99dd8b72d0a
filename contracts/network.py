"""Which hosts a session's sandboxes connected to. No decision depends on it."""

from typing import Literal

from wakeline.contracts.base import Event, Message

NetworkUse = Literal["coder", "throwaway", "setup", "check", "image", "web_fetch"]
ConnectionResult = Literal["reached", "refused", "unreachable"]
"""`unreachable` is a host that is allowed, but could not be looked up or did not answer."""


class HostCount(Message):
    host: str | None
    """None for a request that the proxy did not read, and for the names past a sandbox's limit."""
    port: int | None
    result: ConnectionResult
    connections: int


class HostsContacted(Event, wire="HOSTS_CONTACTED"):
    """The connections that one sandbox asked its proxy for, since the last such event."""

    STREAM = "network"

    sandbox: str
    """A coder's workspace, `throwaway+SEQ`, `setup+ID`, `checks+CHECK_ID` or `image`."""
    use: NetworkUse
    task_id: str | None
    """None for the planner, and for what tasks share: images, set-ups and checks."""
    hosts: tuple[HostCount, ...]
