"""The flags and help texts of the `memory` commands."""

from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from wakeline.cli import actions
from wakeline.cli.commands.shared import Json, execute

commands = typer.Typer()
memory = typer.Typer(help="See and edit what earlier tasks taught.", no_args_is_help=True)
commands.add_typer(memory, name="memory")

Repo = Annotated[Path, typer.Option("--repo", metavar="DIR", help="The repository.")]
Project = Annotated[str | None, typer.Option("--project", metavar="NAME", help="A project, in place of --repo.")]
Everywhere = Annotated[bool, typer.Option("--all", help="Every project.")]
Kind = Annotated[str | None, typer.Option("--type", metavar="TYPE", help="One of the six types of lesson, or task.")]
Limit = Annotated[int, typer.Option("--limit", metavar="N", help="At most this many, up to 200.")]
Retired = Annotated[bool, typer.Option("--retired", help="Show the retired ones.")]
Id = Annotated[str, typer.Argument(metavar="ID", help="A memory, a bullet or a pattern.")]
HERE = Path()


class ProjectFlags(NamedTuple):
    repo: Path
    name: str | None
    everywhere: bool = False


@memory.command("list")
def list_memories(
    repo: Repo = HERE,
    project: Project = None,
    everywhere: Everywhere = False,
    kind: Kind = None,
    stale: Annotated[bool, typer.Option("--stale", help="Only those whose files have changed.")] = False,
    retired: Retired = False,
    limit: Limit = 50,
    as_json: Json = False,
) -> None:
    """List memories, newest first."""
    query = {"memory_type": kind, "stale": stale or None, "retired": retired, "limit": limit}
    execute(actions.memory.list_memories(ProjectFlags(repo, project, everywhere), query, as_json=as_json))


@memory.command()
def search(
    query: str,
    repo: Repo = HERE,
    project: Project = None,
    everywhere: Everywhere = False,
    kind: Kind = None,
    limit: Limit = 10,
    as_json: Json = False,
) -> None:
    """Find memories by meaning and by keyword."""
    asked = {"query": query, "memory_type": kind, "limit": limit}
    execute(actions.memory.list_memories(ProjectFlags(repo, project, everywhere), asked, as_json=as_json))


@memory.command()
def show(memory_id: Annotated[str, typer.Argument(metavar="ID")], as_json: Json = False) -> None:
    """Show all of a memory, and where it came from."""
    execute(actions.memory.show(memory_id, as_json=as_json))


@memory.command()
def add(
    text: str,
    repo: Repo = HERE,
    project: Project = None,
    kind: Annotated[str, typer.Option("--type", metavar="TYPE", help="One of the six types of lesson.")] = "learning",
    as_json: Json = False,
) -> None:
    """Tell later agents something."""
    execute(actions.memory.add(ProjectFlags(repo, project), {"content": text, "memory_type": kind}, as_json=as_json))


@memory.command()
def edit(
    key: Id,
    text: Annotated[str | None, typer.Option("--text", help="Its new words, or a pattern's new name.")] = None,
    is_global: Annotated[
        bool | None, typer.Option("--global/--local", help="Whether every repository's agents see this memory.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Reword something, or mark a memory global."""
    execute(actions.memory.edit(key, text=text, is_global=is_global, as_json=as_json))


@memory.command()
def retire(
    key: Id, undo: Annotated[bool, typer.Option("--undo", help="Bring it back.")] = False, as_json: Json = False
) -> None:
    """Keep something from agents. It stays in the log."""
    execute(actions.memory.edit(key, retired=not undo, as_json=as_json))


@memory.command()
def playbook(
    repo: Repo = HERE,
    project: Project = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Export it as Markdown.")] = False,
    retired: Retired = False,
    as_json: Json = False,
) -> None:
    """Show the playbook, with each bullet's counts."""
    execute(actions.memory.playbook(ProjectFlags(repo, project), markdown=markdown, retired=retired, as_json=as_json))


@memory.command()
def patterns(repo: Repo = HERE, project: Project = None, everywhere: Everywhere = False, as_json: Json = False) -> None:
    """List patterns, by confidence."""
    execute(actions.memory.patterns(ProjectFlags(repo, project, everywhere), as_json=as_json))


@memory.command()
def extract(
    regex: str,
    name: Annotated[str | None, typer.Option("--name", help="Default: the regular expression.")] = None,
    min_samples: Annotated[int, typer.Option("--min-samples", metavar="N", help="Successful tasks needed.")] = 3,
    preview: Annotated[bool, typer.Option("--preview", help="Show it, and record nothing.")] = False,
    repo: Repo = HERE,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Make a pattern of the tasks that match a regular expression."""
    flags = {"task_type_regex": regex, "min_samples": min_samples, "pattern_name": name}
    execute(actions.memory.extract(ProjectFlags(repo, project), flags, preview=preview, as_json=as_json))
