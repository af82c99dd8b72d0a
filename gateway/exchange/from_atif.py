"""Converts an ATIF trajectory to a session: RUN_IMPORTED, then a transcript for each of its agents."""

import json
import re
import uuid
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from itertools import count, takewhile
from typing import Any, TypedDict, get_args

from wakeline.contracts import agent, atif
from wakeline.contracts.base import Event, digest_of
from wakeline.contracts.cuts import gap
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.models import Role
from wakeline.contracts.session import MAX_GOAL_CHARS, RunImported
from wakeline.event_store.secrets import Secrets, each_text
from wakeline.gateway.exchange.bundles import SessionBundle, check_session
from wakeline.gateway.exchange.files import Value, as_trajectory, at, line_of

SOURCE = "import"
MAX_NAME_CHARS = 200
MAX_EVENT_BYTES = 800_000
CLIP_LENGTHS = (200_000, 50_000, 10_000, 1000, 200)
_AGENT_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")
_RETURN_CODE = re.compile(r"<returncode>(-?[0-9]{1,9})</returncode>")  # How mini-swe-agent begins an observation.


class AgentIds(TypedDict):
    agent_id: str
    task_id: None


def convert(value: Value, secrets: Secrets, now: datetime) -> SessionBundle:
    """Ids come from the content, however it was laid out, so the same run always makes the same session."""
    with at(value.place):
        identity = digest_of(json.dumps(value.data, sort_keys=True).encode())
        original = secrets.mask_data(value.data)
        trajectory = as_trajectory(original)
        run = _Run(identity, min(_times(trajectory), default=now))
        goal = next((atif.text_of(step.message) for step in trajectory.steps if step.source == "user"), "")
        beginning = RunImported(
            goal=clip(goal, MAX_GOAL_CHARS),
            agent=f"{trajectory.agent.name} {trajectory.agent.version}"[:MAX_NAME_CHARS],
            source_id=(trajectory.session_id or trajectory.trajectory_id or "")[:MAX_NAME_CHARS],
            original=run.add_blob(line_of(original)),
        )
        run.record(beginning)
        _Transcript(run, trajectory, run.name_agent("main"), None).record()
        check_session(run.envelopes)
    return SessionBundle(value.place, tuple(run.envelopes), run.blobs)


class _Run:
    def __init__(self, identity: str, time: datetime) -> None:
        self.session_id = f"atif-{identity[:16]}"
        self.time = time
        self.envelopes: list[Envelope] = []
        self.blobs: dict[str, bytes] = {}
        self._namespace = uuid.UUID(identity[-32:])
        self._versions: Counter[str] = Counter()
        self._agent_ids: set[str] = set()

    def add_blob(self, content: bytes) -> str:
        self.blobs[digest := digest_of(content)] = content
        return digest

    def name_agent(self, name: str | None) -> str:
        spares = (f"agent{number}" for number in count(len(self._agent_ids) + 1))
        while name is None or name in self._agent_ids or not _AGENT_ID.fullmatch(name):
            name = next(spares)
        self._agent_ids.add(name)
        return name

    def record(self, event: Event) -> None:
        seq = len(self.envelopes) + 1
        self._versions[event.stream] += 1
        envelope = Envelope(
            seq=seq,
            id=str(uuid.uuid5(self._namespace, str(seq))),
            type=event.WIRE,
            version=event.VERSION,
            time=self.time,
            session_id=self.session_id,
            stream=f"{self.session_id}/{event.stream}",
            stream_version=self._versions[event.stream],
            source=SOURCE,
            causation_id=self.envelopes[-1].id if self.envelopes else None,
            data=fitted(event),
            append_end=seq,
        )
        self.envelopes.append(envelope)


