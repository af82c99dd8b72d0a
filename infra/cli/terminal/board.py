"""Sessions, tasks, agents and cost, laid out as tables."""

from collections.abc import Sequence
from datetime import UTC, datetime

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from wakeline.cli.terminal.live import LastLines, Replies
from wakeline.cli.terminal.screen import TONE_STYLES, one_line, styled
from wakeline.contracts.gateway import (
    AgentView,
    Discovery,
    RunningCommand,
    SessionSummary,
    SessionView,
    Spend,
    TaskView,
)
from wakeline.contracts.live import LiveFrame
from wakeline.gateway.views.wording import (
    cached_share,
    cost_of,
    counted,
    dollars,
    spaced,
    tokens_of,
    tone_of,
)


def style_of(state: str) -> str:
    return {**TONE_STYLES, "busy": "cyan"}.get(tone_of(state), "dim")


def heading(session: SessionSummary) -> Text:
    repository = session.repository
    return Text.assemble(
        styled(f"Session {session.session_id}", "bold"),
        styled(f" on {repository.location} ({repository.base_name})\n" if repository else " (imported)\n"),
        f"Goal: {one_line(session.title, 300)}",
    )


def people(session: SessionSummary) -> Text:
    # To deliver what it has finished, a stopped session is resumed by whoever cancels it.
    resumed_by = None if session.label == "cancelled" else session.resumed_by
    acts = (("Started", session.started_by), ("Last resumed", resumed_by))
    return styled(" ".join(f"{verb} by {one_line(by)}." for verb, by in acts if by), "dim")


def board(session: SessionView, replies: Replies | None = None) -> RenderableType:
    parts: list[RenderableType] = [Text()]
    if session.earlier_tasks:
        parts.append(styled(f"Follows {counted(len(session.earlier_tasks), 'earlier task')}.", "dim"))
    if tasks := [task for task in session.tasks if task.task_id not in session.earlier_tasks]:
        parts.append(_task_table(tasks))
    parts += [activity(agent, replies.of(agent) if replies else None) for agent in session.agents if agent.activity]
    parts += [Text(f"  {running(each)}", "cyan", no_wrap=True, overflow="ellipsis") for each in session.running]
    return Group(*parts, styled(spending(session.spend) + _allowance(session), "dim"))


def running(command: RunningCommand) -> str:
    seconds = max((datetime.now(UTC) - command.since).total_seconds(), 0)
    return f"Running for {seconds:.0f} s: {one_line(command.command, 200)}"


def activity(agent: AgentView, reply: LiveFrame | None) -> RenderableType:
    who = f"{agent.role} {agent.task_id or ''}".strip()
    doing = "writing" if reply and reply.text else one_line(agent.activity or "")
    line = Text.assemble(styled(f"  {who}: ", "cyan"), doing, no_wrap=True, overflow="ellipsis")
    return Group(line, LastLines(reply)) if reply else line


def discovery_entry(discovery: Discovery) -> Text:
    why = {"proposed": f", as {discovery.note}", "joined": f" {discovery.same_as}"}.get(discovery.status, "")
    facts = f"{spaced(discovery.type)}, found in {discovery.task_id}; {discovery.status}{why}"
    return Text.assemble(
        styled(f"{discovery.discovery_id}  {one_line(discovery.title, 200)}", "bold"),
        styled(f" ({facts})"),
        *(styled(f"\n    {line}") for line in discovery.description.splitlines()),
    )


def session_table(sessions: Sequence[SessionSummary]) -> Table:
    table = _table("Session", "Started", "Status", "Done", "Repository", "Goal")
    for session in sessions:
        table.add_row(
            styled(session.session_id),
            f"{session.started.astimezone():%Y-%m-%d %H:%M}",
            _status(session.label),
            f"{session.progress.merged} of {session.progress.planned}" if session.progress.planned else "",
            one_line(session.repository.root.rpartition("/")[2], 20) if session.repository else "",
            one_line(session.title, 90),
        )
    return table


def spending(spend: Spend) -> str:
    calls = counted(spend.model_calls, "model call")
    is_counted = spend.input_tokens or spend.output_tokens or not spend.model_calls
    tokens = f"{spend.input_tokens:,} tokens in, {spend.output_tokens:,} out" if is_counted else "tokens not reported"
    return f"{calls}, {tokens}, cost {cost_of(spend)}"


def role_table(session: SessionView) -> Table:
    table = _table("Role", "Cost", "Cached", "Calls", "Tokens in", "Tokens out")
    for column in table.columns[1:]:
        column.justify, column.no_wrap = "right", column.header != "Cost"
    for role, spend in (*session.spend_by_role.items(), ("total", session.spend)):
        read, written = tokens_of(spend.input_tokens, spend), tokens_of(spend.output_tokens, spend)
        cells = role, cost_of(spend), cached_share(spend), f"{spend.model_calls:,}", read, written
        table.add_row(*cells, style="bold" if role == "total" else None)
    return table


def _allowance(session: SessionView) -> str:
    budget = session.budget
    if budget is None or session.ending:
        return ""
    if budget.left_usd is None:
        return f"; counted as {dollars(session.spend.counted_usd)} of {dollars(budget.limit_usd)}"
    return f"; {dollars(budget.left_usd)} left of {dollars(budget.limit_usd)}"


def _task_table(tasks: Sequence[TaskView]) -> Table:
    table = _table("Task", "Status", "Aligned", "Steps", "Cost", "Model", "Title")
    for task in tasks:
        model = one_line((task.model or "").rpartition("/")[2], 24)
        price = "unknown" if task.spend.cost_usd is None else cost_of(task.spend)
        title = Text.assemble(one_line(task.title), styled(_remarks(task), "dim"))
        table.add_row(styled(task.task_id), _status(task.label), _aligned(task), str(task.steps), price, model, title)
    return table


def _aligned(task: TaskView) -> Text:
    if (seen := task.alignment) is None:
        return Text()
    return Text("unknown" if seen.score is None else f"{seen.score}%", style_of(seen.band))


def _remarks(task: TaskView) -> str:
    remarks = [
        task.parent_id and f"found in {task.parent_id}",
        task.duplicate_of and f"repeats {task.duplicate_of}",
        task.waits_for and f"waits for {', '.join(task.waits_for)}",
        task.takeovers and f"taken over: {task.takeovers[-1].cause}",
    ]
    return "".join(f" ({remark})" for remark in remarks if remark)


def _table(*headers: str) -> Table:
    """Only the last column gives way on a narrow terminal."""
    columns = [Column(header, no_wrap=header != headers[-1]) for header in headers]
    return Table(*columns, box=None, pad_edge=False, header_style="dim")


def _status(name: str) -> Text:
    return Text(spaced(name), style_of(name))
