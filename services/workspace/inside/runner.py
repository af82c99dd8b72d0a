"""Answers the host's requests, one at a time, and ends with all that it started as soon as the host has gone.

A request's `do` names a method of `Runner` or of `AgentRequests`. The frames of streams can come at any time.
"""

import ctypes
import errno
import json
import os
import re
import resource
import signal
import sys
import time
from _thread import allocate_lock
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import islice

from wakeline.services.workspace.inside import capture, files, frames, search
from wakeline.services.workspace.inside.ignore_rules import IgnoreRules
from wakeline.services.workspace.inside.jobs import Job, Jobs
from wakeline.services.workspace.inside.last_folder import LastFolder
from wakeline.services.workspace.inside.listening import listening_socket
from wakeline.services.workspace.inside.resource_limits import DiskLimit
from wakeline.services.workspace.inside.tree_files import TreeFiles

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from wakeline.services.workspace.inside.agent import AgentRequests
    from wakeline.services.workspace.inside.streams import Bridge

SEARCH_SECONDS = 30
_PR_SET_DUMPABLE, _PR_SET_CHILD_SUBREAPER = 4, 36

Reply = tuple[dict[str, object], bytes]


class Runner:
    def __init__(
        self, root: str, folder: str, listing: str, algorithm: str, max_bytes: int, limits: dict[str, int] | None
    ) -> None:
        self._jobs = jobs = Jobs(self._receive, limits)
        self._request: Reply | None = None
        self._named: dict[str, Job] = {}
        self._files = TreeFiles(IgnoreRules(jobs, root, listing), jobs.processes, root, algorithm, max_bytes)
        self._after_replying: list[Callable[[], None]] = []
        self._folder = os.path.join(root, folder)
        self._last_folder, self._followed = LastFolder(self._folder), ""
        self._max_bytes = max_bytes
        self._places = [root, os.environ["TMPDIR"]]
        self._remaking = allocate_lock()
        """Held while a folder is remade for a rename, when its files are in two places."""

    def serve(self) -> None:
        try:
            frames.send({}, b"")
            while True:
                while self._request is None:
                    self._jobs.pump(None)
                request, self._request = self._request, None
                frames.send(*self._answer(*request))
                while self._after_replying:
                    self._after_replying.pop()()
        finally:
            self._jobs.lasting.clear()
            self._jobs.spared = set()
            self._jobs.kill()

    def _receive(self) -> None:
        header, payload = frames.receive()
        if "stream" in header:
            self._bridge.streams.receive(header["stream"], header["word"], payload)
        elif "beat" in header:
            # The first process of a pod ends it when these stop coming.
            os.kill(1, signal.SIGUSR1)
        else:
            self._request = header, payload

    @cached_property
    def _bridge(self) -> "Bridge":
        # Sockets and threads are slow to import, and most sandboxes need neither.
        from wakeline.services.workspace.inside.streams import Bridge

        return Bridge(frames.send, self._jobs)

    @cached_property
    def _agent(self) -> "AgentRequests":
        from wakeline.services.workspace.inside.agent import AgentRequests

        return AgentRequests(self._jobs, self._bridge, self._named, self._places)

    def _answer(self, request: dict[str, object], payload: bytes) -> Reply:
        try:
            # A command may have removed the working directory, or put another in its place.
            os.chdir(self._folder if os.path.isdir(self._folder) else self._files.root)
            do = str(request.pop("do"))
            reply: Reply | None = getattr(self if hasattr(self, do) else self._agent, do)(payload, **request)
        except OSError as error:
            return {"error": error.strerror or str(error), "errno": error.errno}, b""
        except re.error as error:
            return {"error": f"The pattern is not a valid regular expression: {error}"}, b""
        except (ValueError, OverflowError, RecursionError) as error:
            return {"error": str(error)}, b""
        return reply or ({}, b"")

    def start(
        self,
        signs: bytes,
        job: str,
        command: str,
        environ: dict[str, str],
        head_bytes: int,
        lasting: bool,
        folder: str | None,
        follow: bool,
    ) -> None:
        if folder is None:
            os.makedirs(self._folder, exist_ok=True)
        os.chdir(folder or self._folder)
        # With PWD, bash keeps the path as it was given, also through a link.
        environ |= {"PWD": folder} if folder else {}
        if follow:
            environ |= self._last_folder.follow(folder or self._folder.rstrip("/"))
            self._followed = job
        output = capture.Capture(head_bytes, json.loads(signs))
        self._named[job] = self._jobs.start(["bash", "-c", command], environ, output)
        if lasting:
            self._jobs.lasting.append(self._named[job])

    def run(self, signs: bytes, seconds: float, **start: "Any") -> Reply:
        """`start` and `wait` in one round trip."""
        self.start(signs, **start)
        return self.wait(b"", start["job"], seconds, pattern=None, then_kill=True)

    def listen(self, _: bytes, address: int | str, purpose: str) -> None:
        """Most sandboxes never use their proxy, so the bridge is started only by the first connection."""
        server = listening_socket(address)
        self._jobs.once_readable[server.fileno()] = lambda: self._bridge.serve(server, purpose)

    def wait(self, _: bytes, job: str, seconds: float, pattern: str | None, then_kill: bool) -> Reply:
        if (found := self._named.get(job)) is None:
            return {"error": "There is no such job", "errno": errno.ENOENT}, b""
        wanted = re.compile(pattern, re.MULTILINE) if pattern else None

        def matched() -> bool:
            if wanted is None:
                return False
            with _time_limit():
                text = b"\n".join(each[1] for each in capture.stretches(found.output.pieces())).decode(errors="replace")
                return bool(text and wanted.search(re.sub(r"\x1b\[[0-9;]*m|\r", "", text)))

        self._jobs.wait(lambda: found.ended or matched(), seconds)
        if then_kill and not found.ended:
            self._jobs.kill(found)
        disk_limit, notices, self._jobs.notices = self._jobs.disk_limit, self._jobs.notices, []
        if disk_limit and disk_limit.caps_files and found.exit_code == 128 + signal.SIGXFSZ and not notices:
            notices = [disk_limit.explain_cap()]
        found.output.add(os.fsencode("".join(f"\n{message}\n" for message in notices[-2:])))
        sizes, printed = _packed(found.output.pieces())
        return {
            "lacked_room": bool(notices and disk_limit and disk_limit.lacked_room),
            "exit_code": found.exit_code,
            "killed": found.killed,
            "frozen": self._jobs.was_frozen,
            "matched": matched(),
            "seconds": (found.ended or time.monotonic()) - found.started,
            "folder": self._last_folder.read() if job == self._followed else None,
            **sizes,
        }, printed

    def more_output(self, _: bytes, job: str) -> Reply:
        return _packed(self._named[job].output.pieces(for_a_file=True))

    def save_output(self, content: bytes, path: str) -> None:
        capture.make_room(os.path.dirname(path), len(content))
        files.write(path, content)

    def nearest_folder(self, _: bytes, folder: str) -> Reply:
        return {}, os.fsencode(self._last_folder.nearest(folder))

    def stop_all(self, _: bytes) -> None:
        """An outside agent's commands end when it rests, since one may be waiting for the result of `finish`."""
        if not self._jobs.spared:
            self._jobs.kill()

    def write(self, content: bytes, path: str) -> None:
        files.write(self._within(path), content)

    def read(self, _: bytes, path: str) -> Reply:
        return {}, files.read(self._within(path), self._max_bytes)

    def glob(self, _: bytes, path: str, pattern: str) -> Reply:
        with _time_limit():
            found = search.select(self._files, self._within(path), pattern)
        return {}, os.fsencode("\n".join(search.as_named(each, self._files.root) for each in found))

    def grep(self, _: bytes, path: str, glob: str | None, pattern: str, flags: int, context: int, limit: int) -> Reply:
        with _time_limit():
            paths = [each for each in search.select(self._files, self._within(path), glob) if not os.path.islink(each)]
            rows = search.grep(paths, re.compile(pattern, flags), context, self._files.root)
            return {}, os.fsencode("\n".join(islice(rows, limit)))

    def expect(self, _: bytes, entries: dict[str, list[str]]) -> None:
        self._files.expect(entries)

    def allow_folder_renames(self, _: bytes) -> None:
        """For a tree that is an overlay. It covers only the commands that start later."""
        from wakeline.services.workspace.inside.folder_renames import FolderRenames

        FolderRenames(self._files.root, self._remaking).start()

    def watch(self, _: bytes, is_fresh: bool) -> None:
        """This is slow in a large tree, so it is done while the agent's model is first asked."""
        self._after_replying.append(partial(self._files.watch, is_fresh=is_fresh))

    def changes(self, _: bytes, full_scan: bool) -> Reply:
        with self._remaking:
            return {}, json.dumps(self._files.changes(full_scan=full_scan)).encode()

    def ignored(self, _: bytes, path: str) -> Reply:
        """The file's path in the tree if git ignores it, or else nothing."""
        full = self._within(path)
        return {}, os.fsencode(os.path.relpath(full, self._files.root)) if self._files.is_ignored(full) else b""

    def content(self, _: bytes, path: str, mode: str, size: int) -> Reply:
        return {}, self._files.content(path, mode, size)

    def put(self, content: bytes, path: str, mode: str) -> None:
        """Restores or deletes a path of the tree. `write` is for an agent's own writes."""
        self._files.put(path, mode, content)

    def describe(self, _: bytes) -> Reply:
        version = "{}.{}".format(*sys.version_info)
        return {}, json.dumps({"python": sys.executable, "version": version, "environ": dict(os.environ)}).encode()

    def cap_tasks(self, _: bytes, count: int) -> None:
        allowed = resource.getrlimit(resource.RLIMIT_NPROC)[1]
        resource.setrlimit(resource.RLIMIT_NPROC, (count if allowed < 0 else min(count, allowed),) * 2)

    def cap_files(self, _: bytes, places: dict[str, str], disk_mb: int) -> None:
        """Starts to enforce the disk limit. The files that are already there do not count."""
        self._jobs.disk_limit = DiskLimit(places, disk_mb, self._files.work)

    def append(self, content: bytes, path: str) -> None:
        with open(path, "ab") as file:
            file.write(content)

    def excerpt(self, _: bytes, path: str, offset: int, size: int) -> Reply:
        with files.open_regular(path) as file:
            return {}, os.pread(file.fileno(), size, offset)

    def pack(self, _: bytes, archive: str, places: dict[str, str], names: list[str]) -> None:
        from wakeline.services.workspace.inside import archives

        archives.pack(archive, places, names, lambda: self._jobs.pump(0))

    def unpack(self, _: bytes, archive: str, places: dict[str, str], leave_out: list[str], keep: bool) -> None:
        from wakeline.services.workspace.inside import archives

        archives.unpack(archive, places, leave_out, lambda: self._jobs.pump(0))
        if not keep:
            os.unlink(archive)

    def survey(self, _: bytes, home: str, blobs: dict[str, str]) -> Reply:
        from wakeline.services.workspace.inside.setup_changes import survey

        return {}, json.dumps(survey(self._files.root, home, blobs)).encode()

    def watch_openings(self, _: bytes) -> None:
        from wakeline.services.workspace.inside.opened_files import OpenedFiles

        self._opened_files = OpenedFiles(self._files.root, self._files.expected)

    def opened(self, _: bytes) -> Reply:
        return {}, json.dumps(self._opened_files.stop()).encode()

    def stamps(self, _: bytes, patterns: list[str]) -> Reply:
        return {}, json.dumps(search.stamps(patterns)).encode()

    def find_copy(self, _: bytes, folders: list[str], blobs: dict[str, str]) -> Reply:
        from wakeline.services.workspace.inside.setup_changes import find_copy

        return {}, os.fsencode(find_copy(folders, blobs))

    def _within(self, path: str) -> str:
        real = os.path.realpath(path)
        if not any(f"{real}/".startswith(f"{place}/") for place in self._places):
            raise ValueError("It is outside the repository")
        return real


def _packed(pieces: list[capture.Piece]) -> Reply:
    return {"pieces": [(offset, len(content)) for offset, content in pieces]}, b"".join(each[1] for each in pieces)


@contextmanager
def _time_limit() -> Iterator[None]:
    def give_up(*_: object) -> None:
        raise ValueError(f"The search took over {SEARCH_SECONDS} s; use a simpler pattern or a narrower path")

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(SEARCH_SECONDS)
    try:
        yield
    finally:
        signal.alarm(0)


def main() -> None:
    # Orphans come to us, to be ended with the rest, and commands cannot reach our pipes through /proc.
    libc = ctypes.CDLL(None)
    libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    libc.prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Runner(**json.loads(sys.argv[1])).serve()
