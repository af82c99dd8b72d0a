"""`make bench`: every figure in docs/performance.md, or those of the benchmarks that are named."""

import importlib
import sys

ALL = (
    "steps",
    "trees",
    "start",
    "size",
    "bases",
    "crew",
    "storage",
    "appends",
    "bus",
    "feed",
    "reads",
    "million",
    "features",
)

if unknown := set(names := sys.argv[1:] or ALL) - set(ALL):
    sys.exit(f"there is no benchmark {unknown.pop()}; there are {', '.join(ALL)}")
for name in names:
    print(f"## {name}\n", flush=True)
    importlib.import_module(f"tests.benchmarks.{name}").main()
