"""Commands, their output, and their process trees."""

import os
import select
import signal
import time
from _thread import allocate_lock
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, suppress

from wakeline.services.workspace.inside import resource_limits
from wakeline.services.workspace.inside.capture import Capture
from wakeline.services.workspace.inside.resource_limits import DiskLimit

READ_BYTES = 1024 * 1024
"""As much as a pipe can hold, so that one read after a command's end gets the last of its output."""
KILL_SECONDS = 5
WAKE_SECONDS = 0.5
LOST_SECONDS = 2
"""A wait that ends this much too late was frozen with no signal, as by a laptop's sleep or a paused container."""
CLOCK_TICK_NS = 10_000_000
"""A file's time can be this much behind the clock."""
MARKER = "WAKELINE_JOB"


class Job:
    """A command that was started. `stdio` has its stdin and stdout, where 0 is no input, or a pipe to `output`."""

    def __init__(
        self, argv: list[str], environ: dict[str, str], output: Capture, stderr: bool, stdio: tuple[int, int]
    ) -> None:
        self.started, self.started_ns = time.monotonic(), time.time_ns()
        self.tick = int(time.clock_gettime(time.CLOCK_BOOTTIME) * os.sysconf("SC_CLK_TCK"))
        self.marker = os.urandom(8).hex()
        self.pipe, writer = os.pipe()
        os.set_blocking(self.pipe, False)
        try:
            streams = stdio[0], stdio[1] or writer, writer if stderr else 0
            self.pid = _spawn(argv, {**environ, MARKER: self.marker}, *streams)
        except (OSError, ValueError):
            os.close(self.pipe)
            raise
        finally:
            os.close(writer)
        self.output = output
        self.exit_code: int | None = None
        self.ended: float | None = None
        self.killed = False

    def read(self) -> bool:
        """Take what is waiting in the pipe. False once nothing can write to it any more."""
        try:
            chunk = os.read(self.pipe, READ_BYTES)
        except BlockingIOError:
            return True
        self.output.add(chunk)
        return bool(chunk)


