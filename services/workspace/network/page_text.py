"""A downloaded page as text: HTML becomes Markdown, with its links and code, and other text stays as it is."""

import re
from contextlib import suppress
from urllib.parse import urljoin

from bs4 import BeautifulSoup, ParserRejectedMarkup, Tag
from bs4.dammit import EncodingDetector
from markdownify import ATX, MarkdownConverter

from wakeline.services.workspace.network.downloads import DownloadError, Page

_HTML = ("text/html", "application/xhtml+xml")
_STARTS_AS_HTML = re.compile(rb"(?i)\s*<(!doctype html|html)\b")
_UNREAD = ("script", "style", "template", "svg", "iframe")
_BLOCKS = ("p", "li", "tr", "dt", "dd", "div", "pre")
_CODE_OR_BLANK_LINES = re.compile(r"(?s)(```.*?```)|\n{3,}")
_LANGUAGE = re.compile(r"\blang(?:uage)?-([\w+#-]+)")
_AS_BROWSERS_READ = dict.fromkeys(("iso-8859-1", "latin1", "us-ascii", "ascii"), "cp1252") | {"gb2312": "gb18030"}


def text_of(page: Page) -> str:
    """Blocks."""
    is_html = page.media_type in _HTML or (not page.media_type and bool(_STARTS_AS_HTML.match(page.content)))
    text = _decoded(page, is_html)
    if text is None or "\0" in text:
        raise DownloadError(f"it is a binary file of {len(page.content):,} bytes")
    with suppress(ParserRejectedMarkup):
        return _as_markdown(text, page.url) if is_html else text
    return text


def _decoded(page: Page, is_html: bool) -> str | None:
    content, by_its_mark = EncodingDetector.strip_byte_order_mark(page.content)
    for charset in filter(None, [by_its_mark, page.charset, EncodingDetector.find_declared_encoding(content, is_html)]):
        with suppress(LookupError, ValueError):
            return content.decode(_AS_BROWSERS_READ.get(charset, charset), errors="replace")
    with suppress(UnicodeDecodeError):
        return content.decode()
    return content.decode("cp1252", errors="replace") if page.media_type.startswith("text/") else None


def _as_markdown(html: str, url: str) -> str:
    # Without a tag, Beautiful Soup warns that it may have been given a file's name.
    soup = BeautifulSoup(f"<!---->{html}", "html.parser")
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
