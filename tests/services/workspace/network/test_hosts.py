import pytest

from wakeline.contracts.conductor import GateAnswered
from wakeline.services.workspace.network import hosts
from wakeline.services.workspace.network.default_registries import default_registries
from wakeline.services.workspace.network.hosts import Host, HostGates


@pytest.mark.parametrize(
    ("entry", "asked", "allowed"),
    [
        ("Index.Test", "index.test.:443", True),
        ("index.test", "index.test:80", True),
        ("index.test", "index.test:22", False),
        ("index.test:8080", "index.test:8080", True),
        ("index.test:8080", "index.test:443", False),
        ("index.test", "files.index.test:443", False),
        ("*.index.test", "files.index.test:443", True),
        ("*.index.test", "otherindex.test:443", False),
        ("*.0.1", "10.0.0.1:443", False),
        ("[fd00::1]:8080", "[fd00::1]:8080", True),
    ],
)
def test_an_entry_covers_one_name_on_its_port_or_on_the_webs(entry, asked, allowed):
    assert hosts.is_allowed(Host.parse(asked), [entry]) is allowed


@pytest.mark.parametrize(
    "entry", ["", "*", "https://index.test", "index.test/simple", "a:0", "a:70000", "[abc]", "a b"]
)
def test_an_entry_that_is_no_host_is_named(entry):
    assert repr(entry) in hosts.allow_list_problem(["index.test", entry])


@pytest.mark.parametrize(
    "address", ["127.0.0.1", "10.0.0.5", "100.64.0.1", "0.0.0.0", "::1", "::ffff:a00:5", "fe80::1"]
)
def test_a_name_leads_to_a_private_address_only_if_that_is_listed_too(address):
    name = Host("index.test", 443)
    assert not hosts.may_lead_to(name, address, ["index.test", f"{Host(address, 8080)}"])
    assert hosts.may_lead_to(name, address, ["index.test", f"{Host(address, None)}"])


def test_a_name_may_lead_to_a_public_address():
    assert hosts.may_lead_to(Host("index.test", 443), "2a00::1", ["index.test"])


def test_no_gate_offers_a_link_local_address_or_a_host_that_has_had_its_answer():
    refused = [Host("fe80::1", 80), Host("old.test", 443), Host("new.test", 80), Host("new.test", 443)]
    refused += [Host("169.254.7.7", 80), Host("::ffff:169.254.7.7", 80)]
    assert list(map(str, hosts.still_to_ask(refused, ["old.test"]))) == ["new.test"]


def test_one_answer_serves_every_open_gate_about_the_same_host():
    gates = [
        hosts.gate(n, f"T{n}", [Host(name, 443)], "fetch") for n, name in enumerate(["a.test", "a.test", "b.test"])
    ]
    answered = hosts.evolve_gates(HostGates(), GateAnswered(gate_id="host0", approved=True, by="me"), gates)

    (echo,) = hosts.echo_answers(answered)
    after = hosts.evolve_gates(answered, echo, gates[1:])

    assert (echo.gate_id, echo.approved, echo.automatic) == ("host1", True, True)
    assert (after.approved, hosts.echo_answers(after)) == ((gates[0],), [])


def test_a_no_to_one_name_does_not_bar_another_at_the_same_private_address():
    def refused(name):
        return [Host(name, 443), Host("10.0.0.5", 443, behind=name)]

    rejected = ["a.test", "10.0.0.5"]
    assert hosts.still_to_ask(refused("a.test"), [], rejected) == []
    assert hosts.still_to_ask(refused("b.test"), [], rejected) == refused("b.test")


def test_a_package_manager_is_asked_for_its_default_hosts(tmp_path):
    (tmp_path / "go").write_text("#!/bin/sh\necho https://modules.example,direct; echo sums.example\n")
    (tmp_path / "npm").write_text("#!/bin/sh\necho https://broken.example; exit 1\n")
    for program in tmp_path.iterdir():
        program.chmod(0o755)

    assert list(filter(None, default_registries(str(tmp_path), str(tmp_path)))) == [["modules.example", "sums.example"]]