class Jobs:
    """Runs jobs and enforces the limits. It calls `receive` whenever the host has sent input, even during a wait."""

    def __init__(self, receive: Callable[[], None], limits: dict[str, int] | None) -> None:
        self._limits, self._polled = limits, time.monotonic()
        self._receive = receive
        self.disk_limit: DiskLimit | None = None
        self.notices: list[str] = []
        """What was done to enforce a limit. These are added to the output of the next job that is waited for."""
        self.lasting: list[Job] = []
        self.spared: set[int] = set()
        """An outside agent's own processes, which outlive its commands."""
        self.once_readable: dict[int, Callable[[], object]] = {}
        """What to call when one of these descriptors first has input."""
        self._sparing = allocate_lock()
        self._frozen: set[int] = set()
        self._running: dict[int, Job] = {}
        self._pipes: dict[int, Job] = {}
        self._signals, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self.was_frozen = False
        signal.signal(signal.SIGCONT, lambda *_: setattr(self, "was_frozen", True))

    def start(
        self,
        argv: list[str],
        environ: dict[str, str],
        output: Capture,
        *,
        stderr: bool = True,
        stdio: tuple[int, int] = (0, 0),
    ) -> Job:
        with self.disk_limit.file_size_cap() if self.disk_limit else nullcontext():
            job = Job(argv, environ, output, stderr, stdio)
        self._running[job.pid] = self._pipes[job.pipe] = job
        return job

    def wait(self, done: Callable[[], object], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not done() and (left := deadline - time.monotonic()) > 0:
            began = time.time()  # The monotonic clock stands still while the machine sleeps.
            self.pump(min(left, WAKE_SECONDS))
            if time.time() - began > WAKE_SECONDS + LOST_SECONDS:
                self.was_frozen = True

    def processes(self) -> set[int]:
        return _process_tree(None, []) if _has_children() else set()

    def commands(self) -> set[int]:
        """Every process but those of lasting jobs."""
        return _process_tree(None, self.lasting)

    def spare(self, pids: set[int]) -> None:
        """Adds these processes to `spared`, with those that started them. Any thread may call it."""
        with self._sparing:
            parents = {pid: parent for pid, parent, _ in _processes()}
            spared = self.spared & parents.keys()
            for pid in pids:
                while pid in parents and pid != os.getpid():
                    spared.add(pid)
                    pid = parents[pid]
            self.spared = spared

    def freeze(self) -> None:
        """Stops the spared processes, and ends all other commands."""
        self._frozen = self.spared & self.commands()
        _signal(self._frozen, signal.SIGSTOP)
        self.kill()

    def thaw(self) -> None:
        _signal(self._frozen & self.commands(), signal.SIGCONT)
        self._frozen = set()

    def pump(self, seconds: float | None) -> None:
        """Waits up to `seconds` for output, an exit or the host's input, handles it, and enforces the limits."""
        disk_limit = self.disk_limit if _has_children() else None
        if self._limits:
            self._keep_within(self._limits)
            longest = (
                min(resource_limits.POLL_SECONDS, disk_limit.safe_seconds)
                if disk_limit
                else resource_limits.POLL_SECONDS
            )
            seconds = longest if seconds is None else min(seconds, longest)
        commands = [job.started_ns for job in self._running.values() if job not in self.lasting]
        if self._collect(seconds):
            self._receive()
        if disk_limit and disk_limit.may_be_over():
            self._keep_room(disk_limit, min(commands, default=0))

    def _keep_room(self, disk_limit: DiskLimit, began_ns: int) -> None:
        """Stops every process while the files are counted, and kills the commands if those break the disk limit."""
        was_frozen, halted = self.was_frozen, set[int]()
        while running := _process_tree(None, []) - halted:
            _signal(running, signal.SIGSTOP)
            halted |= running
        if disk_limit.is_over(halted):
            # With no command to blame, it was a service.
            victims = self.commands() - self.spared or self.commands() or (set() if began_ns else halted)
            _signal(victims, signal.SIGKILL)
            deadline = time.monotonic() + KILL_SECONDS
            while victims & _process_tree(None, []) and time.monotonic() < deadline:
                time.sleep(0.001)
            # It waits for git, which must not be watched in turn.
            self.disk_limit = None
            try:
                self.notices.append(disk_limit.make_room(began_ns - CLOCK_TICK_NS))
            finally:
                self.disk_limit = disk_limit
        _signal(halted - self._frozen, signal.SIGCONT)
        self._reap()
        self.was_frozen = was_frozen

    def _keep_within(self, limits: dict[str, int]) -> None:
        if time.monotonic() - self._polled < resource_limits.POLL_SECONDS:
            return
        victims, message = resource_limits.excess(_process_tree(None, []), **limits)
        for job in self._running.values() if victims else ():
            if not _process_tree(job, []).isdisjoint(victims):
                job.output.add(f"\n{message}\n".encode())
        _signal(victims, signal.SIGKILL)
        if emptied := resource_limits.empty_shared_memory(limits["memory_mb"]):
            self.notices.append(emptied)
        self._polled = time.monotonic()

    def _collect(self, seconds: float | None) -> bool:
        """Take output and exit codes. True when there is input from the host."""
        ready = select.select([0, self._signals, *self._pipes, *self.once_readable], [], [], seconds)[0]
        for descriptor in self.once_readable.keys() & ready:
            self.once_readable.pop(descriptor)()
        if self._signals in ready:
            os.read(self._signals, READ_BYTES)
            self._reap()
            ready += self._pipes
        for pipe in self._pipes.keys() & ready:
            if not self._pipes[pipe].read():
                del self._pipes[pipe]
                os.close(pipe)
        return 0 in ready

    def kill(self, job: Job | None = None) -> None:
        """End a job with all that it started, or with None every process that is not lasting or spared."""
        for each in [job] if job else self._running.values():
            each.killed = each not in self.lasting and each.pid not in self.spared
        # A process can fork while its siblings are being killed.
        deadline = time.monotonic() + KILL_SECONDS
        spared = [each for each in self._running.values() if each is not job] if job else self.lasting
        while (victims := _process_tree(job, spared) - self.spared) and time.monotonic() < deadline:
            _signal(victims, signal.SIGKILL)
            time.sleep(0.001)
        self._collect(0)
        self._reap()
        if job and job.exit_code is None:
            job.exit_code, job.ended = 128 + signal.SIGKILL, time.monotonic()

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (exited := os.waitpid(-1, os.WNOHANG | os.WUNTRACED | os.WCONTINUED))[0]:
                if os.WIFSTOPPED(exited[1]) or os.WIFCONTINUED(exited[1]):
                    self.was_frozen = True
                elif job := self._running.pop(exited[0], None):
                    code = os.waitstatus_to_exitcode(exited[1])
                    job.exit_code, job.ended = code if code >= 0 else 128 - code, time.monotonic()


def _spawn(argv: list[str], environ: dict[str, str], stdin: int, stdout: int, stderr: int) -> int:
    """Starts a process in a session of its own, and returns its id."""
    actions = [
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDWR, 0),
        *([(os.POSIX_SPAWN_DUP2, stdin, 0)] if stdin else []),
        (os.POSIX_SPAWN_DUP2, stdout, 1),
        (os.POSIX_SPAWN_DUP2, stderr, 2),
    ]
    signals = [signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT]
    try:
        return os.posix_spawnp(argv[0], argv, environ, file_actions=actions, setsigdef=signals, setsid=True)
    except NotImplementedError:
        # Python was built against an old C library, as conda's is.
        return os.posix_spawnp("setsid", ["setsid", *argv], environ, file_actions=actions, setsigdef=signals)


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _signal(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def _process_tree(job: Job | None, spared: list[Job]) -> set[int]:
    """A job's processes, or all but the spared jobs'. Orphans are known by their session or by `MARKER`."""
    children: dict[int, list[tuple[int, int]]] = {}
    for pid, parent, session in _processes():
        children.setdefault(parent, []).append((pid, session))
    ours = children.get(os.getpid(), [])
    if job:
        others = {each.pid for each in spared}
        found = [
            pid for pid, session in ours if _belongs(pid, session, job) or (session not in others and _is_new(pid, job))
        ]
    else:
        found = [pid for pid, session in ours if not any(_belongs(pid, session, each) for each in spared)]
    for pid in found:
        found += [child for child, _ in children.get(pid, [])]
    return set(found)


def _processes() -> Iterator[tuple[int, int, int]]:
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, ValueError), open(f"/proc/{name}/stat", "rb") as stat:
            state, parent, _, session = stat.read().rpartition(b")")[2].split()[:4]
            if state != b"Z":
                yield int(name), int(parent), int(session)


def _belongs(pid: int, session: int, job: Job) -> bool:
    if session == job.pid:
        return True
    with suppress(OSError), open(f"/proc/{pid}/environ", "rb") as environ:
        return job.marker.encode() in environ.read()
    return False


def _is_new(pid: int, job: Job) -> bool:
    """A daemon such as Redis or nginx writes over its environment, so only its age can say who started it."""
    with suppress(OSError), open(f"/proc/{pid}/environ", "rb") as environ, open(f"/proc/{pid}/stat", "rb") as stat:
        tick = int(stat.read().rpartition(b")")[2].split()[19])
        return MARKER.encode() not in environ.read() and (tick, pid) > (job.tick, job.pid)
    return False
