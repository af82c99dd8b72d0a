"""Becomes a person's shell, on the streams that the host sends. Arguments: a socket's path, then the command."""

import fcntl
import os
import signal
import socket
import sys
import termios


def main() -> None:
    path, *command = sys.argv[1:]
    folder, name = os.path.split(path)
    with socket.socket(socket.AF_UNIX) as host:
        # A socket's address has room for only 107 bytes.
        host.connect(f"/proc/self/fd/{os.open(folder, os.O_PATH)}/{name}")
        _, streams, _, _ = socket.recv_fds(host, 1, 3)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    if os.isatty(0):
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    # Python ignores these, and the shell would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    os.execvp(command[0], command)


if __name__ == "__main__":
    main()
