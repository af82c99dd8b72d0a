"""HTML as Markdown, with its links and code. This runs in a process of its own, so it imports little."""

import re
from contextlib import suppress
from urllib.parse import urljoin

from bs4 import BeautifulSoup, ParserRejectedMarkup, Tag
from markdownify import ATX, MarkdownConverter

_UNREAD = ("script", "style", "template", "svg", "iframe")
_BLOCKS = ("p", "li", "tr", "dt", "dd", "div", "pre")
_CODE_OR_BLANK_LINES = re.compile(r"(?s)(```.*?```)|\n{3,}")
_LANGUAGE = re.compile(r"\blang(?:uage)?-([\w+#-]+)")


def as_markdown(html: str, url: str) -> str:
    # Without a tag, Beautiful Soup warns that it may have been given a file's name.
    try:
        soup = BeautifulSoup(f"<!---->{html}", "html.parser")
    except ParserRejectedMarkup:
        return html
    for unread in soup.find_all(_UNREAD):
        unread.extract()
    for image in soup.find_all("img"):
        image.replace_with(str(image.get("alt", "")))
    base = soup.find("base", href=True)
    url = (base and _absolute(url, base)) or url
    links = soup.find_all("a", href=True)
    for link in links:
        link.attrs = {"href": link["href"] if str(link["href"]).startswith("#") else _absolute(url, link)}
    if soup.title:
        soup.title.name = "p"
    # An escaped underscore would spoil a name that is copied, and hide a secret from the mask.
    converter = MarkdownConverter(
        heading_style=ATX, escape_underscores=False, escape_asterisks=False, code_language_callback=_language
    )
    try:
        text = converter.convert_soup(soup)
    except RecursionError:
        # Tags that are never closed, as HTML allows for list items, nest without end.
        for link in links:
            link.append(f" <{link['href']}>")
        for block in soup.find_all(_BLOCKS):
            block.insert(0, "\n")
        text = soup.get_text()
    return _CODE_OR_BLANK_LINES.sub(lambda found: found[1] or "\n\n", text).strip()


def _absolute(url: str, tag: Tag) -> str:
    with suppress(ValueError):
        if not (found := urljoin(url, str(tag["href"]).strip())).lower().startswith(("javascript:", "data:")):
            return found
    return ""


def _language(block: Tag) -> str:
    classes = " ".join(name for tag in (block, block.code) if tag for name in tag.get_attribute_list("class"))
    return found[1] if (found := _LANGUAGE.search(classes)) else ""
