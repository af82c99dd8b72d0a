"""Commands that move sessions between homes and tools."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from wakeline.cli.commands.execution import execute
from wakeline.cli.commands.options import Json

commands = typer.Typer()


class Format(StrEnum):
    ARCHIVE = "archive"
    ATIF = "atif"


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
        Format, typer.Option("--format", help="An archive loses nothing. ATIF holds transcripts, for other tools.")
    ] = Format.ARCHIVE,
    force: Annotated[bool, typer.Option("--force", help="Replace FILE if it exists.")] = False,
) -> None:
    """Write sessions as an archive or as ATIF."""
    from wakeline.cli.actions import export as moving

    execute(moving.export(sessions or [], output, everything=everything, as_atif=form is Format.ATIF, force=force))


@commands.command("import")
def import_files(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Archives or ATIF files, plain or gzipped.")],
    as_json: Json = False,
) -> None:
    """Add the sessions in archives or ATIF files, all or none."""
    from wakeline.cli.actions import export as moving

    execute(moving.import_files(files, as_json=as_json))
