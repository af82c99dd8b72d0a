import socket
from contextlib import ExitStack

import pytest

from tests.support.ports import free_port
from wakeline.contracts.base import Refused
from wakeline.launcher.hosting import ports
from wakeline.launcher.hosting.ports import LOOPBACK, reserve_port


@pytest.mark.parametrize(
    ("ephemeral", "allowed"),
    [("20100\t60999\n", range(20_000, 20_100)), ("1024\t65535\n", ports.PORTS), (None, ports.PORTS)],
)
def test_a_port_is_none_that_the_kernel_gives_out_if_there_are_others(tmp_path, monkeypatch, ephemeral, allowed):
    monkeypatch.setattr(ports, "EPHEMERAL_RANGE", tmp_path / "range")
    if ephemeral:
        ports.EPHEMERAL_RANGE.write_text(ephemeral)

    with ExitStack() as held:
        assert reserve_port(held) in allowed


def test_a_port_that_is_reserved_or_served_is_not_chosen_again(monkeypatch):
    with ExitStack() as held:
        port = reserve_port(held)
        monkeypatch.setattr(ports, "PORTS", [port])
        with pytest.raises(Refused, match="cannot listen on any port"):
            free_port()

        with socket.create_server((LOOPBACK, port)):
            held.close()
            with pytest.raises(Refused, match="cannot listen on any port"):
                free_port()

        assert reserve_port(held) == port
