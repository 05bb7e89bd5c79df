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


class Postgres:
    def __init__(self, folder):
        self._folder, self._port = folder, free_port()
        self.url = f"postgresql://glyphgate:a-secret@{HOST}:{self._port}/postgres"
        if _USER:
            shutil.chown(folder, **_USER)
        assert not self._run("initdb", "--no-sync", "--auth=trust", "--username=glyphgate").wait()

    def start(self):
        self._process = self._run("postgres", "-h", HOST, "-p", str(self._port), "-k", "")

        def connects():
            with suppress(psycopg.OperationalError), psycopg.connect(self.url):
                return True

        eventually(connects, 60)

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

    def _run(self, program, *flags):
        command = [program, "-D", self._folder, *flags]
        return subprocess.Popen(command, cwd=self._folder, stdout=subprocess.DEVNULL, **_USER)


@contextmanager
def running_postgres():
    # Not under pytest's own folder, which only its owner may enter.
    with tempfile.TemporaryDirectory() as folder:
        postgres = Postgres(Path(folder))
        postgres.start()
        try:
            yield postgres
        finally:
            postgres.kill()
