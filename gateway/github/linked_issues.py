"""The issue that a commit closed, as a goal may quote it."""

from wakeline.contracts.github import GitHubAccess
from wakeline.gateway.github.api import GitHubApi
from wakeline.gateway.github.quoting import UNTRUSTED, Remark, quote

MAX_ISSUE_CHARS = 10_000


async def read_linked_issue(access: GitHubAccess, repository: str, number: int) -> str | None:
    """Its title and text alone. Comments often give the fix away, and so does a pull request, which gives None."""
    async with GitHubApi.connect(access) as api:
        issue = await api.call("GET", f"repos/{repository}/issues/{number}")
    if "pull_request" in issue:
        return None
    remark = Remark(f"issue-{number}", f"Issue: {issue['title']}", issue["body"] or "")
    return quote(UNTRUSTED, [remark], MAX_ISSUE_CHARS)[0]
