"""Finds the step that wrote a line. This needs the repository and the store on this machine."""

import sys
from dataclasses import dataclass
from pathlib import Path

from wakeline.cli.connection import connect
from wakeline.cli.terminal.screen import Screen, one_line
from wakeline.cli.terminal.steps import show_step, show_verdicts
from wakeline.cli.terminal.timeline import show_text
from wakeline.contracts.base import Refused
from wakeline.gateway.client import Client
from wakeline.launcher.history.blame import Authorship, Tracer
from wakeline.launcher.history.commits import Commits, Line


@dataclass(frozen=True)
class _Blamed:
    rev: str
    text: str
    authorship: Authorship


async def blame(place: str, repo: Path, rev: str | None, *, as_json: bool) -> int:
    commits = Commits(repo)
    path, number = _locate(place, repo, commits.root)
    if rev is not None and commits.resolve(rev) is None:
        raise Refused("not_found", f"{rev!r} is not a branch, tag or commit of {commits.root}")
    async with connect() as connection, connection.log() as log:
        tracer = Tracer(log, connection.home.cache, commits)

        async def look(name: str) -> _Blamed | None:
            commit = commits.resolve(name)
            content = commits.content(commit, path) if commit else None
            lines = content.removesuffix(b"\n").split(b"\n") if content else []
            if commit is None or number > len(lines):
                return None
            text = connection.secrets.mask(b"\n".join(lines).decode(errors="replace")).split("\n")[number - 1]
            text = text.removesuffix("\r")
            return _Blamed(name, text, await tracer.trace(Line(commit, path, number)))

        found = await look(rev or "HEAD")
        branch = None
        if rev is None and not (found and found.authorship.step):
            branch = await _newest_branch(connection.client, commits, path)
        if branch and (there := await look(branch)) and (there.authorship.step or not found):
            found = there
    if found is None:
        tried = " or ".join(filter(None, [rev or "HEAD", branch]))
        raise Refused("not_found", f"there is no line {number} of {path} at {tried}")
    _show_blame(found, path, number, is_fallback=found.rev == branch, as_json=as_json)
    return 0 if found.authorship.step else 1


def _locate(place: str, repo: Path, root: Path) -> tuple[str, int]:
    name, _, number = place.rpartition(":")
    if not name or not (number.isascii() and number.isdigit() and len(number) < 12 and int(number) > 0):
        raise Refused("invalid", f"{place[:200]!r} is not FILE:LINE, such as src/cart.py:12")
    given = repo / name
    path = given.parent.resolve() / given.name
    if not path.is_relative_to(root):
        raise Refused("invalid", f"{name} is outside the repository {root}")
    return path.relative_to(root).as_posix(), int(number)


async def _newest_branch(client: Client, commits: Commits, path: str) -> str | None:
    for session in await client.sessions(limit=sys.maxsize):
        ending = session.ending
        if ending and ending.branch and ending.commit and commits.resolve(ending.commit):
            tip = commits.resolve(f"refs/heads/{ending.branch}")
            if tip and commits.content(tip, path) is not None:
                return ending.branch
    return None


def _show_blame(found: _Blamed, path: str, number: int, *, is_fallback: bool, as_json: bool) -> None:
    screen, authorship = Screen(), found.authorship
    if as_json:
        place = {"file": path, "line": number, "rev": found.rev, "text": found.text}
        step = authorship.step.model_dump(mode="json") if authorship.step else {}
        screen.json(place | {"found": bool(step)} | authorship.model_dump(mode="json", exclude={"step"}) | step)
        return
    if is_fallback:
        screen.result(
            "HEAD has no such line by Wakeline, so this is the newest delivered branch with the file.", "yellow"
        )
    screen.result(f"{path}:{number} at {found.rev}", "bold")
    show_text(screen, found.text)
    if authorship.step is None:
        screen.result(one_line(authorship.reason or "", 1000))
        return
    screen.result(f"Commit:    {authorship.commit[:12]}, delivered by session {authorship.delivered_by}")
    show_step(screen, authorship.step, path)
    show_verdicts(screen, authorship.reviews, authorship.approvals)
