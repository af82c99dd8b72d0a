"""The handler of each tool that a workspace serves. `HANDLERS` maps a tool's argument class to its handler."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from wakeline.contracts.base import Refused
from wakeline.contracts.tools.base import Tool
from wakeline.contracts.tools.submissions import Finish
from wakeline.contracts.tools.workspace import Bash, Edit, Glob, Grep, Monitor, Read, Write
from wakeline.event_store.client import Log
from wakeline.event_store.images import image_format, prepare_image, store_image
from wakeline.event_store.secrets import Secrets
from wakeline.services.workspace.sandboxes.sandbox import Declined, Sandbox
from wakeline.services.workspace.snapshots.placeholders import Placeholders
from wakeline.services.workspace.snapshots.unmasking import MaskedFile, MaskError
from wakeline.services.workspace.tools import edits, notebook_pages, notebooks, text_files
from wakeline.services.workspace.tools.results import MAX_OUTPUT_CHARS, ToolOutput
from wakeline.services.workspace.tools.shell import Shell
from wakeline.services.workspace.tools.text_files import ToolError

MAX_RESULTS = 300
MAX_RESULT_CHARS = 400
MAX_KEY_FILES = 20
MAX_SUGGESTIONS = 3
_NAMES_A_ROUTE = re.compile(r"/[\[(]")
"""As in `app/[locale]/(shop)`, which as a regular expression does not match itself."""
_BASE64_ROW = re.compile(
    r"""(?P<path>.+?)(?P<sign>[:-])(?P<number>\d+)(?P=sign)(?P<line>[ \t"'#]*[A-Za-z0-9+/]{4,}=*(\\n)?["',;+ ]*)"""
)


@dataclass(frozen=True)
class Toolbox:
    log: Log
    sandbox: Sandbox
    shell: Shell
    secrets: Secrets
    checkout: Path
    root: Path
    """The files' path as commands see it: the checkout's own in a sandbox, and a copy's with `--sandbox none`."""
    placeholders: Placeholders

    async def use(self, tool: Tool) -> ToolOutput:
        try:
            return await HANDLERS[type(tool)](self, tool)
        except (ToolError, MaskError, Declined) as error:
            path = getattr(tool, "file_path", None) or getattr(tool, "path", None)
            return ToolOutput(f"{text_files.shortened(path, 500)}: {error}" if path else str(error), is_error=True)

    async def _read(self, tool: Read) -> ToolOutput:
        content = await self._content(tool.file_path)
        if notebooks.is_notebook(tool.file_path):
            return ToolOutput(await asyncio.to_thread(notebook_pages.page, content, tool, self.secrets))
        if image_format(content) is None:
            lines = text_files.lines_of(content, self.secrets)
            return ToolOutput(text_files.numbered(lines, tool.offset, tool.limit, tool.column))
        try:
            prepared = await asyncio.to_thread(prepare_image, content)
        except Refused as refused:
            raise ToolError(refused.detail) from refused
        image = await store_image(self.log, prepared, tool.file_path)
        # The digest tells a new screenshot from a repeated one, also for the guardian, which reads only text.
        return ToolOutput(
            f"{image.name} is an image of {prepared.dimensions} (id {image.digest[:8]}).", images=(image,)
        )

    async def _write(self, tool: Write) -> ToolOutput:
        path = self.sandbox_path(tool.file_path)
        try:
            previous = await self.sandbox.ask("read", path=path)
        except Declined:
            # If the path is at fault, the write says so.
            previous = b""
        if b"\0" not in previous:
            text_files.refuse_partial_content(text_files.lines_of(previous, self.secrets), tool.content)
        if notebooks.is_notebook(tool.file_path):
            notebook_pages.refuse_as_content(tool.content)
        content = MaskedFile(previous, self.secrets).unmasked(text_files.rewritten(previous, tool.content))
        await self._save(path, previous, content)
        notes = await asyncio.to_thread(edits.notes_on_rewrite, tool.file_path, previous, content, self.secrets)
        return ToolOutput("\n".join([f"Wrote {len(content):,} bytes to {tool.file_path}.", *notes]))

    async def _edit(self, tool: Edit) -> ToolOutput:
        previous = await self._content(tool.file_path)
        content, report = await asyncio.to_thread(edits.edited, previous, tool, self.secrets)
        await self._save(self.sandbox_path(tool.file_path), previous, content)
        return ToolOutput(report)

    async def _content(self, path: str) -> bytes:
        try:
            return await self.sandbox.ask("read", path=self.sandbox_path(path))
        except Declined as declined:
            name = re.sub(r"[][{}*?]", r"\\\g<0>", Path(path).name)
            if declined.missing and name and (found := await self.sandbox.ask("glob", path=".", pattern=name)):
                others = found.decode(errors="replace").split("\n")[:MAX_RESULTS]
                nearest = get_close_matches(path[-500:], others, MAX_SUGGESTIONS, cutoff=0)
                raise ToolError(f"{declined}. Files of that name: {', '.join(nearest)}") from declined
            raise

    async def _save(self, path: str, previous: bytes, content: bytes) -> None:
        if mark := await asyncio.to_thread(self.placeholders.find_new, content, lambda: previous):
            raise ToolError(
                f"Nothing was written. {mark} is not text of a file: Wakeline showed it in place of other text, which "
                "this would lose. Change only the part that you mean to with Edit, or copy with cp or a redirection."
            )
        await self.sandbox.ask("write", content, path=path)

    async def _glob(self, tool: Glob) -> ToolOutput:
        found = await self.sandbox.ask(
            "glob", path=self.sandbox_path(tool.path), pattern=self.sandbox_path(tool.pattern)
        )
        return ToolOutput(self._listed(found)) if found else ToolOutput("No files match.", kind="no_match")

    async def _grep(self, tool: Grep) -> ToolOutput:
        found = await self.sandbox.ask(
            "grep",
            path=self.sandbox_path(tool.path),
            glob=tool.glob,
            pattern=tool.pattern,
            flags=re.IGNORECASE if tool.ignore_case else 0,
            context=tool.context,
            limit=MAX_RESULTS + 1,
        )
        if not found and _NAMES_A_ROUTE.search(tool.pattern):
            return await self._grep(tool.model_copy(update={"pattern": re.escape(tool.pattern)}))
        found = await _masked_hits(found, self.sandbox, self.secrets)
        return ToolOutput(self._listed(found)) if found else ToolOutput("No matches.", kind="no_match")

    async def _finish(self, _: Finish) -> ToolOutput:
        await self.sandbox.ask("stop_all")
        return ToolOutput("Your work is handed in.")

    def sandbox_path(self, path: str | None) -> str:
        if path and Path(path).is_relative_to(self.checkout) and not Path(path).is_relative_to(self.root):
            return str(self.root / Path(path).relative_to(self.checkout))
        return path or "."

    def _listed(self, found: bytes) -> str:
        lines = self.secrets.mask(found.decode(errors="replace")).split("\n")
        text = "\n".join(text_files.shortened(line, MAX_RESULT_CHARS) for line in lines[:MAX_RESULTS])
        if len(lines) <= MAX_RESULTS and len(text) <= MAX_OUTPUT_CHARS:
            return text
        return text[:MAX_OUTPUT_CHARS].rpartition("\n")[0] + "\n[There are more. Narrow the pattern or the path.]"


HANDLERS: dict[type[Tool], Callable[[Toolbox, Any], Awaitable[ToolOutput]]] = {
    Bash: lambda toolbox, tool: toolbox.shell.bash(tool),
    Monitor: lambda toolbox, tool: toolbox.shell.monitor(tool),
    Read: Toolbox._read,
    Write: Toolbox._write,
    Edit: Toolbox._edit,
    Glob: Toolbox._glob,
    Grep: Toolbox._grep,
    Finish: Toolbox._finish,
}


async def _masked_hits(found: bytes, sandbox: Sandbox, secrets: Secrets) -> bytes:
    """Grep's hits, masked as they are in their files. One line of a private key need not look like one by itself."""
    rows = found.decode(errors="replace").split("\n")
    files: dict[str, list[str]] = {}
    for index, row in enumerate(rows):
        hit = _BASE64_ROW.fullmatch(row) if len(row) < 1000 else None
        if hit is None:
            continue
        if hit["path"] not in files and len(files) < MAX_KEY_FILES:
            files[hit["path"]] = []
            with suppress(Declined):
                if b"-END " in (content := await sandbox.ask("read", path=hit["path"])):
                    files[hit["path"]] = secrets.mask(content.decode("utf-8-sig", errors="replace")).split("\n")
        for line in files.get(hit["path"], [])[int(hit["number"]) - 1 :][:1]:
            rows[index] = row[: hit.start("line")] + line.removesuffix("\r")
    return "\n".join(rows).encode()
