import httpx2
import pytest
from starlette.requests import Request
from starlette.responses import StreamingResponse

from llmguard_proxy.observer import Blind, Flow, Retry
from llmguard_proxy.reply import Reply
from llmguard_proxy.tap import Tap
from tests.support.servers import serving


async def echo(scope, receive, send):
    body = await Request(scope, receive).body()
    await StreamingResponse(iter([b"<", body, b">"]))(scope, receive, send)


class Holding(Blind):
    def __init__(self, verdict=None):
        super().__init__([(b"x-seen", b"yes")])
        self.verdict = verdict

    def start(self, status, headers):
        return Flow.HOLD

    def hold(self, chunk):
        return Flow.HOLD

    def end(self, ending):
        return self.verdict


class Observer:
    def __init__(self, watch):
        self.watch = lambda scope: watch
        self.errors = []

    def failed(self, error):
        self.errors.append(error)


def through(observer):
    with serving(Tap(echo, observer)) as url:
        return httpx2.post(url, content=b"hi")


def test_a_held_response_is_released_with_the_watchs_headers():
    response = through(Observer(Holding()))
    assert (response.content, response.headers["x-seen"]) == (b"<hi>", "yes")


@pytest.mark.parametrize("when", ["hold", "end"])
def test_a_held_response_can_be_replaced(when):
    watch = Holding()
    setattr(watch, when, lambda _: Reply(451, [], b"no"))
    response = through(Observer(watch))
    assert (response.status_code, response.content) == (451, b"no")


def test_a_retry_asks_the_app_again():
    assert through(Observer(Holding(Retry(b"again", Holding())))).content == b"<again>"


@pytest.mark.parametrize("hook", ["watch", "request", "start", "hold", "passed", "end"])
def test_an_observer_that_raises_changes_nothing(hook):
    def broken(*_):
        raise RuntimeError

    watch = Blind([]) if hook == "passed" else Holding()
    observer = Observer(watch)
    setattr(observer if hook == "watch" else watch, hook, broken)
    response = through(observer)
    assert (response.status_code, response.content, len(observer.errors)) == (200, b"<hi>", 1)
