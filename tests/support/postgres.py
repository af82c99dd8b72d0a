"""A private PostgreSQL cluster on a Unix socket, with a new database for each test that asks."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path

PASSWORD = "s3cret@of/the-store"
_PASSWORD_IN_URL = "s3cret%40of%2Fthe-store"


class Postgres:
    def __init__(self, folder):
        self.folder = folder
        self._names = (f"store{number}" for number in count())
        self._programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
        assert self._programs, "PostgreSQL is not installed: run `make test`"
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.getuid() == 0 else None
        if self._user:
            shutil.chown(folder, self._user)

    def create(self):
        self._run("initdb", "--no-sync", "--username=admin", "--encoding=UTF8", "--no-locale", "--auth=trust")
        settings = f"listen_addresses = ''\nunix_socket_directories = '{self.folder}'\nfsync = off\n"
        (self.folder / "data/postgresql.auto.conf").write_text(f"{settings}shared_buffers = 16MB\n")
        (self.folder / "data/pg_hba.conf").write_text("local all admin trust\nlocal all all password\n")
        self.start()
        self.administer(f"CREATE ROLE wakeline LOGIN PASSWORD '{PASSWORD}'")

    def start(self):
        self._run("pg_ctl", "start", "--log", self.folder / "log")

    def stop(self):
        """As in a crash: it recovers from its write-ahead log at the next start."""
        self._run("pg_ctl", "stop", "--mode=immediate")

    def new_database(self):
        """The URL of an empty database, for a user who owns it and has no other rights."""
        name = next(self._names)
        self.administer(f"CREATE DATABASE {name} OWNER wakeline")
        return f"postgresql://wakeline:{_PASSWORD_IN_URL}@/{name}?host={self.folder}"

    def dump_and_restore(self, url):
        dump = subprocess.check_output([self._programs / "pg_dump", "--clean", url])
        subprocess.run([self._programs / "psql", url], input=dump, capture_output=True, check=True)

    def table_files(self, url):
        name = url.partition("@/")[2].partition("?")[0]
        self.administer("CHECKPOINT")
        ((oid,),) = self.administer(f"SELECT oid FROM pg_database WHERE datname = '{name}'")
        return list((self.folder / f"data/base/{oid}").iterdir())

    def administer(self, statement):
        import psycopg  # Every test run imports this module, and few need the driver.

        with psycopg.connect(host=str(self.folder), user="admin", dbname="postgres", autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def _run(self, program, *arguments):
        command = [self._programs / program, "--pgdata", self.folder / "data", *arguments]
        done = subprocess.run(command, user=self._user, cwd="/", env={}, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr


@contextmanager
def private_postgres(kind=Postgres):
    # Not under pytest's folder: another user must reach it, and a socket's path must be short.
    with tempfile.TemporaryDirectory(prefix="wakeline-pg-") as folder:
        server = kind(Path(folder))
        server.create()
        try:
            yield server
        finally:
            server.stop()
