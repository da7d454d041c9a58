"""Errors meant for people: each message names the cause and, where there is one, the fix."""


class LlmguardError(Exception):
    """Bad input, in a file, a flag or a setting. The command line prints it and exits 2."""

    exit_code = 2


class Unavailable(LlmguardError):
    """Something that we depend on did not answer, so nothing could be measured."""

    exit_code = 3


class BadConfig(LlmguardError):
    """The settings cannot be read, or are not valid."""
