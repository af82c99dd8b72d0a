import re

import pytest

from tests.manual.generated import MARKED, filled
from tests.manual.markdown import PAGES, ROOT
from wakeline.contracts.envelope import EVENTS


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def exists(folder, link):
    path, _, anchor = link.partition("#")
    return (folder / path).exists() and (not anchor or anchor in anchors(folder / path))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    links = re.findall(r"\]\(([\w./-]*(?:#[\w-]+)?)\)", page.read_text(encoding="utf-8"))

    assert [link for link in links if not exists(page.parent, page.name + link if link.startswith("#") else link)] == []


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


def test_pages_that_source_and_messages_name_exist():
    """Tests are left out, since their sample repositories have pages of their own."""
    folders = ("contracts", "event_store", "services", "gateway", "infra", "examples")
    files = [*ROOT.glob("[!.]*"), *(file for folder in folders for file in (ROOT / folder).rglob("*"))]
    named = [
        (file.name, link)
        for file in files
        if file.is_file() and file.suffix != ".pyc"
        for link in re.findall(r"\bdocs/[a-z-]+\.(?:md|json)(?:#[a-z0-9-]+)?", file.read_text("utf-8", "ignore"))
    ]

    assert named and [(file, link) for file, link in named if not exists(ROOT, link)] == []
