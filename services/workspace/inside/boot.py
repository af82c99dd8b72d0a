"""Starts the runner in a container, whose image has none of Wakeline's code. It is run as text, by any Python 3.

The first line of stdin is the size of a JSON object, which has the modules' sources and the runner's options.
"""

import __future__

import json
import os
import sys
from importlib.machinery import ModuleSpec


class _MemoryImporter:
    """Imports from memory, where no command can change the code."""

    def __init__(self, sources: "dict[str, str]") -> None:
        self._sources = sources

    def find_spec(self, name: str, *_: object) -> "ModuleSpec | None":
        is_ours = name in self._sources or any(each.startswith(name + ".") for each in self._sources)
        return ModuleSpec(name, self, is_package=True) if is_ours else None  # type: ignore[arg-type]

    def create_module(self, _: object) -> None:
        return None

    def exec_module(self, module: object) -> None:
        names = vars(module)
        source = self._sources.get(names["__name__"], "")
        exec(compile(source, names["__name__"], "exec", __future__.annotations.compiler_flag), names)


def main() -> None:
    if sys.hexversion < 0x03090000:
        sys.exit("it has no python3 of version 3.9 or later")
    with open(0, "rb", buffering=0, closefd=False) as host:
        size, received = int(host.readline() or sys.exit()), b""
        while len(received) < size:
            received += host.read(size - len(received)) or sys.exit()
    startup = json.loads(received)
    for folder in startup["folders"]:
        os.makedirs(folder, exist_ok=True)
    os.environ["TMPDIR"] = "/tmp"
    sys.meta_path.insert(0, _MemoryImporter(startup["sources"]))
    sys.argv[1:] = [json.dumps(startup["options"])]
    from wakeline.services.workspace.inside import runner

    runner.main()


if __name__ == "__main__":
    main()
