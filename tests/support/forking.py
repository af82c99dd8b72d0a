"""Real processes that skip Python's start-up, which for Wakeline is one to three seconds of imports."""

import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from multiprocessing import forkserver
from multiprocessing.connection import Connection, wait
from subprocess import DEVNULL, PIPE
from types import SimpleNamespace

from wakeline.launcher.hosting import election

WAKELINE = [sys.executable, "-I", "-m", "wakeline.cli"]

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["tests.support.warm_start"])
# Starting a process reads the exit codes of the others, and each can be read only once.
_reading_exit_codes = threading.Lock()


class Forked:
    """Like `subprocess.Popen` for `python -I -m MODULE ...`, but forked from an interpreter that is already warm."""

    def __init__(
        self, command, *, stdin=DEVNULL, stdout=1, stderr=2, text=False, env=None, cwd=None, pass_fds=(), **start
    ):
        assert list(command[:3]) == WAKELINE[:3]
        self.args = list(map(str, command[3:]))
        with ExitStack() as theirs:
            streams = [_ends(*each, text) for each in ((stdin, "w"), (stdout, "r"), (stderr, "r"))]
            self.stdin, self.stdout, self.stderr = (ours for ours, _ in streams)
            descriptors = [*(descriptor for _, descriptor in streams), *map(os.dup, pass_fds)]
            handed = [theirs.enter_context(Connection(descriptor)) for descriptor in descriptors]
            place = (dict(os.environ if env is None else env), cwd or os.curdir)
            forkserver.ensure_running()
            arguments = (self.args, handed, *place, forkserver._forkserver._forkserver_address)
            self._process = _forks.Process(target=_run, args=arguments, kwargs=start, daemon=True)
            with _reading_exit_codes:
                self._process.start()
        self.pid = self._process.pid

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self.wait()
        for stream in filter(None, (self.stdin, self.stdout, self.stderr)):
            stream.close()

    def poll(self):
        with _reading_exit_codes:
            return self._process.exitcode

    @property
    def returncode(self):
        return self.poll()

    def wait(self, timeout=None):
        if self.poll() is None and not wait([self._process.sentinel], timeout):
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def communicate(self, input="", timeout=None):
        printed = {}
        readers = [
            threading.Thread(target=lambda stream=stream: printed.update({stream: stream.read()}), daemon=True)
            for stream in filter(None, (self.stdout, self.stderr))
        ]
        for reader in readers:
            reader.start()
        if self.stdin:
            with self.stdin:
                self.stdin.write(input)
        self.wait(timeout)
        for reader in readers:
            reader.join(timeout)
        return printed.get(self.stdout), printed.get(self.stderr)

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def fork_hosts(monkeypatch):
    """For the hosts that this process starts."""
    forkserver.ensure_running()  # Before the test changes the folder and the variables that it would inherit.
    monkeypatch.setattr(election, "subprocess", SimpleNamespace(Popen=Forked, PIPE=PIPE))


def _fork_hosts_from(server):
    """In a forked command. `multiprocessing` would start a second server, and end the hosts with the command."""

    def start_host(*arguments, **options):
        host = Forked(*arguments, **options)
        multiprocessing.process._children.clear()
        return host

    multiprocessing.current_process().daemon = False
    forkserver._forkserver._forkserver_address = server
    forkserver.ensure_running = forkserver._forkserver.ensure_running = lambda: None
    election.subprocess = SimpleNamespace(Popen=start_host, PIPE=PIPE)


def _ends(given, mode, text):
    """Our end of a stream, if it is a pipe, and a new descriptor for theirs."""
    if given == PIPE:
        reading, writing = os.pipe()
        ours, theirs = (reading, writing) if mode == "r" else (writing, reading)
        return os.fdopen(ours, mode if text else f"{mode}b"), theirs
    if given == DEVNULL:
        return None, os.open(os.devnull, os.O_RDWR)
    return None, os.dup(given if isinstance(given, int) else given.fileno())


def _run(arguments, handed, environ, cwd, server, start_new_session=False, real_hosts=False):
    """With `real_hosts`, a host starts as it does for a user: as a child, with its home on its command line."""
    if not real_hosts:
        _fork_hosts_from(server)
    if start_new_session:
        os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environ)
    for number, stream in enumerate(handed[:3]):
        os.dup2(stream.fileno(), number)
        stream.close()
    sys.stdin = os.fdopen(0, closefd=False)
    sys.stdout = os.fdopen(1, "w", closefd=False)
    sys.argv = arguments
    runpy.run_module(arguments[0], run_name="__main__")
