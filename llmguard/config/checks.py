"""Settings of the checks."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, StringConstraints, model_validator

from llmguard.config.section import Section


def as_list(value: Any) -> Any:
    items = value if isinstance(value, list | tuple) else [value]
    return [str(item) if type(item) is int else item for item in items]


def _spell_off(value: Any) -> Any:
    # YAML reads a bare `off` as false.
    return "off" if value is False else value


# One string or a list of them.
Strings = Annotated[tuple[Annotated[str, StringConstraints(min_length=1)], ...], BeforeValidator(as_list)]


class RuleSettings(Section):
    """One check, where it applies and what a failure does. Any other key is an option of the check."""

    model_config = ConfigDict(extra="allow")

    check: str
    """A built-in check, an entry point in `llmguard.checks`, `module:function` or `file.py:function`."""
    name: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_.-]{1,64}$")] | None = None
    """The name in scores and metrics, by default the check's. A default check's name replaces that check."""
    version: Annotated[str, Field(coerce_numbers_to_str=True)] = ""
    """Change it when your own check changes, so that old and new scores are not pooled."""
    app: Strings = ()
    """Apply only to these apps. Here and in `model`, `path` and `tag`, `*` stands for any text."""
    model: Strings = ()
    """Apply only to requests for these models."""
    path: Strings = ()
    """Apply only to these request paths."""
    tag: Strings = ()
    """Apply only to requests with one of these tags."""
    action: Annotated[Literal["observe", "block", "retry", "off"], BeforeValidator(_spell_off)] = "observe"
    """What a failure does: `observe`, `block` or `retry`. `off` turns off the rule of that name."""
    retries: Annotated[int, Field(ge=1, le=5)] = 1
    """How many more times `retry` asks."""
    then: Literal["block", "pass"] = "block"
    """What `retry` does when the last answer fails too."""
    on_error: Literal["block", "pass"] = "block"
    """What `block` and `retry` do with an answer that they could not check."""
    fallback: Annotated[str, StringConstraints(min_length=1)] | None = None
    """The answer that replaces a blocked one. Without it, the client gets an error."""
    status: Annotated[int, Field(ge=400, le=599)] = 422
    """The status of that error. The SDKs repeat a request by themselves after 408, 409, 429 and 5xx."""
    message: str | None = None
    """The message of that error. By default it names the rules."""

    @model_validator(mode="before")
    @classmethod
    def _name_alone(cls, value: Any) -> Any:
        return {"check": value} if isinstance(value, str) else value


class ChecksSettings(Section):
    defaults: bool = True
    """Whether the ten default checks run where no rule replaces them."""
    rules: list[RuleSettings] = Field(default_factory=list)
    """More checks, and options or enforcement for default ones: `- {check: secrets, action: block}`."""
