"""The commands that set Wakeline up, and those that run its servers."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from wakeline.cli import actions
from wakeline.cli.commands.shared import DEFAULT_PORT, Budget, Sandbox, Yes, execute

commands = typer.Typer()

Name = Literal["event_store", "gateway", "conductor", "planner", "coder", "reviewer", "guardian", "memory", "workspace"]


@commands.command()
def init(
    repo: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write this repository's wakeline.toml, with the commands found in it."),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="With --repo, replace the commands in a wakeline.toml that exists.")
    ] = False,
) -> None:
    """Write a commented config.toml, if there is none."""
    if force and repo is None:
        raise typer.BadParameter("it needs --repo", param_hint="--force")
    execute(actions.setup.init() if repo is None else actions.setup.init_repo(repo, force=force))


@commands.command()
def doctor(
    repo: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Also run this repository's set-up, services and tests in the sandbox."),
    ] = None,
    models: Annotated[
        bool, typer.Option("--models", help="Also make one tiny tool call to each configured model, which is billed.")
    ] = False,
) -> None:
    """Check the set-up, and say how to fix what is missing."""
    execute(actions.setup.doctor(repo, call_models=models))


@commands.command()
def demo(
    shell: Annotated[
        bool, typer.Option("--shell", help="Open a shell in the sample repository instead, for the tutorial.")
    ] = False,
) -> None:
    """Run a sample session with a scripted model. It needs no key."""
    from wakeline.cli.demo import command

    (command.shell if shell else command.demo)()


@commands.command()
def up(
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes a free one.")] = DEFAULT_PORT,
) -> None:
    """Serve the API, and host the sessions that are started through it."""
    execute(actions.run.up(port))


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
    from wakeline.launcher import cluster

    port = DEFAULT_PORT if port is None and name == "gateway" else port
    names = tuple(each for given in host_name or () for each in given.replace(",", " ").split())
    flags = {"name": name, "port": port, "host": host, "host_names": names, "label": label, "sandbox": sandbox}
    execute(cluster.serve(flags))


@commands.command()
def mcp(budget: Budget = None, yes: Yes = False) -> None:
    """Serve MCP on stdio: start sessions, read status, search memory and query the log."""
    execute(actions.mcp_server.serve({"budget_usd": budget, "auto_approve": yes}))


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
    execute(
        actions.setup.nats_config(
            folder, server or (), listen=listen, cert=tls_cert, key=tls_key, ca=tls_ca, verify_clients=verify_clients
        )
    )


@commands.command()
def consumer(
    name: Annotated[str, typer.Argument(help="Letters, digits, `-` and `_`. The position is kept under this name.")],
    delete: Annotated[bool, typer.Option("--delete", help="Forget the consumer and its position.")] = False,
) -> None:
    """Set up a durable consumer of the events for your own program, and print its read-only credentials."""
    execute(actions.setup.consumer(name, delete=delete))
