"""What the pages name exists: links, commands, flags, settings and metrics."""

import json
import re
import runpy
import shlex
from pathlib import Path

import pytest
import yaml
from typer.main import get_command

from llmguard.cli import app
from llmguard.config import Settings, load_settings
from llmguard.config.reference import entries
from llmguard.judge.rubric import load_rubrics
from llmguard.service.pipeline import Pipeline
from tests.support.docs import PAGES, blocks, example, name_of, prose
from tests.support.needs import ROOT

CLI = get_command(app)
each_page = pytest.mark.parametrize("page", PAGES, ids=name_of)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_resolve(page):
    for link in re.findall(r"\]\((?!https?://)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), link


def test_the_readme_leads_to_every_page():
    assert [name for name in map(name_of, PAGES[1:]) if f"(docs/{name})" not in prose(PAGES[0])] == []


def test_the_references_are_current():
    for path, text in runpy.run_path(str(ROOT / "scripts" / "references.py"))["pages"]().items():
        assert path.read_text() == text, "run scripts/references.py"


def test_every_setting_is_described():
    assert [entry.name for entry in entries() if not entry.description] == []


def find_command(words):
    """The command that a line names, and the words after its name."""
    command = CLI
    while words and hasattr(command, "commands") and not words[0].startswith("-"):
        command, words = command.commands[words[0]], words[1:]
    return command, words


def command_lines():
    """What follows `llmguard` where the shell would run it: first, or after a pipe, variables or a folder."""
    start = r"(?m)(?:^(?:\$ )?(?:\w+=\S+ )*|\| |\$\(|/bin/|_TOKEN )(?:llmguard|scripts/run) ([^|>)\n]+)"
    for block in blocks("sh", "console"):
        for line in re.findall(start, block.text.replace("\\\n", " ")):
            yield [word for word in shlex.split(line, comments=True) if word != "..."]


@pytest.mark.parametrize("words", list(command_lines()), ids=" ".join)
def test_a_command_line_parses(words):
    command, arguments = find_command(words)
    command.make_context(words[0], arguments)


@each_page
def test_commands_named_in_prose_exist_with_their_flags(page):
    for line in re.findall(r"`llmguard\s+([a-z][^`]*)`", prose(page)):
        command, words = find_command(line.removesuffix("…").split())
        flags = {flag for parameter in command.params for flag in parameter.opts}
        assert {word for word in words if word.startswith("--")} <= flags | {"--help"}, line


@each_page
def test_settings_and_variables_exist(page):
    names = {f"{entry.section}.{entry.name}".lstrip(".") for entry in entries()}
    sections = "|".join({entry.section for entry in entries()} - {""})
    assert set(re.findall(rf"`((?:{sections})\.(?!py`|json`)\w+)[`:]", prose(page))) <= names
    variables = {name.replace(".", "_").upper() for name in names} | {"CONFIG"}
    assert set(re.findall(r"\bLLMGUARD_(\w+)", page.read_text())) <= variables


@each_page
def test_metrics_exist(page):
    reference = (ROOT / "docs" / "metrics.md").read_text()
    for name in re.findall(r"\bllmguard_(?!process_)\w+_\w+(?![\w*])", page.read_text()):
        assert f"| `{re.sub(r'_(bucket|count|sum)$', '', name)}` |" in reference, name


def settings_examples():
    for block in blocks("yaml"):
        values = yaml.safe_load(block.text)
        is_for_another_program = re.match(r"# \w+\.yml\n", block.text)
        if not is_for_another_program and "levels" not in values:  # a rubric
            yield pytest.param(values["config"] if "image" in values else values, id=block.page.name)


@pytest.mark.parametrize("values", list(settings_examples()))
def test_a_config_starts_the_pipeline(values):
    Path("my_checks.py").write_text(example("checks.md", "python", "# my_checks.py"))
    Path("grounding.py").write_text(example("scorers.md", "python"))
    Path("llmguard.yaml").write_text(yaml.safe_dump(values))
    Pipeline(load_settings())


@pytest.mark.parametrize(("name", "scale"), [("tone", (0, 2)), ("no_legal_advice", (0, 1))])
def test_a_rubric_loads(name, scale):
    Path("rubric.yaml").write_text(example("judge.md", "yaml", f"name: {name}"))
    assert load_rubrics(Settings(judge={"rubrics": ["rubric.yaml"]}).judge)[name].scale == scale


def test_python_and_json_are_well_formed():
    for block in blocks("python"):
        compile(block.text, block.page.name, "exec")
    for block in blocks("json"):
        assert all(map(json.loads, block.text.splitlines()))
