"""A sandbox with 20,000 events, in Chromium: `python -m tests.benchmarks.dashboard`.

It times opening the page, and then the frames of a steady scroll back through the history.
"""

import os
import tempfile
from pathlib import Path
from statistics import median, quantiles
from urllib.parse import urljoin

from tests.gateway.dashboard.browsing import Served, Tab, chromium
from tests.gateway.dashboard.transcripts import completed, edited, said, used
from tests.gateway.story import created, started

EVENTS = 20_000
OPENINGS = 5
OPENED = """async () => {
  await new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
  return performance.now();
}"""
SCROLL = """async () => {
  const transcript = document.getElementById("transcript");
  const gaps = [];
  let last = await new Promise(requestAnimationFrame);
  while (gaps.length < 600) {
    transcript.scrollTop -= 60;
    const now = await new Promise(requestAnimationFrame);
    gaps.push(now - last);
    last = now;
  }
  return gaps;
}"""


def step(number):
    command, edit = f"{number}.0", f"{number}.1"
    return [
        said(f"Step {number}: run the tests, then mend `add`."),
        used(command, command="pytest -q"),
        completed(command, output="test_calc.py::test_add FAILED\n" * 5, exit_code=1),
        used(edit, "Edit", file_path="calc.py"),
        completed(edit, "Edit"),
        edited(edit),
    ]


def main():
    with tempfile.TemporaryDirectory() as folder, Served.start(Path(folder)) as served, chromium() as browser:
        served.append(started(), created("T1"))
        events = [event for number in range(EVENTS // 6 + 1) for event in step(number)]
        for start in range(0, len(events), 30):
            served.append(*events[start : start + 30])
        with Tab.open(browser) as tab:
            page = tab.sign_in(served.link)
            openings = []
            for _ in range(OPENINGS):
                page.goto(urljoin(page.url, "/sandbox/s1.T1"))
                openings.append(page.evaluate(OPENED))
            gaps = page.evaluate(SCROLL)
            cards = page.locator("#transcript > ol > li").count()
    print(f"{len(events):,} events, with a load average of {os.getloadavg()[0]:.1f}")
    print(f"Open and drawn: {openings[0]:.0f} ms the first time, and a median of {median(openings):.0f} ms")
    print(f"Frames, {cards} cards: median {median(gaps):.1f} ms, 95th percentile {quantiles(gaps, n=20)[-1]:.1f} ms")


if __name__ == "__main__":
    main()
