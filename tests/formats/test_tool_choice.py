"""A request's limits on tool calls survive being replayed in another format."""

import json

import pytest

from llmguard.exchange import TOOLSET, Tool
from llmguard.formats.tool_choice import ToolChoice
from tests.support.upstream import request_for
from tests.support.wire import read

TOOLS = (Tool("tide"), Tool("moon"), Tool("clock"))
SIMPLE = [ToolChoice("auto"), ToolChoice("none"), ToolChoice("required"), ToolChoice("required", ("tide",))]
SUBSETS = [ToolChoice("auto", ("tide",)), ToolChoice("required", ("tide", "moon"))]


@pytest.mark.parametrize("name", ["openai-chat", "openai-responses", "anthropic-messages", "gemini"])
def test_a_written_choice_reads_back(name):
    for choice in SIMPLE + (SUBSETS if name != "anthropic-messages" else []):
        path, body = request_for(name, tools=TOOLS, parameters={"tool_choice": choice.for_chat()})
        assert ToolChoice.parse(read(path, body).parameters["tool_choice"]) == choice


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"name": "tide"}, ("required", ("tide",))),
        ({"type": "custom", "custom": {"name": "tide"}}, ("required", ("tide",))),
        ({"type": "shell"}, ("required", ("shell",))),
        ({"type": "mcp", "server_label": "sea", "name": "tide"}, ("", ())),
        ({"type": "file_search"}, ("", ())),
        (7, ("", ())),
    ],
)
def test_only_a_tool_that_the_client_runs_is_required(given, expected):
    assert ToolChoice.parse(given) == expected


def test_namespaces_are_replayed_and_toolsets_are_not():
    tools = (Tool("tide"), Tool("search", namespace="docs"), Tool("search", namespace="crm"))
    toolset = Tool(TOOLSET, namespace="browser")
    assert read(*request_for("openai-responses", tools=(*tools, toolset))).tools == tools
    assert "tools" not in json.loads(request_for("openai-chat", tools=(toolset,))[1])
