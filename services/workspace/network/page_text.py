"""A downloaded page as text: HTML becomes Markdown, with its links and code, and other text stays as it is."""

import asyncio
import os
import re
from contextlib import suppress

from bs4.dammit import EncodingDetector

from wakeline.event_store.helper_process import HelperFailed, HelperProcess
from wakeline.services.workspace.network.downloads import DownloadError, Page
from wakeline.services.workspace.network.html_to_markdown import as_markdown

CONVERSION_SECONDS = 30
_HTML = ("text/html", "application/xhtml+xml")
_STARTS_AS_HTML = re.compile(rb"(?i)\s*<(!doctype html|html)\b")
_AS_BROWSERS_READ = dict.fromkeys(("iso-8859-1", "latin1", "us-ascii", "ascii"), "cp1252") | {"gb2312": "gb18030"}


async def text_of(page: Page) -> str:
    is_html = page.media_type in _HTML or (not page.media_type and bool(_STARTS_AS_HTML.match(page.content)))
    text = _decoded(page, is_html)
    if text is None or "\0" in text:
        raise DownloadError(f"it is a binary file of {len(page.content):,} bytes")
    return await _converted(text, page.url) if is_html else text


async def _converted(html: str, url: str) -> str:
    """Some markup takes the parser hours. A thread could not be stopped, and would slow every other agent."""
    helper = HelperProcess("the page converter", os.environ)
    try:
        return await asyncio.wait_for(helper.call(as_markdown, html, url), CONVERSION_SECONDS)
    except TimeoutError:
        raise DownloadError(f"its HTML could not be made into text within {CONVERSION_SECONDS} s") from None
    except HelperFailed as error:
        raise DownloadError(f"its HTML could not be made into text ({error})") from error
    finally:
        await helper.stop()


def _decoded(page: Page, is_html: bool) -> str | None:
    content, by_its_mark = EncodingDetector.strip_byte_order_mark(page.content)
    for charset in filter(None, [by_its_mark, page.charset, EncodingDetector.find_declared_encoding(content, is_html)]):
        with suppress(LookupError, ValueError):
            return content.decode(_AS_BROWSERS_READ.get(charset, charset), errors="replace")
    with suppress(UnicodeDecodeError):
        return content.decode()
    return content.decode("cp1252", errors="replace") if page.media_type.startswith("text/") else None
