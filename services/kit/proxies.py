"""The proxy that this process's variables name for an address, for clients that are told not to look themselves.

httpx looks in its own way: it takes no range in `NO_PROXY`, and fails on a SOCKS `ALL_PROXY` that it would never use.
"""

from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.request import getproxies, proxy_bypass


def proxy_for(scheme: str, host: str, port: int | None) -> str | None:
    """From `HTTPS_PROXY` or `HTTP_PROXY`, unless `NO_PROXY` has the host, its domain or its range."""
    proxies = getproxies()
    if not (proxy := proxies.get(scheme)) or proxy_bypass(f"{host}:{port}" if port else host):
        return None
    if any(_is_in_range(host, each.strip()) for each in proxies.get("no", "").split(",")):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _is_in_range(host: str, network: str) -> bool:
    with suppress(ValueError):
        return ip_address(host) in ip_network(network, strict=False)
    return False
