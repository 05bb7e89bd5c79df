"""A real PostgreSQL on loopback, which a test may kill and start again."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg

from loadtest.processes import HOST, free_port
from tests.support.serving import eventually

# It refuses to run as root.
_USER = {"user": "nobody"} if os.getuid() == 0 else {}


def _wait_for(url):
    def connects():
        with suppress(psycopg.OperationalError), psycopg.connect(url):
            return True

    eventually(connects, 60)


class Postgres:
    def __init__(self, folder, host):
        self._folder, self._host, self.port = folder, host, free_port()
        self.url = f"postgresql://glyphgate:a-secret@{host}:{self.port}/postgres"
        if _USER:
            shutil.chown(folder, **_USER)
        assert not self._run("initdb", "--no-sync", "--auth=trust", "--username=glyphgate").wait()
        (folder / "pg_hba.conf").write_text("host all all all trust\n")

    def start(self):
        self._process = self._run("postgres", "-h", self._host, "-p", str(self.port), "-k", "")
        _wait_for(self.url)

    def kill(self):
        """As a crash would: each of its processes at once, with no time to write."""
        if self._process.poll() is None:
            server = psutil.Process(self._process.pid)
            server.suspend()
            for process in [*server.children(), server]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            self._process.wait()

    def query(self, statement):
        with psycopg.connect(self.url) as connection:
            return connection.execute(statement).fetchall()

    def empty(self):
        with psycopg.connect(self.url) as connection:
            connection.execute("drop schema public cascade; create schema public")

    def _run(self, program, *flags):
        command = [program, "-D", self._folder, *flags]
        return subprocess.Popen(command, cwd=self._folder, stdout=subprocess.DEVNULL, **_USER)


@contextmanager
def running_postgres(host=HOST):
    # Not under pytest's own folder, which only its owner may enter.
    with tempfile.TemporaryDirectory() as folder:
        postgres = Postgres(Path(folder), host)
        postgres.start()
        try:
            yield postgres
        finally:
            postgres.kill()


@contextmanager
def running_pgbouncer(postgres):
    """Gives the URL of a pool in transaction mode, whose clients take turns on its sessions."""
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        if _USER:
            shutil.chown(folder, **_USER)
        Path(folder, "users").write_text('"glyphgate" ""\n')
        Path(folder, "pgbouncer.ini").write_text(
            f"[databases]\npostgres = host={HOST} port={postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = {HOST}\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = trust\nauth_file = users\npool_mode = transaction\n"
            "default_pool_size = 2\nserver_round_robin = 1\n"
        )
        process = subprocess.Popen(["pgbouncer", "-q", "pgbouncer.ini"], cwd=folder, **_USER)
        try:
            _wait_for(url := postgres.url.replace(f":{postgres.port}/", f":{port}/"))
            yield url
        finally:
            process.kill()
            process.wait()
