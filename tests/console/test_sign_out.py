import re

import httpx2

from tests.support.servers import ADMIN_TOKEN, Sidecar


def sign_in(sidecar):
    return httpx2.post(f"{sidecar.admin_url}/login", data={"token": ADMIN_TOKEN}).headers["set-cookie"]


def ask(sidecar, set_cookie, path, **form):
    """A load balancer would pass the same cookie to whichever replica it chose."""
    value = set_cookie.partition(";")[0].partition("=")[2]
    headers = {"cookie": f"llmguard_session_{sidecar.admin_port}={value}"}
    return httpx2.request("POST" if form else "GET", sidecar.admin_url + path, headers=headers, data=form)


def statuses(sidecar, cookie):
    return [
        ask(sidecar, cookie, path).status_code
        for path in ("/exchanges", "/api/exchanges", "/api/exchanges.csv")
    ]


def test_a_cookie_is_refused_everywhere_after_sign_out(database, tmp_path):
    first, second = (
        Sidecar(tmp_path / name, None, "--database", database, command="worker") for name in "ab"
    )
    with first, second:
        ended, other = sign_in(first), sign_in(first)
        assert statuses(second, ended) == [200, 200, 200]
        csrf = re.search(r'name="csrf" value="(\w+)"', ask(first, ended, "/exchanges").text)[1]
        assert ask(first, ended, "/logout", csrf=csrf).status_code == 303
        assert statuses(first, ended) == statuses(second, ended) == [303, 401, 401]
        first.stop()
        first.start()
        assert statuses(first, ended) == [303, 401, 401]
        assert statuses(first, other) == [200, 200, 200]
