"""Which GitHub is meant, and which addresses belong to it. No I/O."""

import re
from urllib.parse import urlsplit

from wakeline.contracts.base import Refused
from wakeline.contracts.settings import Section
from wakeline.gateway.addresses import ServiceAddress

_REPOSITORY = r"(?P<name>[\w-]+/(?!\.\.?(?:/|$))[\w.-]+?)"


class Site(Section):
    api_url: ServiceAddress = "https://api.github.com"

    @property
    def web(self) -> str:
        """An Enterprise Server has its API under a path. The others have it on a subdomain."""
        api = urlsplit(self.api_url)
        return f"{api.scheme}://{api.netloc if api.path else api.netloc.removeprefix('api.')}".lower()

    def issue_at(self, url: str) -> tuple[str, int]:
        pattern = rf"{re.escape(self.web)}/{_REPOSITORY}/issues/(?P<number>\d{{1,10}})/?([?#].*)?"
        if found := re.fullmatch(pattern, url.strip(), re.ASCII | re.IGNORECASE):
            return found["name"], int(found["number"])
        raise Refused(
            "invalid", f"--issue must look like {self.web}/OWNER/NAME/issues/1; for another host, set github.api_url"
        )

    def repository_at(self, remote: str) -> str | None:
        """`OWNER/NAME`, if a git remote is on this site."""
        web = urlsplit(self.web)
        host, user = re.escape(web.hostname or ""), r"(?:[^/@]+@)?"
        start = rf"{web.scheme}://{user}{re.escape(web.netloc)}/|ssh://{user}{host}(?::\d+)?/|{user}{host}:"
        found = re.fullmatch(rf"(?:{start}){_REPOSITORY}(?:\.git)?/?", remote, re.ASCII | re.IGNORECASE)
        return found["name"] if found else None
