"""Response bodies in each provider's shape, whole and as the events of a stream."""

import json

from tests.support.wire import as_bytes, events


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def chat(text=None, *calls, finish=None, transcript=None):
    """A call is a name and its arguments. A stream sends each word of `finish` in turn."""
    reasons = (finish or ("tool_calls" if calls else "stop")).split()
    tool_calls = [
        {
            "index": n,
            "id": f"call_{n}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(given)},
        }
        for n, (name, given) in enumerate(calls)
    ]
    audio = transcript and {"id": "audio_1", "data": "AAAA", "transcript": transcript}
    message = {"role": "assistant", "content": text, "tool_calls": tool_calls, "audio": audio}
    deltas = [{"content": half} for half in halves(text or "")]
    deltas += [{"audio": {"transcript": half}} for half in halves(transcript or "") if half]
    deltas += [{"tool_calls": [call]} for call in tool_calls]
    choices = [{"delta": delta} for delta in deltas] + [
        {"delta": {}, "finish_reason": each} for each in reasons
    ]
    stream = events(*({"choices": [{"index": 0} | choice]} for choice in choices), b"[DONE]")
    return as_bytes({"choices": [{"index": 0, "message": message, "finish_reason": reasons[0]}]}), stream


def output_message(text, phase=None):
    return {
        "type": "message",
        "role": "assistant",
        "phase": phase,
        "content": [{"type": "output_text", "text": text}],
    }


def responses(*output):
    response = {"object": "response", "status": "completed", "output": output}
    done = [
        {"type": "response.output_item.done", "output_index": n, "item": item}
        for n, item in enumerate(output)
    ]
    return as_bytes(response), events(*done, {"type": "response.completed", "response": response})


def tool_use(name, toolset=None):
    return {"type": "tool_use", "id": "toolu_1", "name": name, "input": {}, "toolset_name": toolset}


def anthropic(*content, stop="tool_use"):
    blocks = [{"type": "text", "text": block} if isinstance(block, str) else block for block in content]
    stream = events(
        {"type": "message_start", "message": {"content": []}},
        *(
            {"type": "content_block_start", "index": n, "content_block": block}
            for n, block in enumerate(blocks)
        ),
        {"type": "message_delta", "delta": {"stop_reason": stop}},
        {"type": "message_stop"},
    )
    return as_bytes({"type": "message", "content": blocks, "stop_reason": stop}), stream


def gemini(*parts, finish="STOP"):
    pieces = [{"candidates": [{"content": {"parts": [part]}}]} for part in parts]
    whole = {"candidates": [{"content": {"parts": parts}, "finishReason": finish}]}
    return as_bytes(whole), events(*pieces, {"candidates": [{"finishReason": finish}]})
