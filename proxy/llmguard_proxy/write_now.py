"""Our extension to ASGI, by which a chunk of a stream reaches the client without waking a task.

A server or middleware that supports it puts a function in the scope, under `WRITE_NOW`. Once the response has
started, the function either sends a chunk of the body and returns True, or returns False, and the caller
then sends that chunk in the usual way. The chunk must not be empty or the last.
"""

from collections.abc import Callable

WRITE_NOW = "llmguard.write_now"

WriteNow = Callable[[bytes], bool]
