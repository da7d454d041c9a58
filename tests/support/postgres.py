"""A throw-away PostgreSQL server, run from the machine's own binaries."""

import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

from tests.support.needs import lacking
from tests.support.servers import free_port


def _binaries():
    # Debian keeps the server's programs off the PATH.
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True), shutil.which("initdb")]
    return Path(found[0]).resolve().parent if found[0] else lacking("needs PostgreSQL's server (initdb)")


class Postgres:
    def __init__(self):
        self._bin = _binaries()
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        self._folder = Path(tempfile.mkdtemp(prefix="llmguard-pg-"))
        self.port = free_port()
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync")

    def _run(self, name, *arguments):
        command = [self._bin / name, *map(str, arguments)]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self._folder} -c fsync=off"
        self._run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "-w", "-D", "data", "-m", "fast")

    def new_database(self):
        """The URL of an empty database."""
        name = f"test_{uuid.uuid4().hex}"
        self._run("createdb", "-h", "127.0.0.1", "-p", self.port, "-U", "postgres", name)
        return f"postgresql://postgres@127.0.0.1:{self.port}/{name}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_error):
        if (self._folder / "data/postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self._folder)
