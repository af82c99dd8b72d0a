"""A live sandbox. Whatever its kind, it is a process that runs `inside.runner` and talks over stdin and stdout."""

import asyncio
import json
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wakeline.contracts.settings import SandboxKind
from wakeline.services.kit.text import one_line
from wakeline.services.workspace.bubblewrap import complaint
from wakeline.services.workspace.inside.runner import LENGTHS, frame
from wakeline.services.workspace.output import Output

ANSWER_SECONDS = 300
EXIT_SECONDS = 10
MAX_REPLY_BYTES = 300_000_000
_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")


def sandbox_problem(kind: SandboxKind) -> str | None:
    if shutil.which("bash") is None:
        return "bash is not installed; run: sudo apt-get install bash"
    if kind == "none":
        return None
    if shutil.which("bwrap") is None:
        return "the sandbox needs bubblewrap; run: sudo apt-get install bubblewrap"
    if (said := complaint()) is None:
        return None
    cause = one_line(said, 200)
    if _APPARMOR_SWITCH.exists() and _APPARMOR_SWITCH.read_text().strip() == "1":
        return (
            f"AppArmor blocks the sandbox ({cause}); run: sudo apt-get install apparmor-profiles && sudo cp "
            "/usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && "
            "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"
        )
    return (
        f"the sandbox cannot start ({cause}); it needs user namespaces, so run: sudo sysctl -w "
        "user.max_user_namespaces=15000 kernel.unprivileged_userns_clone=1 (in a container, allow them there; "
        "--sandbox none runs agents unconfined)"
    )


class SandboxLost(Exception):
    """The runner did not start, has ended, or makes no sense."""


class Declined(Exception):
    """The runner could not do one thing, and takes further requests."""

    def __init__(self, reason: str, *, missing: bool) -> None:
        super().__init__(reason)
        self.missing = missing


@dataclass(frozen=True)
class JobStatus:
    exit_code: int | None
    """None while it runs."""
    killed: bool
    matched: bool
    seconds: float
    output: Output


class Sandbox:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._process = process
        self._requests, self._replies, self._errors = process.stdin, process.stdout, process.stderr

    @classmethod
    async def open(cls, argv: Sequence[str], environ: Mapping[str, str]) -> "Sandbox":
        # Started on the event loop's thread, because --die-with-parent follows the thread and not the process.
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *argv, env=environ, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
        )
        sandbox = cls(process)
        await sandbox._exchange(b"", ANSWER_SECONDS)
        return sandbox

    @property
    def alive(self) -> bool:
        return self._process.returncode is None and not self._requests.is_closing()

    async def ask(self, do: str, payload: bytes = b"", **arguments: object) -> bytes:
        """Call a method of `Runner`. One call at a time: a call that is cancelled ends the sandbox."""
        return (await self._exchange(frame({"do": do, **arguments}, payload), ANSWER_SECONDS))[1]

    async def start(
        self, job: str, command: str, environ: Mapping[str, str], head_bytes: int = 64 * 1024, *, lasting: bool = False
    ) -> None:
        """A lasting job is a service, which `stop_all` spares."""
        await self.ask("start", job=job, command=command, environ=dict(environ), head_bytes=head_bytes, lasting=lasting)

    async def wait(self, job: str, seconds: float, *, pattern: str | None = None, then_kill: bool = False) -> JobStatus:
        request = {"do": "wait", "job": job, "seconds": seconds, "pattern": pattern, "then_kill": then_kill}
        reply, printed = await self._exchange(frame(request, b""), seconds + ANSWER_SECONDS)
        output = Output(printed[: reply["head"]], reply["omitted"], printed[reply["head"] :])
        return JobStatus(reply["exit_code"], reply["killed"], reply["matched"], reply["seconds"], output)

    async def close(self) -> None:
        """Returns once every process in the sandbox has ended."""
        self._requests.close()
        try:
            await asyncio.wait_for(self._process.wait(), EXIT_SECONDS)
        except TimeoutError:
            with suppress(ProcessLookupError):
                self._process.kill()

    async def _exchange(self, request: bytes, seconds: float) -> tuple[dict[str, Any], bytes]:
        if self._requests.is_closing():
            raise SandboxLost("it was stopped")
        try:
            async with asyncio.timeout(seconds):
                self._requests.write(request)
                header_size, payload_size = LENGTHS.unpack(await self._replies.readexactly(LENGTHS.size))
                if header_size + payload_size > MAX_REPLY_BYTES:
                    raise ValueError("its reply is too large")
                reply = json.loads(await self._replies.readexactly(header_size))
                payload = await self._replies.readexactly(payload_size)
        except (EOFError, OSError, ValueError) as error:
            await self.close()
            raise SandboxLost(await self._last_words() or "it stopped answering") from error
        except asyncio.CancelledError:
            await self.close()
            raise
        if "error" in reply:
            raise Declined(reply["error"], missing=reply.get("missing", False))
        return reply, payload

    async def _last_words(self) -> str:
        with suppress(TimeoutError):
            return one_line((await asyncio.wait_for(self._errors.read(4096), 1)).decode(errors="replace"), 500)
        return ""
