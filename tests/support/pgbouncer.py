"""The real PgBouncer in transaction mode, in front of one database."""

import os
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.needs import program
from tests.support.servers import eventually, free_port

CONFIG = """
[databases]
pooled = host={url.hostname} port={url.port} dbname={name} user={url.username}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
"""


def _listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def pgbouncer(database):
    """Gives the URL of the same database through the pooler."""
    command, url, port = program("pgbouncer", "/usr/sbin/pgbouncer"), urlsplit(database), free_port()
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.NamedTemporaryFile("w", suffix=".ini") as config:
        Path(config.name).write_text(CONFIG.format(url=url, name=url.path[1:], port=port))
        Path(config.name).chmod(0o644)
        with subprocess.Popen([command, "-q", config.name], user=user, cwd="/") as process:
            try:
                eventually(lambda: _listening(port))
                yield f"postgresql://{url.username}@127.0.0.1:{port}/pooled"
            finally:
                process.kill()
