"""`wakeline eval`."""

from itertools import product
from pathlib import Path
from typing import Annotated

import typer

from wakeline.cli import actions
from wakeline.cli.commands.shared import EditMode, Json, Repo, Sandbox, Test, execute

commands = typer.Typer()


@commands.command("eval")
def evaluate(
    ctx: typer.Context,
    eval_id: Annotated[str | None, typer.Argument(metavar="[EVAL]", help="An earlier eval to show or resume.")] = None,
    repo: Repo = Path(),
    last: Annotated[int, typer.Option(metavar="N", help="How many tasks to look for.")] = 10,
    test: Test = None,
    model: Annotated[list[str] | None, typer.Option(metavar="M", help="A model to score. Repeat to compare.")] = None,
    profile: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A profile to score, likewise.")] = None,
    coder: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A coder to score, likewise.")] = None,
    edit_mode: EditMode = None,
    sandbox: Sandbox = None,
    with_memory: Annotated[bool, typer.Option("--memory", help="Let memory help the agents, and learn.")] = False,
    budget: Annotated[float | None, typer.Option(metavar="USD", help="The most that it may spend in all.")] = None,
    parallel: Annotated[int | None, typer.Option(metavar="N", help="How many sessions run at once.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with EVAL, or with the latest eval.")] = False,
    as_list: Annotated[bool, typer.Option("--list", help="List the earlier evals.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before spending.")] = False,
    as_json: Json = False,
) -> None:
    """Score models, profiles or coders on the repository's own commits."""
    terms = {"budget_usd": budget, "parallel": parallel}
    if resume:
        _allow_only(ctx, "--resume", "eval_id", "resume", "budget", "parallel")
        execute(actions.evaluation.resume(eval_id, terms, asks=not yes, as_json=as_json))
    if eval_id is not None:
        _allow_only(ctx, "an earlier eval, unless it is resumed", "eval_id")
        execute(actions.evaluation.show(eval_id, as_json=as_json))
    if as_list:
        _allow_only(ctx, "--list", "as_list")
        execute(actions.evaluation.list_evals(as_json=as_json))
    combinations = product(*(dict.fromkeys(names or [""]) for names in (model, profile, coder)))
    setups = [{"model": a or None, "profile": b or None, "coder": c or None} for a, b, c in combinations]
    chosen = {"test": test, "edit_mode": edit_mode, "sandbox": sandbox, "with_memory": with_memory}
    fields = {"repo": str(repo.absolute()), "last": last, "setups": setups, **chosen}
    execute(actions.evaluation.start(fields, terms, asks=not yes, as_json=as_json))


def _allow_only(ctx: typer.Context, what: str, *names: str) -> None:
    """An eval keeps its tasks and set-ups, or its scores could not be compared."""
    for each in ctx.command.params:
        source = ctx.get_parameter_source(each.name or "")
        if each.name not in (*names, "yes", "as_json") and source and source.name == "COMMANDLINE":
            ctx.fail(f"{each.opts[0]} cannot go with {what}")
