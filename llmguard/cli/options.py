"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Config = Annotated[Path | None, Option("--config", help="The settings file. Default: llmguard.yaml.")]
DataDir = Annotated[Path | None, Option("--data-dir", help="The data folder. Default: .llmguard.")]
Database = Annotated[str | None, Option("--database", help="A postgresql:// or sqlite:/// URL.")]
Upstream = Annotated[
    str | None, Option("--upstream", help="The LLM API's base URL, such as https://api.openai.com/v1.")
]
Host = Annotated[str | None, Option("--host", help="The address to listen on. Default: 127.0.0.1.")]
Port = Annotated[int | None, Option("--port", help="The proxy's port. Default: 8080.")]
AdminHost = Annotated[str | None, Option("--admin-host", help="The admin port's address. Default: --host.")]
AdminPort = Annotated[int | None, Option("--admin-port", help="The admin port. Default: 9464.")]
JudgeModel = Annotated[str | None, Option("--judge-model", help="The model that judges.")]
JudgeUrl = Annotated[str | None, Option("--judge-url", help="The judge's OpenAI-compatible base URL.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
FieldMap = Annotated[
    list[str] | None, Option("--map", metavar="FIELD=COLUMN", help="Read a field from another column.")
]
