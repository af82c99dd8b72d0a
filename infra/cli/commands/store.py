"""The commands for the log as a whole: SQL, export and import, and the care of the store."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from wakeline.cli import actions
from wakeline.cli.commands.shared import Json, execute

commands = typer.Typer()


@commands.command()
def query(
    sql: Annotated[str, typer.Argument(help="One SELECT, or - to read it from stdin. Try: SHOW TABLES")],
    as_json: Json = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
) -> None:
    """Run read-only SQL on the log."""
    execute(actions.store.query(sql, as_json=as_json, as_csv=as_csv))


@commands.command()
def rebuild(as_json: Json = False) -> None:
    """Make every view again from the store."""
    execute(actions.store.rebuild(as_json=as_json))


@commands.command()
def assess(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="ATIF files, plain or gzipped.")],
    as_json: Json = False,
) -> None:
    """Flag loops, tampering and false claims in any agent's runs."""
    execute(actions.export.assess(files, as_json=as_json))


@commands.command()
def export(
    sessions: Annotated[
        list[str] | None, typer.Argument(metavar="SESSION...", help="Sessions' ids, or their starts.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every session.")] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Gzipped if it ends in .gz. Default: stdout.")
    ] = None,
    form: Annotated[
        Literal["archive", "atif"],
        typer.Option("--format", help="An archive loses nothing. ATIF holds transcripts, for other tools."),
    ] = "archive",
    force: Annotated[bool, typer.Option("--force", help="Replace FILE if it exists.")] = False,
) -> None:
    """Write sessions as an archive or as ATIF."""
    execute(actions.export.export(sessions or [], output, everything=everything, as_atif=form == "atif", force=force))


@commands.command("import")
def import_files(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Archives or ATIF files, plain or gzipped.")],
    as_json: Json = False,
) -> None:
    """Add the sessions in archives or ATIF files, all or none."""
    execute(actions.export.import_files(files, as_json=as_json))


@commands.command()
def verify(
    anchor: Annotated[
        str | None, typer.Option(metavar="SEQ:HASH", help="What an earlier verify printed. The log must still hold it.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Check the hash chain, and name the first altered or missing event."""
    execute(actions.store.verify(anchor, as_json=as_json))


@commands.command()
def purge(
    reason: Annotated[str, typer.Option("--reason", "-m", metavar="TEXT", help="Recorded with the purge.")] = "",
    as_json: Json = False,
) -> None:
    """Erase a leaked secret from the log. It is read from stdin, so that it stays out of your shell's history."""
    execute(actions.erasing.purge(reason, as_json=as_json))


@commands.command()
def forget(
    session: Annotated[str | None, typer.Argument(help="A session's id, or its start.", show_default=False)] = None,
    repo: Annotated[
        str | None, typer.Option(metavar="DIR|URL", help="Every session and memory of a repository.")
    ] = None,
    with_forks: Annotated[bool, typer.Option("--with-forks", help="Also its forks, follow-ups and eval.")] = False,
    reason: Annotated[str, typer.Option("--reason", "-m", metavar="TEXT", help="Recorded, with your name.")] = "",
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    as_json: Json = False,
) -> None:
    """Erase a session's or a repository's content, on the record. It shows what will go, and asks."""
    execute(actions.erasing.forget(session, repo, reason, with_forks=with_forks, yes=yes, as_json=as_json))


@commands.command()
def backup(
    destination: Annotated[Path, typer.Argument(metavar="DEST", help="A new folder. It opens as a home's store/.")],
    as_json: Json = False,
) -> None:
    """Take a consistent, verified copy of the SQLite store, even while sessions run."""
    execute(actions.store.backup(destination, as_json=as_json))


@commands.command()
def move_store(as_json: Json = False) -> None:
    """Move the SQLite store to the PostgreSQL database at WAKELINE_STORE_URL."""
    execute(actions.store.move_store(as_json=as_json))
