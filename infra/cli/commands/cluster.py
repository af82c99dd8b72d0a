"""Commands for Wakeline on more than one machine."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from wakeline.cli.commands.execution import execute
from wakeline.cli.commands.options import DEFAULT_PORT, Json, Sandbox, Session

commands = typer.Typer()

Name = Literal["event_store", "gateway", "conductor", "planner", "coder", "reviewer", "guardian", "memory", "workspace"]


@commands.command()
def service(
    name: Annotated[Name, typer.Argument(metavar="NAME", help="event_store, gateway, or one of the seven services.")],
    port: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=65535,
            metavar="N",
            envvar="WAKELINE_LISTEN_PORT",
            help=f"For probes and metrics. The gateway's is {DEFAULT_PORT}.",
        ),
    ] = None,
    host: Annotated[
        str, typer.Option(metavar="ADDR", envvar="WAKELINE_LISTEN_HOST", help="The address to listen on.")
    ] = "127.0.0.1",
    host_name: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", envvar="WAKELINE_HOST_NAMES", help="A name that clients reach the gateway by."),
    ] = None,
    label: Annotated[str | None, typer.Option(metavar="L", help="A workspace takes the sessions with this.")] = None,
    sandbox: Sandbox = None,
) -> None:
    """Run one service, on the bus at WAKELINE_NATS_URL."""
    if name != "workspace" and (label is not None or sandbox):
        raise typer.BadParameter("--label and --sandbox are for the workspace service")
    from wakeline.launcher.cluster import process

    port = DEFAULT_PORT if port is None and name == "gateway" else port
    names = tuple(each for given in host_name or () for each in given.replace(",", " ").split())
    flags = {"name": name, "port": port, "host": host, "host_names": names, "label": label, "sandbox": sandbox}
    execute(process.serve(flags))


@commands.command()
def fetch(
    session: Session,
    repo: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: the repository that was sent, or else this folder.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Bring the branch of a session that ran elsewhere into your repository."""
    from wakeline.cli.actions import upload

    execute(upload.fetch(session, repo, as_json=as_json))
