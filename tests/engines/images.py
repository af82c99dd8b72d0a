"""Images made from this machine's own files, so that no test needs a registry."""

import io
import os
import re
import subprocess
import tarfile
import tempfile
from pathlib import Path

SHELL_TOOLS = (
    *("sh", "bash", "env", "cat", "chmod", "cp", "echo", "false", "find", "grep", "head", "id", "ln", "ls", "mkdir"),
    *("mv", "rm", "sed", "setsid", "sleep", "stty", "tail", "touch", "tr", "true", "wc"),
)
_ACCOUNTS = {
    "etc/passwd": b"root:x:0:0::/root:/bin/bash\nnobody:x:65534:65534::/nonexistent:/bin/false\n",
    "etc/group": b"root:x:0:\nnogroup:x:65534:\n",
}


def shell_tools():
    return [Path("/usr/bin", name) for name in SHELL_TOOLS]


def python_and_git():
    python = Path("/usr/bin/python3")
    return [python, Path("/usr/lib", python.resolve().name), Path("/usr/bin/git")]


def c_libraries():
    """The parts of Debian's libc6 that older builds of a program load beside libc itself."""
    (libc,) = [each for each in _libraries([Path("/usr/bin/true")]) if each.name == "libc.so.6"]
    return [libc.with_name(name) for name in ("libdl.so.2", "libm.so.6", "libpthread.so.0", "librt.so.1")]


def import_image(client, name, paths, *, moved=None, variables=("PATH=/usr/local/bin:/usr/bin",)):
    """Each file or folder comes at its own path, or where `moved` puts it, with the libraries that it loads."""
    moved = moved or {}
    libraries = [each for each in _libraries([*paths, *moved]) if moved.keys().isdisjoint(each.parents)]
    with tempfile.NamedTemporaryFile() as file:
        with tarfile.open(fileobj=file, mode="w") as archive:
            _add_skeleton(archive)
            for path in sorted({hop for each in (*paths, *libraries) for hop in _hops(each)}):
                archive.add(path)
            for path, target in moved.items():
                archive.add(path, target)
        file.flush()
        client.api.import_image_from_file(file.name, repository=name, changes=[f"ENV {each}" for each in variables])
    return name


def _add_skeleton(archive):
    for link in filter(os.path.islink, ("/bin", "/sbin", "/lib", "/lib64")):
        archive.add(link)
    archive.add("/tmp", recursive=False)
    for name, content in _ACCOUNTS.items():
        entry = tarfile.TarInfo(name)
        entry.size = len(content)
        archive.addfile(entry, io.BytesIO(content))


def _libraries(paths):
    programs = [each for path in paths for each in (path.rglob("*.so") if path.is_dir() else [path])]
    listed = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=False).stdout
    return map(Path, re.findall(r"(/\S+) \(0x", listed))


def _hops(path):
    """A path, and every link on the way to its file."""
    path = path.parent.resolve() / path.name
    yield path
    if path.is_symlink():
        yield from _hops(path.parent / path.readlink())
