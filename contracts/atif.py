"""ATIF, the Agent Trajectory Interchange Format (Harbor's RFC 0001), as far as Wakeline reads and writes it.

Fields that are not declared here are ignored, so that a later minor version still opens.
"""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from wakeline.contracts.base import Message

WRITTEN_VERSION = "ATIF-v1.7"
"""The oldest that holds what is written, since readers refuse a version they do not know. v1.8 adds only audio."""

Count = Annotated[int, Field(ge=0, lt=2**40)]
Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Extra = dict[str, JsonValue]


class Media(Message):
    media_type: str
    path: str


class ContentPart(Message):
    type: str
    text: str | None = None
    source: Media | None = None


Content = str | tuple[ContentPart, ...]


def text_of(content: Content | None) -> str:
    """An image or a sound is named in its place, and never opened."""
    if content is None or isinstance(content, str):
        return content or ""
    return "\n".join(f"[{part.type}: {part.source.path}]" if part.source else part.text or "" for part in content)


class Call(Message):
    tool_call_id: str
    function_name: str
    arguments: dict[str, JsonValue]
    extra: Extra | None = None


class SubagentRef(Message):
    trajectory_id: str | None = None
    trajectory_path: str | None = None


class Result(Message):
    source_call_id: str | None = None
    content: Content | None = None
    subagent_trajectory_ref: tuple[SubagentRef, ...] | None = None
    extra: Extra | None = None


class Observation(Message):
    results: tuple[Result, ...]


class Metrics(Message):
    prompt_tokens: Count | None = None
    """All of them, cached or not."""
    completion_tokens: Count | None = None
    cached_tokens: Count | None = None
    cost_usd: Dollars | None = None
    extra: Extra | None = None


class Step(Message):
    step_id: int
    timestamp: datetime | None = None
    source: Literal["system", "user", "agent"]
    model_name: str | None = None
    message: Content
    reasoning_content: str | None = None
    tool_calls: tuple[Call, ...] | None = None
    observation: Observation | None = None
    metrics: Metrics | None = None
    is_copied_context: bool | None = None
    llm_call_count: Count | None = None
    """0 for a step that the agent's own code took."""
    extra: Extra | None = None

    @property
    def results(self) -> tuple[Result, ...]:
        return self.observation.results if self.observation else ()

    @field_validator("timestamp", mode="before")
    @classmethod
    def _in_utc(cls, value: Any) -> datetime | None:
        if value is None:
            return None
        try:
            time = value if isinstance(value, datetime) else datetime.fromisoformat(value)
            return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"{str(value)[:60]!r} is not an ISO 8601 time") from error

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.source != "agent" and (self.tool_calls or self.metrics or self.reasoning_content):
            raise ValueError(f"a {self.source} step cannot have tool calls, metrics or reasoning")
        known = {None, *(call.tool_call_id for call in self.tool_calls or ())}
        for result in self.results:
            if result.source_call_id not in known:
                raise ValueError(f"a result is for the call {result.source_call_id!r:.80}, which is not in its step")
        return self


class Agent(Message):
    name: str
    version: str
    model_name: str | None = None
    tool_definitions: tuple[dict[str, JsonValue], ...] | None = None
    extra: Extra | None = None


class FinalMetrics(Message):
    total_prompt_tokens: Count | None = None
    total_completion_tokens: Count | None = None
    total_cached_tokens: Count | None = None
    total_cost_usd: Dollars | None = None
    """With the cost of its subagents."""
    total_steps: Count | None = None


class Trajectory(Message):
    schema_version: str = WRITTEN_VERSION
    session_id: str | None = None
    trajectory_id: str | None = None
    agent: Agent
    steps: tuple[Step, ...]
    notes: str | None = None
    final_metrics: FinalMetrics | None = None
    extra: Extra | None = None
    subagent_trajectories: tuple["Trajectory", ...] | None = None

    @field_validator("schema_version")
    @classmethod
    def _is_readable(cls, version: str) -> str:
        if not version.startswith("ATIF-v1."):
            raise ValueError(f"this Wakeline reads ATIF-v1.x, not {version[:60]!r}")
        return version

    @field_validator("steps")
    @classmethod
    def _are_all_there(cls, steps: tuple[Step, ...]) -> tuple[Step, ...]:
        if not steps:
            raise ValueError("there are none")
        for number, step in enumerate(steps, 1):
            if step.step_id != number:
                raise ValueError(f"step {number} has the step_id {step.step_id}, so one is missing or out of order")
        return steps
