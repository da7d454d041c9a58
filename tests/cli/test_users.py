import httpx2

from tests.support.servers import Sidecar


def test_a_token_works_at_once_on_every_replica_until_its_user_is_removed(database, tmp_path):
    with Sidecar(tmp_path, None, "--database", database, command="worker") as replica:

        def user(*arguments):
            return replica.cli("user", *arguments, "--database", database)

        token = user("add", "Zoë Kim", "--role", "reviewer").stdout.removesuffix("\n")
        zoe = httpx2.Client(base_url=replica.admin_url, headers={"authorization": f"Bearer {token}"})
        assert zoe.post("/api/review/next").status_code == 200
        assert zoe.post("/api/golden/remove", json={"id": "1"}).status_code == 403
        assert user("list").stdout.startswith("Zoë Kim  reviewer")
        assert all(token.encode() not in file.read_bytes() for file in tmp_path.glob("store.db*"))
        assert "already" in user("add", "ZOË KIM").stderr

        assert user("remove", "zoë kim").returncode == 0
        assert zoe.get("/api/exchanges").status_code == 401
        assert user("remove", "zoë kim").returncode == 2
