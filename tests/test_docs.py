import re

import pytest

from tests.manual.generated import MARKED, filled
from tests.manual.markdown import PAGES, ROOT
from wakeline.contracts.envelope import EVENTS


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_generated_tables_are_current(page):
    text = page.read_text(encoding="utf-8")

    assert len(MARKED.findall(text)) == len(re.findall(r"(?m)^<!-- generated", text)), "a table has no end"
    assert filled(text) == text, "run `make docs`"


def test_the_architecture_page_names_only_files_and_events_that_exist():
    text = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    paths = re.findall(r"`(\w+/[\w./]*)`", text)
    recorded = re.findall(r"`([A-Z]+_[A-Z_]+|agent\.\w+)`", text.partition("## Add an event")[0])

    assert paths and [path for path in paths if not (ROOT / path).exists()] == []
    assert recorded and set(recorded) - EVENTS.keys() == set()
