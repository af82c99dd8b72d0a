import pytest

from wakeline.services.kit.proxies import proxy_for

PROXY = "http://proxy.example:3128"


@pytest.mark.parametrize(
    ("host", "exempt", "proxy"),
    [
        ("api.example", "", PROXY),
        ("api.example", "localhost, .example", None),
        ("api.example", "api.example:443", None),
        ("api.example", "*", None),
        ("192.0.2.1", "localhost,192.0.2.0/24", None),
        ("192.0.2.1", "198.51.100.0/24", PROXY),
        ("2001:db8::1", "2001:db8::/32", None),
    ],
)
def test_no_proxy_takes_hosts_domains_and_ranges(monkeypatch, host, exempt, proxy):
    monkeypatch.setenv("https_proxy", "proxy.example:3128")
    monkeypatch.setenv("no_proxy", exempt)

    assert proxy_for("https", host, 443) == proxy
