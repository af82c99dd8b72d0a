"""Commands that look after the store and its bus."""

from pathlib import Path
from typing import Annotated

import typer

from wakeline.cli.commands.execution import execute
from wakeline.cli.commands.options import Json

commands = typer.Typer()


@commands.command()
def verify(
    anchor: Annotated[
        str | None, typer.Option(metavar="SEQ:HASH", help="What an earlier verify printed. The log must still hold it.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Check the hash chain, and name the first altered or missing event."""
    from wakeline.cli.actions import integrity

    execute(integrity.verify(anchor, as_json=as_json))


@commands.command()
def purge(
    reason: Annotated[str, typer.Option("--reason", "-m", metavar="TEXT", help="Recorded with the purge.")] = "",
    as_json: Json = False,
) -> None:
    """Erase a leaked secret from the log. It is read from stdin, so that it stays out of your shell's history."""
    from wakeline.cli.actions import integrity

    execute(integrity.purge(reason, as_json=as_json))


@commands.command()
def backup(
    destination: Annotated[Path, typer.Argument(metavar="DEST", help="A new folder. It opens as a home's store/.")],
    as_json: Json = False,
) -> None:
    """Take a consistent, verified copy of the SQLite store, even while sessions run."""
    from wakeline.cli.actions import store_copies

    execute(store_copies.backup(destination, as_json=as_json))


@commands.command()
def move_store(as_json: Json = False) -> None:
    """Move the SQLite store to the PostgreSQL database at WAKELINE_STORE_URL."""
    from wakeline.cli.actions import store_copies

    execute(store_copies.move_store(as_json=as_json))


@commands.command()
def nats_config(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Gets a .conf for each server, a .env for each user.")],
    server: Annotated[
        list[str] | None,
        typer.Option(metavar="HOST[:PORT[:ROUTE_PORT]]", help="Repeat it for a cluster. Default: 127.0.0.1:4222."),
    ] = None,
    listen: Annotated[str | None, typer.Option(metavar="ADDRESS", help="What to bind. Default: each HOST.")] = None,
    tls_cert: Annotated[Path | None, typer.Option(metavar="FILE", help="The certificate, on each server.")] = None,
    tls_key: Annotated[Path | None, typer.Option(metavar="FILE", help="Its key.")] = None,
    tls_ca: Annotated[Path | None, typer.Option(metavar="FILE", help="The authority that the servers trust.")] = None,
    verify_clients: Annotated[bool, typer.Option("--verify-clients", help="Require client certificates.")] = False,
) -> None:
    """Write a NATS configuration for separate services, with a new password for each."""
    from wakeline.cli.actions.nats_config import write

    execute(
        write(folder, server or (), listen=listen, cert=tls_cert, key=tls_key, ca=tls_ca, verify_clients=verify_clients)
    )
