"""Results as Markdown, to be read in a terminal or put in docs/performance.md."""

import os


def print_table(rows, heading=("Measure", "Result", "Baseline", "Target")):
    for row in (heading, ("---",) * len(heading), *rows):
        print(f"| {' | '.join(row)} |")
    print(f"\n{os.cpu_count()} cores, with a load average of {os.getloadavg()[0]:.1f} at the end.\n", flush=True)
