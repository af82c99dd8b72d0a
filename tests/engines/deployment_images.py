"""Stand-ins for the images that docker-compose.yml would pull, made from this machine's programs."""

import io
import sys
import sysconfig
from pathlib import Path

from tests.engines import images
from tests.engines.daemons import program

_NOT_DEPENDENCIES = ("wakeline", "playwright", "mypy")
_POSTGRES = """
FROM wakeline-test-postgres-programs
ENV PATH={programs}:/usr/bin PGDATA=/var/lib/postgresql/data
RUN mkdir -p $PGDATA && chown nobody $PGDATA
USER nobody
CMD echo "$POSTGRES_PASSWORD" >/tmp/password \\
    && initdb --username "$POSTGRES_USER" --pwfile /tmp/password --auth scram-sha-256 --no-sync --no-locale -E UTF8 \\
    && echo "CREATE DATABASE $POSTGRES_DB" | postgres --single postgres \\
    && exec postgres -h 127.0.0.1 -k /tmp
"""


def nats(engine):
    return images.import_image(engine, "wakeline-test-nats", [*images.shell_tools(), Path(program("nats-server"))])


def postgres(engine):
    """It takes the usual POSTGRES_* variables, and listens on PGPORT of loopback."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    tools = [programs / name for name in ("initdb", "postgres", "pg_isready")]
    data = [
        *(programs.parent / "lib" / name for name in ("plpgsql.so", "dict_snowball.so")),
        Path("/usr/share/postgresql"),
    ]
    files = [*images.shell_tools(), Path("/usr/bin/chown"), *tools, *data, Path("/usr/share/zoneinfo")]
    images.import_image(engine, "wakeline-test-postgres-programs", files)
    recipe = io.BytesIO(_POSTGRES.format(programs=programs).encode())
    engine.images.build(fileobj=recipe, tag="wakeline-test-postgres", network_mode="none", rm=True)
    return "wakeline-test-postgres"


def python(engine):
    """This Python with Wakeline's dependencies, git and bubblewrap, so that the Dockerfile builds with no network."""
    library, installed = Path(sysconfig.get_path("stdlib")), Path(sysconfig.get_path("purelib"))
    interpreter = Path(sys.base_prefix, "bin/python3")
    standard = [path for path in library.iterdir() if path.name not in ("site-packages", "test")]
    tools = [Path(program(name)) for name in ("git", "bwrap", "install")]
    packages = {
        path: library / "site-packages" / path.name
        for path in installed.iterdir()
        if not any(word in path.name for word in _NOT_DEPENDENCIES) and path.suffix != ".pth"
    }
    # pip reads "0" as turning isolation off.
    variables = [f"PATH={interpreter.parent}:/usr/bin:/usr/sbin", "PIP_NO_INDEX=1", "PIP_NO_BUILD_ISOLATION=0"]
    files = [*images.shell_tools(), *tools, Path("/usr/lib/git-core"), interpreter, *standard]
    return images.import_image(engine, "wakeline-test-python", files, moved=packages, variables=variables)
