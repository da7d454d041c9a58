"""CPU time to read each wire format: python bench/formats.py"""

import json
import time
import timeit

from llmguard.exchange import Choice, Exchange, Message, Tool, ToolCall
from llmguard.formats import FORMATS
from llmguard.formats.bedrock import INVOKE

PROSE = 'Refunds reach the "original" card within five working days.\nNo fee applies to them. '
PIECE = 16 * 1024


def prose(length):
    return (PROSE * (length // len(PROSE) + 1))[:length]


def microseconds(work):
    timer = timeit.Timer(work, timer=time.process_time)
    number = max(1, int(0.01 / max(timer.timeit(3) / 3, 1e-6)))
    return min(timer.repeat(15, number)) / number * 1e6


def request_cost(form, **fields):
    path, body = form.write_request(Exchange(requested_model="model", **fields))
    return microseconds(lambda: form.read_request(Exchange(path=path), body))


def answer(form, text, stream):
    choices = [Choice(text, stop="complete")]
    fields = {"id": "0" * 32, "model": "model-2027-01-01", "input_tokens": 500, "output_tokens": 300}
    return form.write_response(Exchange(stream=stream, choices=choices, **fields))[1]


def whole_cost(form):
    [body] = answer(form, prose(1400), stream=False)
    return microseconds(lambda: form.read_response(Exchange(), body))


def event_cost(form, count):
    events = answer(form, "word " * count, stream=True)
    body = b"".join(events)
    pieces = [body[start : start + PIECE] for start in range(0, len(body), PIECE)]

    def read():
        reader = form.reader(Exchange(stream=True))
        for piece in pieces:
            reader.feed(piece)
        reader.close()

    return microseconds(read) / len(events)


def agent_request():
    """About 400 KB: 30 tools, and 100 calls with their results."""
    schema = {"type": "object", "properties": {f"p{n}": {"description": prose(80)} for n in range(8)}}
    messages = [Message("system", prose(10_000)), Message("user", prose(500))]
    for n in range(100):
        call = ToolCall("tool_1", {"p1": prose(200), "p2": n}, f"call_{n}")
        messages += [Message("assistant", "", (call,)), Message("tool", prose(3000), (), call.id)]
    return {"messages": messages, "tools": tuple(Tool(f"tool_{n}", prose(300), schema) for n in range(30))}


def image_cost():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "iVBOR0w/" * 1_310_720}}
    body = json.dumps({"model": "model", "messages": [{"role": "user", "content": [image]}]}).encode()
    return microseconds(lambda: FORMATS["openai-chat"].read_request(Exchange(), body))


def main():
    small = [Message("system", prose(1500)), Message("user", prose(400))]
    columns = ("2 KB request", "1.4 KB answer", "400 KB agent", "event of 100", "event of 20,000")
    print(f"{'µs':20}", *(f"{column:>16}" for column in columns))
    for form in (*FORMATS.values(), INVOKE):
        costs = (
            request_cost(form, messages=small, parameters={"temperature": 0.2}),
            whole_cost(form),
            request_cost(form, **agent_request()),
            event_cost(form, 100),
            event_cost(form, 20_000),
        )
        print(f"{form.name:20}", *(f"{cost:16.2f}" for cost in costs))
    print(f"A request with a 10 MB image: {image_cost():.0f} µs")


if __name__ == "__main__":
    main()
