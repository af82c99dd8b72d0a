"""The templates, and the filters that they share."""

import json
from datetime import UTC, datetime
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from wakeline.contracts.diffs import read_diff
from wakeline.contracts.gateway import API
from wakeline.gateway.dashboard import markup
from wakeline.gateway.dashboard.mount import FOLDER
from wakeline.gateway.views import wording

NAVIGATION = (
    ("Command", "/"),
    ("Board", "/board"),
    ("Sandboxes", "/sandboxes"),
    ("Agents", "/agents"),
    ("Timeline", "/timeline"),
    ("Replay", "/replay"),
    ("Memory", "/memory"),
    ("Health", "/health"),
    ("Audit", "/audit"),
)


def label(name: str) -> str:
    return wording.spaced(name).capitalize()


def dollars(amount: float | None) -> str:
    return "Unknown" if amount is None else wording.dollars(amount)


def since(time: datetime) -> float:
    return max((datetime.now(UTC) - time).total_seconds(), 0)


def ago(time: datetime) -> str:
    return "just now" if since(time) < 10 else f"{wording.duration(since(time))} ago"


TEMPLATES = Environment(
    loader=FileSystemLoader(FOLDER / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals.update(API=API, NAVIGATION=NAVIGATION)
TEMPLATES.filters.update(
    ago=ago,
    branch_command=wording.branch_command,
    changed_files=read_diff,
    rows=markup.rows,
    row_pairs=markup.row_pairs,
    counted=wording.counted,
    dollars=dollars,
    expectation_heading=wording.expectation_heading,
    duration=wording.duration,
    highlight=markup.highlight,
    json=lambda value: json.dumps(value, indent=2, ensure_ascii=False),
    label=label,
    markdown=markup.markdown,
    number="{:,}".format,
    segment=lambda text: quote(text, safe=""),
    since=since,
    terminal=markup.terminal,
    tone=wording.tone_of,
    visible=markup.visible,
)
