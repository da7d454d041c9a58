"""How long an upstream's connection may stay idle and still be used.

A POST that meets the upstream's close of an idle connection cannot be sent again, because it may have been
read. So a connection is used only well within a time that this upstream is known to allow.
"""

SAFE_SECONDS = 4  # with no evidence; uvicorn, and so vLLM, closes at 5 s
SHORTEST_TIMEOUT = 0.5  # a close that comes sooner after a response is not an idle timeout
MARGIN = 0.75
REMEMBERED_SECONDS = 600  # a restart looks like a timeout, and must not cost handshakes for ever


class IdleLimit:
    def __init__(self) -> None:
        self._longest_survived = 0.0
        self._timeout = 0.0
        self._forget_at = float("-inf")

    def seconds(self, now: float) -> float:
        if now < self._forget_at:
            return self._timeout * MARGIN
        return max(SAFE_SECONDS, self._longest_survived * MARGIN)

    def survived(self, idle_seconds: float) -> None:
        self._longest_survived = max(self._longest_survived, idle_seconds)

    def closed_by_upstream(self, idle_seconds: float, now: float) -> None:
        if idle_seconds >= SHORTEST_TIMEOUT and (now >= self._forget_at or idle_seconds < self._timeout):
            self._timeout, self._forget_at = idle_seconds, now + REMEMBERED_SECONDS
            self._longest_survived = 0.0
