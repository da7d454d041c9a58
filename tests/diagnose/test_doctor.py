import json
import re
from functools import partial
from pathlib import Path

import pytest

from llmguard.config import Settings
from llmguard.diagnose.doctor import examine
from llmguard.store import Store, exchanges
from tests.support import dialects
from tests.support.exchanges import make_exchange
from tests.support.judge import MockJudge, completion, error
from tests.support.servers import free_port, run_cli


@pytest.fixture
def mock():
    def score(call, criterion):
        return 1 if "Bananas" in call.answer else 5

    with MockJudge(score) as mock:
        yield mock


async def findings(settings, level):
    return [finding.text async for finding in examine(settings) if finding.level == level]


async def test_a_sound_judge_has_no_problem_and_no_store_is_made(mock):
    mock.reply = partial(dialects.openai_reasoning, mock)
    found = [finding async for finding in examine(mock.settings())]
    assert {finding.level for finding in found if finding.subject == "judge"} == {"ok"}
    assert any("rejects a temperature" in finding.text for finding in found)
    assert not Path(".llmguard").exists()


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (dialects.ollama, "silently cuts long prompts"),
        (partial(dialects.ollama, context=8192), "silently cuts long prompts"),
        (dialects.llama_cpp, "lower judge.conversation_tokens"),
        (lambda mock, call: error(401, "Incorrect key: hunter2hunter2"), "LLMGUARD_JUDGE_API_KEY"),
        (lambda mock, call: error(404), "check judge.model"),
        (lambda mock, call: "It is good.", "no verdict in JSON"),
    ],
)
async def test_a_judges_fault_comes_with_its_fix(mock, reply, advice):
    mock.reply = partial(reply, mock)
    (problem,) = await findings(mock.settings(api_key="hunter2hunter2"), "problem")
    assert advice in problem
    assert "hunter2" not in problem


@pytest.mark.parametrize(("window", "problems"), [(10**6, 0), (16_000, 1)])
async def test_with_no_token_counts_a_cut_shows_in_what_the_judge_recalls(mock, window, problems):
    def reply(call):
        codes = " ".join(re.findall(r"code is (\w+)", call.text[-window:]))
        text = (
            json.dumps({"recall": {"explanation": codes}})
            if call.criteria == ["recall"]
            else mock.verdict(call)
        )
        return completion(call, text, usage=None)

    mock.reply = reply
    assert len(await findings(mock.settings(), "problem")) == problems


async def test_a_judge_of_its_own_answers_and_one_that_likes_everything_get_warnings(mock):
    mock.score = 5
    settings = mock.settings(model="gpt-4o")
    async with Store(settings) as store, store.write() as connection:
        await exchanges.add(connection, [make_exchange(model="gpt-4o-2024-08-06")])
    warnings = "\n".join(await findings(settings, "warning"))
    assert "same model" in warnings
    assert "scored nonsense" in warnings
    assert "same model" not in "\n".join(await findings(mock.settings(model="gpt-4o-mini"), "warning"))


async def test_bad_settings_and_stores_are_named():
    assert "--judge-url" in (await findings(Settings(judge={"model": "m"}), "problem"))[0]
    Path("file").write_text("not a database, whatever its name")
    assert "cannot make" in (await findings(Settings(data_dir="file/data"), "problem"))[0]
    assert "cannot write" in (await findings(Settings(database="sqlite:///file"), "problem"))[0]
    (problem,) = await findings(
        Settings(database=f"postgresql://u:hunter2@127.0.0.1:{free_port()}/d"), "problem"
    )
    assert "hunter2" not in problem


def test_the_command_exits_1_only_when_something_needs_fixing(mock):
    sound = run_cli("doctor", "--upstream", mock.root, "--judge-model", "j")
    assert (sound.returncode, "gives valid verdicts" in sound.stdout) == (0, True)
    broken = run_cli("doctor", "--upstream", f"http://u:hunter2@127.0.0.1:{free_port()}/v1?key=hunter2")
    assert (broken.returncode, "cannot reach" in broken.stdout) == (1, True)
    assert "hunter2" not in broken.stdout + broken.stderr


async def test_a_judge_with_a_url_but_no_model_is_a_warning(mock):
    assert any("a URL but no model" in text for text in await findings(mock.settings(model=None), "warning"))
