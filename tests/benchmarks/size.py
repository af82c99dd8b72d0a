"""The size of a plain install, with and without bytecode: `python -m tests.benchmarks.size`."""

import subprocess
import sys
import tempfile
from importlib.metadata import distributions
from importlib.util import cache_from_source
from pathlib import Path

from tests.benchmarks.table import print_table

ROOT = Path(__file__).parents[2]
LARGEST = 8


def megabytes(files):
    return sum(file.lstat().st_size for file in files if file.is_file()) / 1e6


def install(folder, *arguments):
    subprocess.run(["uv", "venv", "-q", "--python", sys.executable, folder], check=True)
    subprocess.run(["uv", "pip", "install", "-q", "--compile-bytecode", "-p", folder, *arguments], check=True)


def row(name, files):
    sources = [file for file in files if file.suffix != ".pyc"]
    bytecode = [Path(cache_from_source(file)) for file in sources if file.suffix == ".py"]
    return name, megabytes([*sources, *bytecode]), megabytes(sources)


def main():
    with tempfile.TemporaryDirectory(prefix="wakeline-size-") as scratch:
        ours, peer = Path(scratch, "wakeline"), Path(scratch, "peer")
        install(ours, ROOT, "--constraint", ROOT / "constraints.txt")
        install(peer, "mini-swe-agent")
        packages = distributions(path=list(map(str, ours.glob("lib/*/site-packages"))))
        parts = [row(f"Of which {each.name}", [Path(file.locate()) for file in each.files]) for each in packages]
        rows = [
            row("Wakeline", list(ours.rglob("*"))),
            *sorted(parts, key=lambda part: -part[1])[:LARGEST],
            row("mini-swe-agent", list(peer.rglob("*"))),
        ]
    shown = [(name, f"{whole:.0f} MB", f"{bare:.0f} MB") for name, whole, bare in rows]
    print_table(shown, ("Install", "With bytecode", "Without"))


if __name__ == "__main__":
    main()
