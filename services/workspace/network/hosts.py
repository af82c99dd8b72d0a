"""Which hosts a sandbox may reach, and what a session has asked a person about them. Nothing here does I/O."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import NamedTuple

from wakeline.contracts.base import Event
from wakeline.contracts.conductor import GateAnswered, GateOpened, GateWithdrawn
from wakeline.services.kit.text import clip

WEB_PORTS = (80, 443)
MAX_HOSTS_AT_A_GATE = 10
_ENTRY = re.compile(
    r"(?P<name>(\*\.)?[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63}){0,15}|\[[0-9a-f:.]{2,45}\])\.?(:(?P<port>[0-9]{1,5}))?"
)


class Host(NamedTuple):
    name: str
    port: int | None
    """None stands for both 80 and 443."""
    behind: str = ""
    """For a private address, the host name that resolved to it."""

    @classmethod
    def parse(cls, text: str) -> "Host | None":
        found = _ENTRY.fullmatch(text.lower())
        if found is None or not 0 < int(found["port"] or 1) < 2**16:
            return None
        host = cls(found["name"].strip("[]"), int(found["port"]) if found["port"] else None)
        return None if found["name"].startswith("[") and not isinstance(host.address, IPv6Address) else host

    @property
    def address(self) -> IPv4Address | IPv6Address | None:
        try:
            return ip_address(self.name)
        except ValueError:
            return None

    @property
    def is_local(self) -> bool:
        """Whether the name alone, with no look-up, shows that this is the user's own machine or network."""
        address = self._unmapped
        return not address.is_global or address.is_multicast if address else self.name == "localhost"

    @property
    def is_link_local(self) -> bool:
        return bool((address := self._unmapped) and address.is_link_local)

    @property
    def _unmapped(self) -> IPv4Address | IPv6Address | None:
        """An IPv4 address can also be written as IPv6."""
        address = self.address
        return address.ipv4_mapped or address if isinstance(address, IPv6Address) else address

    def covers(self, other: "Host") -> bool:
        named = other.name.endswith(self.name[1:]) and not other.address if self.name[0] == "*" else False
        has_the_port = other.port == self.port or (self.port is None and other.port in WEB_PORTS)
        return (named or other.name == self.name) and has_the_port

    def __str__(self) -> str:
        name = f"[{self.name}]" if ":" in self.name else self.name
        return name if self.port in (None, *WEB_PORTS) else f"{name}:{self.port}"


def allow_list_problem(entries: Iterable[str]) -> str | None:
    wrong = next((entry for entry in entries if Host.parse(entry) is None), None)
    return wrong if wrong is None else f"allowed_hosts: {wrong[:100]!r} is not NAME, NAME:PORT, *.NAME or an address"


def is_allowed(host: Host, entries: Iterable[str]) -> bool:
    return any(entry.covers(host) for entry in filter(None, map(Host.parse, entries)))


def may_lead_to(host: Host, address: str, entries: Iterable[str]) -> bool:
    """Whether `host` may resolve to `address`. A name can point anywhere, so a private address must be listed too."""
    reached = Host(address, host.port)
    if host.name == "localhost":
        return bool(reached.address and reached.address.is_loopback)
    return not reached.is_local or reached.address == host.address or is_allowed(reached, entries)


def in_addresses(text: str) -> list[Host]:
    return list(filter(None, map(Host.parse, set(re.findall(r"https?://(?:[^/@\s]*@)?([\w.:\[\]-]+)", text)))))


def loopback_hosts(entries: Iterable[str], registries: str = "") -> list[Host]:
    """The allowed hosts and indexes on `localhost`. Programs bypass a proxy for those, so their ports are bridged."""
    named = [*filter(None, map(Host.parse, entries)), *in_addresses(registries)]
    by_port = {host.port: host for host in named if host.name in ("localhost", "127.0.0.1") and (host.port or 0) > 1023}
    return list(by_port.values())


def still_to_ask(refused: Iterable[Host], allowed: Collection[str], rejected: Collection[str] = ()) -> list[Host]:
    """The hosts for a new gate. Link-local addresses are left out, since cloud machines serve credentials there."""
    lacking = [host for host in refused if not is_allowed(host, allowed)]
    names = {host.name for host in lacking if not is_allowed(host, rejected)}
    new: dict[str, Host] = {}
    for host in lacking:
        # Two names can lead to one address, and a "no" to one of them says nothing about the other.
        is_turned_down = is_allowed(host, rejected) or is_allowed(Host(host.behind, host.port), rejected)
        if (host.behind in names or not is_turned_down) and not host.is_link_local:
            new.setdefault(str(host), host)
    return list(new.values())[:MAX_HOSTS_AT_A_GATE]


def gate(
    number: int, task_id: str | None, hosts: Sequence[Host], command: str, *, for_packages: bool = False
) -> GateOpened:
    names = tuple(map(str, hosts))
    asker = f"A command of {task_id}" if task_id else "The set-up"
    return GateOpened(
        gate_id=f"host{number}",
        kind="host",
        task_id=task_id,
        title=f"Network access to {', '.join(names)}",
        text=(
            f"{asker} was refused the network:\n$ {clip(command, 2000)}\n\n"
            "If you approve, every sandbox of this session can fetch from there, and send your code there."
        ),
        flags=tuple(map(_warning, (host for host in hosts if host.is_local))),
        hosts=names,
        for_packages=for_packages,
    )


def _warning(host: Host) -> str:
    if host.behind:
        return f"{host.behind} leads to {host}, a private address on your own machine or network. This allows it too."
    return f"{host} is on your own machine or network."


@dataclass(frozen=True)
class HostGates:
    count: int = 0
    approved: tuple[GateOpened, ...] = ()
    rejected: tuple[str, ...] = ()
    echoes: Mapping[str, GateAnswered] = field(default_factory=dict)
    """By the id of an open gate, the answer that a person gave to another gate about the same hosts."""


def evolve_gates(
    gates: HostGates, event: GateOpened | GateAnswered | GateWithdrawn, open_before: Sequence[GateOpened]
) -> HostGates:
    if isinstance(event, GateOpened):
        return replace(gates, count=gates.count + 1) if event.kind == "host" else gates
    others = {each.gate_id: each for each in open_before}
    if (closed := others.pop(event.gate_id, None)) is None:
        return gates
    gates = replace(gates, echoes={name: each for name, each in gates.echoes.items() if name in others})
    if isinstance(event, GateWithdrawn) or event.automatic:
        return gates
    alike = [name for name, each in others.items() if set(each.hosts) <= set(closed.hosts)]
    gates = replace(gates, echoes={**gates.echoes, **dict.fromkeys(alike, event)})
    if event.approved:
        return replace(gates, approved=(*gates.approved, closed))
    return replace(gates, rejected=(*gates.rejected, *closed.hosts))


def echo_answers(gates: HostGates) -> list[Event]:
    """Repeats a person's answer on the other open gates for those hosts, so that parallel tasks ask only once."""
    return [each.model_copy(update={"gate_id": name, "automatic": True}) for name, each in gates.echoes.items()]
