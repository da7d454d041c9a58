"""Which stores open, which stop start-up, and which are only waited for."""

import sqlite3
import uuid
from pathlib import Path
from urllib.parse import quote

import psycopg
import pytest
import trustme
from sqlalchemy import text

from llmguard.config import Settings
from llmguard.errors import LlmguardError
from llmguard.store import Store, state
from llmguard.store import postgres as connections
from llmguard.store.errors import is_outage
from llmguard.store.probe import probe_store
from tests.support.exchanges import make_exchange
from tests.support.outages import stopped
from tests.support.pgbouncer import pgbouncer
from tests.support.servers import free_port, run_cli
from tests.support.stores import put, stored_ids

PASSWORD = "zebra@finch/42%"


@pytest.fixture
def account(postgres):
    """An ordinary user with a password and a schema, in a new database, as a managed service gives them."""
    admin, user = postgres.new_database(), f"user_{uuid.uuid4().hex}"
    with psycopg.connect(admin) as connection:
        connection.execute(f"CREATE ROLE {user} LOGIN PASSWORD '{PASSWORD}'")
        connection.execute(f"CREATE SCHEMA {user} AUTHORIZATION {user}")
        connection.execute("REVOKE CREATE ON SCHEMA public FROM public")
    trustme.CA().cert_pem.write_to_path("stranger.pem")
    login, name = f"{user}:{quote(PASSWORD, safe='')}", admin.rpartition("/")[2]
    return {
        "admin": admin,
        "user": user,
        "login": login,
        "name": name,
        "port": postgres.port,
        "closed": free_port(),
        "url": f"postgresql://{login}@127.0.0.1:{postgres.port}/{name}",
        "root": postgres.root_certificate,
        "socket": quote(str(postgres.socket_folder), safe=""),
    }


def probe(url):
    return probe_store(Settings(database=url))


@pytest.mark.parametrize(
    "url",
    [
        "{url}?sslmode=verify-full&sslrootcert={root}&channel_binding=require",
        "{url}?connect_timeout=5&application_name=shop&options=-c%20search_path%3D{user}&keepalives_idle=30",
        "postgres://{login}@127.0.0.1:{closed},127.0.0.1:{port}/{name}?target_session_attrs=read-write",
        "postgresql://{user}@{socket}:{port}/{name}",
        "postgresql:///{name}?host={socket}&port={port}&user={user}",
        "postgresql+asyncpg://{login}@127.0.0.1:{port}/{name}",
        "host=127.0.0.1 port={port} dbname={name} user={user} password='" + PASSWORD + "'",
    ],
)
async def test_whatever_libpq_accepts_works(account, url):
    settings, exchange = Settings(database=url.format(**account)), make_exchange("Zürich 📦")
    assert probe_store(settings) is None
    async with Store(settings) as store:
        await put(store, [exchange])
        assert await stored_ids(store) == {exchange.id}
    assert "zebra" not in store.name


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://{user}:zebra@127.0.0.1:{port}/{name}", "password authentication failed"),
        ("postgresql://{user}@127.0.0.1:{port}/{name}", "no password supplied"),
        ("postgresql://{user}:zebra@finch@127.0.0.1:{port}/{name}", "special characters"),
        ("postgresql://127.0.0.1:zebra/finch@127.0.0.1:{port}/{name}", "special characters"),
        ("postgresql://{user}:zebra%zz@127.0.0.1:{port}/{name}", "special characters"),
        ("{url}_typo", "does not exist"),
        ("{url}?ssl_mode=require", "no connection parameter `ssl_mode`"),
        ("{url}?sslmode=always", "invalid sslmode"),
        ("{url}?connect_timeout=soon", "connect_timeout"),
        ("{url}?sslmode=verify-full&sslrootcert=missing.pem", "missing.pem"),
        ("{url}?sslmode=verify-full&sslrootcert=stranger.pem", "certificate verify failed"),
        ("{url}?sslmode=disable&channel_binding=require", "channel binding"),
        ("{url}?options=-c%20no_such_setting%3D1", "no_such_setting"),
        ("{url}?options=-c%20search_path%3Dpublic", "permission denied for schema public"),
        ("{url}?options=-c%20search_path%3Dnowhere", "no schema"),
    ],
)
def test_a_url_that_can_never_work_is_refused_with_the_cause(account, url, cause):
    with pytest.raises(LlmguardError, match=cause) as refused:
        probe(url.format(**account))
    assert "zebra" not in str(refused.value) and "finch" not in str(refused.value)


async def test_a_user_who_may_only_read_can_export_but_not_serve(account):
    assert probe(account["admin"]) is None
    with psycopg.connect(account["admin"]) as connection:
        connection.execute(f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {account['user']}")
    async with Store(Settings(database=account["url"])) as store:
        assert await stored_ids(store) == set()
    with pytest.raises(LlmguardError, match="no permission to write"):
        probe(account["url"])


def test_outages_stop_nothing(account, postgres):
    assert probe(account["url"]) is None
    assert "read-only" in probe(account["url"] + "?options=-c%20default_transaction_read_only%3Don")
    with psycopg.connect(account["admin"]) as connection:
        connection.execute(f"ALTER ROLE {account['user']} CONNECTION LIMIT 0")
    assert "too many connections" in probe(account["url"])
    with pgbouncer(account["admin"]) as pooled, stopped(postgres):
        assert "refused" in probe(account["url"])
        assert probe(pooled)


async def test_a_query_that_gets_no_answer_ends_as_an_outage(postgres, monkeypatch):
    async with Store(Settings(database=postgres.new_database())) as store:
        await store.open()
        with monkeypatch.context() as patch, pytest.raises(TimeoutError) as raised:
            async with store.write() as connection:
                await state.put(connection, "kept", True)
                patch.setattr(connections, "QUERY_SECONDS", 0.1)
                await connection.execute(text("SELECT pg_sleep(30)"))
        assert is_outage(raised.value)
        async with store.read() as connection:
            assert await state.get(connection, "kept") is None


def test_an_old_sqlite_is_refused(monkeypatch):
    monkeypatch.setattr("llmguard.store.sqlite.OLDEST_VERSION", (4, 0))
    with pytest.raises(LlmguardError, match=f"has SQLite {sqlite3.sqlite_version}, and llmguard needs"):
        probe_store(Settings())


@pytest.mark.parametrize(
    ("path", "cause"),
    [("notes.txt", "not a database"), ("notes.txt/store.db", "cannot make"), (".", "folder")],
)
def test_a_path_that_holds_no_store_is_refused(path, cause):
    Path("notes.txt").write_text("Buy milk. " * 50)
    with pytest.raises(LlmguardError, match=cause):
        probe(f"sqlite:///{path}")


@pytest.mark.parametrize("command", [("serve", "--upstream", "http://127.0.0.1:9", "--port", 0), ("worker",)])
def test_the_process_does_not_start_on_a_store_that_can_never_work(account, command):
    done = run_cli(*command, "--admin-port", 0, "--database", account["url"] + "_typo", timeout=60)
    assert (done.returncode, done.stdout) == (2, "")
    assert "does not exist" in done.stderr and "Traceback" not in done.stderr
