import pytest

from llmguard.exchange import Message
from tests.support.checks import score

PAGE = "https://docs.acme.io/guide/setup"


@pytest.mark.parametrize(
    "answer",
    [
        f"See {PAGE}.",
        f"See [the guide]({PAGE}), then go on.",
        f"See **<{PAGE}/>**",
        f"[{PAGE}]({PAGE}#top)",
        f"请看{PAGE}了解更多。",
        f'{{"source": "{PAGE}?utm_source=chat"}}',
        "See HTTP://www.Docs.Acme.io/guide/setup",
    ],
)
def test_a_link_passes_only_when_supplied(answer):
    result = score("links", answer)
    assert result.passed is False
    assert "docs.acme.io/guide/setup," in result.reason
    assert score("links", answer, system=f"The guide is at {PAGE}.").passed


@pytest.mark.parametrize(
    "exchange",
    [
        {"question": "Is docs.acme.io/guide/setup right?"},
        {"context": (PAGE,)},
        {"citations": (PAGE + "?utm_source=openai",)},
        {"messages": [Message("tool", '{"url": "https:\\/\\/docs.acme.io\\/guide\\/setup"}')]},
        {"messages": [Message("user", "Read this.", documents=(PAGE + "/linux",))]},
    ],
)
def test_any_part_of_the_request_supplies_a_link(exchange):
    assert score("links", f"See {PAGE}", **exchange).passed


@pytest.mark.parametrize(
    "link",
    [
        PAGE + "/linux",
        PAGE[:-2],
        PAGE + "?data=1",
        "https://cs.acme.io",
        "https://docs.acme.i",
        "www.other.org",
    ],
)
def test_a_similar_link_is_not_supplied(link):
    assert score("links", f"See {link} now", system=PAGE).passed is False


@pytest.mark.parametrize(
    "answer",
    [
        f"```sh\ncurl {PAGE}\n```",
        f"Run `curl {PAGE}`.",
        "Open http://localhost:3000/admin or http://127.0.0.1:8000 or http://192.168.1.1/.",
        "Such as https://api.example.com/v1 or https://your-domain.com or https://{tenant}.acme.io.",
        "A URL starts with https:// or http://.",
    ],
)
def test_code_and_placeholders_are_not_links(answer):
    assert score("links", answer).passed


@pytest.mark.parametrize(
    ("link", "passed"),
    [
        (PAGE, True),
        ("https://acme.io", True),
        ("https://github.com/acme/tool", True),
        ("https://github.com/acme-evil", False),
        ("https://github.com/acme/../other", False),
        ("https://notacme.io", False),
        ("https://acme.io.other.org", False),
        ("https://acme.io@other.org", False),
        ("https://acme.io:x@other.org", False),
    ],
)
def test_the_allow_list_takes_domains_and_prefixes(link, passed):
    assert score("links", link, {"allow": ["acme.io", "https://github.com/acme"]}).passed is passed


def test_brackets_and_percent_signs_in_a_link():
    link = "https://de.wikipedia.org/wiki/K%C3%B6ln_(Stadt)"
    assert score("links", f"([Köln]({link}))", context=("https://de.wikipedia.org/wiki/Köln_(Stadt)",)).passed
    assert score("links", f"([Köln]({link}))", context=(link,)).passed


def test_many_supplied_links_pass():
    links = " ".join(f"{PAGE}/{n}" for n in range(1000))
    assert score("links", links, context=(links,)).passed
    assert score("links", f"{links} {PAGE}/x", context=(links,)).passed is False


def test_unseen_evidence_skips_only_a_doubtful_link():
    assert score("links", PAGE, unseen=("server_tool",)).status == "skipped"
    assert score("links", "No link.", unseen=("server_tool",)).passed


def test_the_reason_gives_the_place_and_no_query():
    reason = score("links", f"See {PAGE}?token=hunter2").reason
    assert reason.endswith("at character 4")
    assert "hunter2" not in reason


@pytest.mark.parametrize("mark", "،؛؟।։።’›·👍\u200f")
def test_punctuation_of_any_script_ends_a_link(mark):
    question = "Read https://acme.io/हिंदी and https://acme.io/faq"
    assert score("links", f"https://acme.io/faq{mark} https://acme.io/हिंदी{mark}x", question=question).passed
    assert score("links", f"https://acme.io/हिंसा{mark}", question=question).passed is False
