"""OpenAI's legacy completions: a prompt in, text out."""

from msgspec import Raw

from llmguard.exchange import Exchange, Message
from llmguard.formats import writing
from llmguard.formats.openai_chat import writer
from llmguard.formats.openai_chat.reader import ChatReader
from llmguard.formats.openai_chat.request import Sampling, read_sampling
from llmguard.formats.parsing import ABSENT, FormatError, Parser, load
from llmguard.formats.parts import note_unseen, without_none
from llmguard.formats.wire_format import WireFormat
from llmguard.formats.writing import Body, Json


class Request(Sampling):
    prompt: Raw = ABSENT  # text or token ids, alone or in a batch
    suffix: str | None = None


_REQUEST = Parser(Request)
_KIND = "text_completion"


def read_request(exchange: Exchange, body: bytes) -> None:
    request = _REQUEST.parse(body)
    if not request.prompt:
        raise FormatError("the request has no prompt")
    read_sampling(exchange, request)
    prompt = load(request.prompt)
    first, *others = prompt if prompt and isinstance(prompt, list) else [prompt]
    if not isinstance(first, str):
        first = ""
        note_unseen(exchange, "token_ids")
    elif others:  # the first choice answers the first prompt
        note_unseen(exchange, "other_prompts")
    exchange.messages = [Message("user", first, documents=(request.suffix,) if request.suffix else ())]


def write_request(exchange: Exchange) -> tuple[str, Json]:
    same = (
        "temperature",
        "top_p",
        "max_tokens",
        "stop",
        "seed",
        "presence_penalty",
        "frequency_penalty",
        "structured_outputs",
    )
    parameters = writing.renamed(
        exchange, max_completion_tokens="max_tokens", **{name: name for name in same}
    )
    return "/v1/completions", parameters | without_none(
        model=exchange.requested_model,
        prompt="\n\n".join(map(writing.full_text, exchange.messages)),
        stream=exchange.stream or None,
    )


def write_response(exchange: Exchange) -> Body:
    pieces = []
    for index, choice in enumerate(writing.choices(exchange)):
        *texts, last = [*writing.words(choice.text), ""] if exchange.stream else [choice.text]
        piece = {"index": index, "logprobs": None, "finish_reason": None}
        pieces += [piece | {"text": text} for text in texts]
        pieces.append(piece | {"text": last, "finish_reason": writing.finish_word(choice, writer.FINISH)})
    return (writer.write_chunks if exchange.stream else writer.write_whole)(exchange, _KIND, pieces)


FORMAT = WireFormat(
    "openai-completions", ChatReader, write_response, read_request, write_request, writer.write_error
)
