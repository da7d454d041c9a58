"""A throw-away PostgreSQL server, run from the machine's own binaries."""

import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import trustme

from tests.support.needs import lacking
from tests.support.servers import free_port

# Only the superuser needs no password.
ACCESS = """
local all all trust
host all postgres 127.0.0.1/32 trust
host all all 127.0.0.1/32 scram-sha-256
"""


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
        authority = trustme.CA()
        certificate = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
        self._write("data/server.pem", certificate.bytes())
        self._write("data/pg_hba.conf", ACCESS.encode())
        self.root_certificate = self._write("root.pem", authority.cert_pem.bytes())
        self.socket_folder = self._folder

    def _write(self, name, content):
        path = self._folder / name
        path.write_bytes(content)
        path.chmod(0o600)
        if self._user:
            shutil.chown(path, self._user)
        return path

    def _run(self, name, *arguments):
        command = [self._bin / name, *map(str, arguments)]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self._folder} -c fsync=off"
        options += " -c ssl=on -c ssl_cert_file=server.pem -c ssl_key_file=server.pem"
        self._run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "-w", "-D", "data", "-m", "fast")

    def new_database(self):
        """The URL of an empty database."""
        name = f"test_{uuid.uuid4().hex}"
        self._run("createdb", "-h", "127.0.0.1", "-p", self.port, "-U", "postgres", name)
        return f"postgresql://postgres@127.0.0.1:{self.port}/{name}"

    def restore(self, database, dump):
        command = [self._bin / "psql", "-X", "-q", "-v", "ON_ERROR_STOP=1", database]
        subprocess.run(command, input=dump, check=True, stdout=subprocess.DEVNULL)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_error):
        if (self._folder / "data/postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self._folder)
