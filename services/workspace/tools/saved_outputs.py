"""The files that hold long output. They are masked before they are written, so no way of reading one shows a secret."""

import asyncio
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from wakeline.contracts.agent import ToolUse
from wakeline.contracts.base import Refused
from wakeline.event_store.client import Log
from wakeline.services.kit.failures import SAVED, SAVED_FOLDER, clip_output
from wakeline.services.workspace.inside.capture import SAVED_END_BYTES
from wakeline.services.workspace.sandboxes import output
from wakeline.services.workspace.sandboxes.sandbox import Declined, Sandbox

MAX_FILE_BYTES = 10_000_000
"""What Read and Grep take."""
MAX_NAMED = 3
_NAME = re.compile(rf"/{SAVED_FOLDER}/((?:[0-9a-f]{{8}}|job\d+|check-[0-9a-f]{{8}})\.log)")
_WHY_GONE = "saved outputs stay in one sandbox until it restarts, and the oldest go when there are many"


@dataclass(frozen=True)
class SavedOutputs:
    sandbox: Sandbox
    log: Log
    scratch: str
    of_checks: Mapping[str, str]
    """The blob for each name of a check's output."""

    async def save(self, job: str, name: str, known: output.Output) -> str:
        """Returns the line that names the file."""
        kept, path = await self.sandbox.more_output(job, known), self._path(f"{name}.log")
        text = await asyncio.to_thread(output.text_of, kept, self.log.secrets)
        held = f"{SAVED_END_BYTES >> 20} MB of each end, and the failures between" if kept.omitted else "all of it"
        if len(content := text.encode()) > MAX_FILE_BYTES:  # Each byte that is not text has become three.
            content = (await asyncio.to_thread(clip_output, text, MAX_FILE_BYTES // 4)).encode()
            held = "its ends and its failures"
        try:
            await self.sandbox.ask("save_output", content, path=path)
        except Declined as declined:
            return f"[The rest of this output could not be saved: {declined}.]"
        return f"{SAVED}{path} ({held}).]"

    async def provide(self, use: ToolUse) -> list[str]:
        """Writes the checks' outputs that a call names, before it runs. Returns notes on files that are not there."""
        named, notes = " ".join(str(use.input.get(each, "")) for each in ("file_path", "path", "command")), []
        for name in sorted(set(_NAME.findall(named)))[:MAX_NAMED]:
            if name in self.of_checks:
                with suppress(Refused, Declined):
                    await self.sandbox.ask(
                        "save_output", await self.log.get(self.of_checks[name]), path=self._path(name)
                    )
            if not json.loads(await self.sandbox.ask("stamps", patterns=[path := self._path(name)])):
                notes.append(f"[{path} is gone: {_WHY_GONE}. Run its command again.]")
            elif path not in named and f"/tmp/{SAVED_FOLDER}/{name}" in named:
                notes.append(f"[Here, that file is {path}.]")
        return notes

    def _path(self, name: str) -> str:
        return f"{self.scratch}/{SAVED_FOLDER}/{name}"