class _Transcript:
    def __init__(self, run: _Run, trajectory: atif.Trajectory, agent_id: str, parent_id: str | None) -> None:
        self._run = run
        self._trajectory = trajectory
        self._who = AgentIds(agent_id=agent_id, task_id=None)
        self._parent_id = parent_id
        self._subagents = list(trajectory.subagent_trajectories or ())
        self._model = (trajectory.agent.model_name or "unknown")[:MAX_NAME_CHARS]
        role: Any = (trajectory.agent.extra or {}).get("role")
        self._role: Role = role if role in get_args(Role) else "coder"
        self._origin: agent.Origin = "task"

    def record(self) -> None:
        steps = self._trajectory.steps
        prompt = list(takewhile(lambda step: step.source == "system" and not step.results, steps))
        self._run.time = steps[0].timestamp or self._run.time
        self._start("\n\n".join(atif.text_of(step.message) for step in prompt))
        for step in steps[len(prompt) :]:
            self._run.time = step.timestamp or self._run.time
            if step.source == "agent":
                self._reply(step)
            elif step.source == "user":
                self._add_message(self._origin, atif.text_of(step.message))
                self._origin = "person"
            else:
                self._add_message("loop", atif.text_of(step.message))
            self._observe(step)
        for subagent in self._subagents:
            self._delegate(subagent, None)

    def _start(self, prompt: str) -> None:
        tools = self._trajectory.agent.tool_definitions or ()
        names = [function.get("name") for tool in tools if isinstance(function := tool.get("function", tool), dict)]
        started = agent.AgentStarted(
            **self._who,
            role=self._role,
            model=self._model,
            workspace_id="",
            system=self._run.add_blob(prompt.encode()),
            tools=self._run.add_blob(json.dumps(tools).encode()),
            tool_names=tuple(name for name in names if isinstance(name, str)),
            context_window=0,
            prefix_tokens=0,
            parent_id=self._parent_id,
        )
        self._run.record(started)

    def _add_message(self, origin: agent.Origin, text: str) -> None:
        if text:
            self._run.record(agent.UserMessage(**self._who, origin=origin, text=text))

    def _reply(self, step: atif.Step) -> None:
        text = atif.text_of(step.message)
        if step.llm_call_count != 0:
            metrics = step.metrics or atif.Metrics()
            replied = agent.ModelReplied(
                **self._who,
                step=step.step_id,
                role=self._role,
                model=(step.model_name or self._model)[:MAX_NAME_CHARS],
                text=text,
                tool_calls=tuple(map(_as_written, step.tool_calls or ())),
                usage=_usage(metrics),
                cost_usd=metrics.cost_usd,
                seconds=0,
            )
            self._run.record(replied)
        if step.reasoning_content:
            self._run.record(agent.Thinking(**self._who, step=step.step_id, text=step.reasoning_content))
        if text:
            self._run.record(agent.AgentMessage(**self._who, step=step.step_id, text=text))

    def _observe(self, step: atif.Step) -> None:
        answers, loose = _match(step)
        for index, (call, results) in enumerate(zip(step.tool_calls or (), answers, strict=True), 1):
            call_id, tool = f"{step.step_id}.{index}", call.function_name[:MAX_NAME_CHARS]
            use = agent.ToolUse(**self._who, call_id=call_id, tool=tool, input=call.arguments, workspace_id=None)
            self._run.record(use)
            for result in results:
                self._add_subagents(result, call_id)
            if results:
                self._run.record(_completed(use, results))
        for result in loose:
            self._add_subagents(result, None)
            self._add_message("loop", atif.text_of(result.content))

    def _add_subagents(self, result: atif.Result, call_id: str | None) -> None:
        for reference in result.subagent_trajectory_ref or ():
            for index, subagent in enumerate(self._subagents):
                if subagent.trajectory_id == reference.trajectory_id:
                    self._delegate(self._subagents.pop(index), call_id)
                    break

    def _delegate(self, subagent: atif.Trajectory, call_id: str | None) -> None:
        name = self._run.name_agent(subagent.trajectory_id)
        if call_id:
            prompt = next((atif.text_of(step.message) for step in subagent.steps if step.source == "user"), "")
            invoked = agent.SubagentInvoked(
                **self._who, call_id=call_id, subagent_id=name, description=subagent.agent.name, prompt=prompt
            )
            self._run.record(invoked)
        _Transcript(self._run, subagent, name, self._who["agent_id"]).record()


def _match(step: atif.Step) -> tuple[list[list[atif.Result]], list[atif.Result]]:
    """Each call's results, and the rest. A result with no call id is matched only if that is unambiguous."""
    calls = step.tool_calls or ()
    answers: list[list[atif.Result]] = [[] for _ in calls]
    by_id: dict[str, list[list[atif.Result]]] = {}
    for call, answer in zip(calls, answers, strict=True):
        by_id.setdefault(call.tool_call_id, []).append(answer)
    loose = []
    for result in step.results:
        if result.source_call_id is None:
            loose.append(result)
        else:
            same_id = by_id[result.source_call_id]
            (same_id.pop(0) if len(same_id) > 1 else same_id[0]).append(result)
    unanswered = [answer for answer in answers if not answer]
    if len(unanswered) not in (1, len(loose)):
        return answers, loose
    for index, result in enumerate(loose):
        unanswered[index % len(unanswered)].append(result)
    return answers, []


def _as_written(call: atif.Call) -> agent.ToolCall:
    arguments = json.dumps(call.arguments, ensure_ascii=False)
    return agent.ToolCall(id=call.tool_call_id, name=call.function_name, arguments=arguments)


def _usage(metrics: atif.Metrics) -> agent.Usage:
    return agent.Usage(
        input_tokens=metrics.prompt_tokens or 0,
        output_tokens=metrics.completion_tokens or 0,
        cache_read_tokens=metrics.cached_tokens or 0,
        cache_write_tokens=max(_number(metrics.extra, "cache_creation_input_tokens") or 0, 0),
    )


def _completed(use: agent.ToolUse, results: list[atif.Result]) -> agent.ToolCompleted:
    output = "\n".join(atif.text_of(result.content) for result in results)
    extra = results[-1].extra or {}
    exit_code = int(found[1]) if (found := _RETURN_CODE.match(output)) else _number(extra, "exit_code")
    return agent.ToolCompleted(
        agent_id=use.agent_id,
        task_id=None,
        call_id=use.call_id,
        tool=use.tool,
        output=output,
        is_error=extra.get("is_error", bool(exit_code)) is True,
        exit_code=exit_code,
    )


def _number(extra: atif.Extra | None, key: str) -> int | None:
    value = (extra or {}).get(key)
    return value if type(value) is int and abs(value) < 2**31 else None


def _times(trajectory: atif.Trajectory) -> Iterator[datetime]:
    yield from (step.timestamp for step in trajectory.steps if step.timestamp)
    for subagent in trajectory.subagent_trajectories or ():
        yield from _times(subagent)


def fitted(event: Event) -> dict[str, Any]:
    """The event's data, with its longest texts clipped if it would not fit in an append."""
    whole = event.model_dump_json()
    if len(whole.encode()) <= MAX_EVENT_BYTES:
        return dict(json.loads(whole))
    for length in CLIP_LENGTHS:
        data = each_text(json.loads(whole), partial(clip, length=length))
        if len(line_of(data)) <= MAX_EVENT_BYTES:
            return dict(data)
    raise ValueError(f"one {event.WIRE} is over {MAX_EVENT_BYTES:,} bytes, even with its texts clipped")


def clip(text: str, length: int) -> str:
    if len(text) <= length:
        return text
    return f"{text[: length // 2]}\n{gap(len(text) - length)}\n{text[-length // 2 :]}"
