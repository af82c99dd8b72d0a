"""Archives, by which files enter and leave a container. `places` says where each top folder of an archive lies."""

import tarfile
from collections.abc import Callable, Iterator


def pack(archive: str, places: dict[str, str], names: list[str], meanwhile: Callable[[], None]) -> None:
    def note(member: tarfile.TarInfo) -> tarfile.TarInfo:
        meanwhile()
        return member

    with tarfile.open(archive, "w", format=tarfile.GNU_FORMAT) as tar:
        for name in names:
            tar.add(_place(name, places), name, filter=note)


def unpack(archive: str, places: dict[str, str], leave_out: list[str], meanwhile: Callable[[], None]) -> None:
    unwanted = tuple(f"{name}/" for name in leave_out)

    def members() -> Iterator[tarfile.TarInfo]:
        for member in tar:
            meanwhile()
            if not f"{member.name}/".startswith(unwanted):
                member.name = _place(member.name, places).lstrip("/")
                if member.islnk():
                    member.linkname = _place(member.linkname, places).lstrip("/")
                yield member

    with tarfile.open(archive) as tar:
        # This runs inside the sandbox, and a virtualenv needs its absolute links.
        tar.extraction_filter = lambda member, _: member
        tar.extractall("/", members())


def _place(name: str, places: dict[str, str]) -> str:
    top, slash, rest = name.partition("/")
    return places[top] + slash + rest
