"""Turns one turn's ACP updates into the entries of an agent's transcript, in the order that they happened. No I/O."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from wakeline.contracts.agent import (
    AgentMessage,
    AgentStarted,
    ModelReplied,
    Thinking,
    ToolCompleted,
    ToolUse,
    Usage,
    exit_code_line,
)
from wakeline.contracts.base import Event
from wakeline.services.coder.outside.storable import Storable
from wakeline.services.coder.outside.tool_names import NamedCall, is_of_our_tools, may_write, named, relative
from wakeline.services.coder.outside.updates import FINAL, LongText, ReportedCall, text_of

UNREPORTED = "Changes"
"""The tool of a step that stands for changes which no call accounts for."""
MAX_OPEN_CALLS = 100
Speech = Literal["thinking", "text"]
_SPEECH: dict[str, Speech] = {"agent_thought_chunk": "thinking", "agent_message_chunk": "text"}


class Chunk(NamedTuple):
    """Words to show at once. They are stored later, whole."""

    step: int
    kind: Speech
    text: str


class Result(NamedTuple):
    """A result that the workspace records, with a snapshot."""

    use: ToolUse
    result: ToolCompleted
    only_if_changed: bool = False


Entry = Event | Chunk | Result


@dataclass
class _OpenCall:
    step: int
    started: float
    report: ReportedCall = field(default_factory=ReportedCall)
    announcement: int | None = None
    """A hash of its `tool_call` update."""
    use: ToolUse | None = None
    is_changing: bool = True


class Transcript:
    """Each method adds to `entries`.

    A proxied agent's step is a call of its model. Any other agent begins a step with whatever follows a result.
    """

    def __init__(
        self, start: AgentStarted, folder: str, storable: Storable, after: tuple[int, int], *, is_proxied: bool
    ) -> None:
        self.entries: list[Entry] = []
        self.last_words = ""
        self.has_failed = False
        self.latest = ""
        """The agent's id for the call that it last spoke of."""
        self._start, self._folder, self._storable, self._is_proxied = start, folder, storable, is_proxied
        self._who: dict[str, Any] = {"agent_id": start.agent_id, "task_id": start.task_id}
        self._last_step = self._answered = after[0]
        self._indexes = Counter(dict([after]))
        self._in_flight: list[int] = []
        self._is_step_over = True
        self._words: dict[tuple[int, Speech], LongText] = {}
        self._message_id: object = None
        self._open: dict[str, _OpenCall] = {}
        self._closed: dict[str, int | None] = {}
        self._plan: object = None
        self._dropped = 0

    @property
    def running(self) -> set[str]:
        """By the agent's own ids."""
        return {key for key, call in self._open.items() if call.use or call.report.text("status") == "in_progress"}

    def update(self, update: Mapping[str, Any], now: float, *, is_flooded: bool = False) -> None:
        match update:
            case {"sessionUpdate": str(kind), "content": content} if kind in _SPEECH:
                self._hear(_SPEECH[kind], text_of(content), update.get("messageId"))
            case {"sessionUpdate": "tool_call" | "tool_call_update", "toolCallId": str(key) | int(key)}:
                if not is_flooded or str(key) in self._open:
                    self._follow(str(key), update, now)
                elif update["sessionUpdate"] == "tool_call":
                    self._dropped += 1
            case {"sessionUpdate": "plan", "entries": list(entries)} if not is_flooded:
                self._follow_plan(entries)
            case {"_meta": {"codex": {"threadStatus": {"type": "systemError" | "active" as status}}}}:
                self.has_failed = status == "systemError"

    def tick(self) -> None:
        """Not every agent says when a call starts, so the first that waits counts as started once it stays the same."""
        for call in self._open.values():
            is_next = not (call.is_changing or self._in_flight or self.running)
            if is_next or call.report.text("status") == "in_progress":
                self._begin(call)
            call.is_changing = False

    def permit(self, key: str) -> None:
        """This call is about to run."""
        if call := self._open.get(key):
            self._begin(call)

    def begin_model_call(self) -> int:
        if not self._in_flight:
            self._store_words()
        self._last_step += 1
        self._in_flight.append(self._last_step)
        return self._last_step

    def end_model_call(self, step: int) -> None:
        self._in_flight.remove(step)
        self._answered = step

    def own_call(self) -> str:
        """The id for a call of one of Wakeline's tools."""
        self._look_for_changes()
        call_id = self._call_id(self._step)
        self._is_step_over = True
        return call_id

    def wrote(self, path: str, text: str) -> None:
        path = relative(path, self._folder)
        if not any(may_write(call.report, path, self._folder) for call in self._open.values()):
            use = self._use(NamedCall("Write", {"file_path": path, "content": text}), self._step)
            self._end(Result(use, use.result(f"Wrote {use.input['file_path']}.")))

    def end_turn(self, now: float) -> None:
        for key in list(self._open):
            self._close(key, now)
        self._look_for_changes()

    @property
    def _step(self) -> int:
        if self._is_proxied:
            return self._in_flight[-1] if self._in_flight else self._answered
        return self._last_step + self._is_step_over

    def _enter(self, step: int) -> None:
        """Limits and the guardian count an agent's steps by its model's replies."""
        if step > self._last_step:
            free = {"usage": Usage(), "cost_usd": 0, "seconds": 0, "text": "", "tool_calls": (), "no_call": True}
            self.entries.append(ModelReplied(**self._who, **free, step=step, role="coder", model=self._start.model))
            self._last_step, self._is_step_over = step, False

    def _hear(self, kind: Speech, text: str, message_id: object) -> None:
        if not text:
            return
        step = next(iter(self._words))[0] if self._words else self._step
        if (step, kind) in self._words and message_id != self._message_id:
            text = f"\n\n{text}"
        self._message_id = message_id
        self._words.setdefault((step, kind), LongText()).add(text)
        self.entries.append(Chunk(step, kind, text))

    def _store_words(self) -> None:
        for (step, kind), words in self._words.items():
            if text := self._storable.text(str(words)).strip():
                self._enter(step)
                self.entries.append((AgentMessage if kind == "text" else Thinking)(**self._who, step=step, text=text))
                self.last_words = text if kind == "text" else self.last_words
        self._words.clear()

    def _follow(self, key: str, update: Mapping[str, Any], now: float) -> None:
        announcement = _hash_of(update) if update["sessionUpdate"] == "tool_call" else None
        self.latest = key
        if key in self._closed:
            earlier = self._closed[key]
            is_repeat = announcement == earlier and update.get("status") in FINAL
            # Anything else announces a new call under an old id.
            if announcement is None or earlier is None or is_repeat:
                return
            del self._closed[key]
        if key not in self._open and len(self._open) >= MAX_OPEN_CALLS:
            self._close(next(iter(self._open)), now)
        call = self._open.setdefault(key, _OpenCall(self._step, now))
        call.announcement, call.is_changing = call.announcement or announcement, True
        call.report.merge(update)
        if is_of_our_tools(call.report, self._start.tool_names):
            self._closed[key] = self._open.pop(key).announcement
        elif call.report.is_over and call.report.is_described:
            self._close(key, now)
        elif (call.report.text("status"), call.report.text("kind")) == ("in_progress", "execute"):
            self._begin(call)

    def _begin(self, call: _OpenCall) -> None:
        if not call.use and call.report.is_described and not call.report.lacks_input:
            call.use = self._use(named(call.report, self._folder), call.step if self._is_proxied else self._step)

    def _close(self, key: str, now: float) -> None:
        call = self._open.pop(key)
        self._closed[key] = call.announcement
        self._begin(call)
        if call.use:
            self._end(Result(call.use, self._result(call.use, call.report, now - call.started)))

    def _result(self, use: ToolUse, report: ReportedCall, seconds: float) -> ToolCompleted:
        output, status = self._storable.output(report.output), report.text("status")
        code = report.exit_code if use.tool == "Bash" else None
        fields = {"exit_code": code, "seconds": round(seconds, 3), "is_error": status == "failed" and not code}
        if status not in ("completed", "failed"):
            return use.result(f"{output}\n[The agent reported no result.]".lstrip(), **fields, interrupted=True)
        if output or use.tool == "Bash":
            return use.result(output + ("" if code is None else exit_code_line(code)), **fields)
        # Gemini CLI does not show what it read. Were all such results alike, the guardian would see no progress.
        subject = use.input.get("file_path") or report.text("title")
        return use.result(self._storable.text(f"{use.tool} {subject}: {status}."), **fields, output_kind="receipt")

    def _follow_plan(self, entries: list[Any]) -> None:
        todos = [
            {"content": text_of(each.get("content")), "status": _todo_status(each.get("status"))}
            for each in entries
            if isinstance(each, dict)
        ]
        if todos and todos != self._plan:
            self._plan = todos
            use = self._use(NamedCall("TodoWrite", {"todos": todos}), self._step, is_in_workspace=False)
            self._end(use.result("Recorded.", output_kind="receipt"))

    def _look_for_changes(self) -> None:
        self._store_words()
        if self._dropped:
            use = self._use(NamedCall(UNREPORTED, {}), self._step)
            self._end(Result(use, use.result(f"{self._dropped:,} of its calls came too fast to be recorded.")))
            self._dropped = 0
        elif not self.running:
            step = self._step if self._is_proxied else self._last_step
            use = self._reported(
                NamedCall(UNREPORTED, {}), f"{step}.{self._next_index(step)}", self._start.workspace_id
            )
            self.entries.append(Result(use, use.result("Files changed outside any call."), only_if_changed=True))

    def _use(self, call: NamedCall, step: int, *, is_in_workspace: bool = True) -> ToolUse:
        use = self._reported(call, self._call_id(step), self._start.workspace_id if is_in_workspace else None)
        self.entries.append(use)
        return use

    def _reported(self, call: NamedCall, call_id: str, workspace_id: str | None) -> ToolUse:
        tool, given = self._storable.text(call.tool), self._storable.input(call.input)
        return ToolUse(**self._who, call_id=call_id, tool=tool, input=given, workspace_id=workspace_id, reported=True)

    def _call_id(self, step: int) -> str:
        self._store_words()
        self._enter(step)
        return f"{step}.{self._next_index(step)}"

    def _next_index(self, step: int) -> int:
        self._indexes[step] += 1
        return self._indexes[step]

    def _end(self, result: Result | ToolCompleted) -> None:
        self._store_words()
        self.entries.append(result)
        self._is_step_over = True


def _hash_of(update: Mapping[str, Any]) -> int:
    return hash(tuple(text_of(update.get(key)) for key in ("title", "kind", "status")))


def _todo_status(status: object) -> object:
    return status if status in ("in_progress", "completed") else "pending"
