"""How real endpoints answer a judge's request: what each rejects, ignores or wraps, in its own words.

Use one as `mock.reply = partial(dialect, mock)`.
"""

from starlette.responses import JSONResponse

from tests.support.judge import completion, error


def _format(call):
    return call.body.get("response_format", {}).get("type")


def _has_system(call):
    return call.body["messages"][0]["role"] == "system"


def _is_strict(schema):
    if schema["type"] == "array":
        return schema.keys() == {"type", "items"} and _is_strict(schema["items"])
    if schema["type"] != "object":
        return schema.keys() <= {"type", "enum"}
    closed = schema.get("additionalProperties") is False and schema["required"] == list(schema["properties"])
    return closed and all(map(_is_strict, schema["properties"].values()))


def openai(mock, call):
    if _format(call) == "json_schema" and not _is_strict(
        call.body["response_format"]["json_schema"]["schema"]
    ):
        return error(400, "Invalid schema for response_format 'verdict'.", type="invalid_request_error")
    return None


def openai_reasoning(mock, call):
    for name in ("max_tokens", "n", "top_p"):
        if name in call.body:
            return error(
                400, f"Unsupported parameter: '{name}' is not supported with this model.", param=name
            )
    if call.body.get("temperature", 1) != 1:
        message = "Unsupported value: 'temperature' does not support 0 with this model."
        return error(400, message, param="temperature", code="unsupported_value")
    return openai(mock, call)


def openai_early_reasoning(mock, call):
    if _has_system(call):
        message = "Unsupported value: 'messages[0].role' does not support 'system' with this model."
        return error(400, message, param="messages[0].role", code="unsupported_value")
    if kind := _format(call):
        return error(
            400, f"Invalid parameter: 'response_format' of type '{kind}' is not supported with this model."
        )
    return openai_reasoning(mock, call)


def azure_deployment(mock, call):
    if "api-version" not in call.query:
        return error(404, "Resource not found", code="404")
    if "api-key" not in call.headers:
        return error(401, "Access denied due to invalid subscription key or wrong API endpoint.", code="401")
    if _format(call) == "json_schema" and call.query["api-version"] < "2024-08":
        message = "response_format value as json_schema is enabled only for api versions 2024-08-01-preview"
        return error(400, message, code="BadRequest")
    return completion(call, mock.verdict(call), prompt_filter_results=[{"prompt_index": 0}])


def anthropic(mock, call):
    """Its compatible endpoint ignores response_format."""
    if "temperature" in call.body:
        return error(400, "`temperature` is deprecated for this model.", type="invalid_request_error")
    return f"Here is my assessment:\n\n```json\n{mock.verdict(call)}\n```"


def vllm(mock, call):
    """With a chat template that has no system role, and no reasoning parser."""
    if _has_system(call):
        return error(400, "System role not supported", type="BadRequestError", code=400)
    return f'<think>\nPerhaps {{"score": 1}}? No.\n</think>\n\n{mock.verdict(call)}'


def ollama(mock, call, context=4096):
    """A prompt that does not fit is cut to half the context, with no error."""
    tokens = len(call.text) // 4
    usage = {"prompt_tokens": tokens if tokens <= context else context // 2 + 2, "completion_tokens": 90}
    return completion(call, mock.verdict(call), usage=usage, system_fingerprint="fp_ollama")


def llama_cpp(mock, call, context=4096):
    if _has_system(call):
        return error(500, "System role not supported", type="server_error", code=500)
    if (tokens := len(call.text) // 4) > context:
        message = f"request ({tokens} tokens) exceeds the available context size ({context} tokens)"
        return error(400, message, type="exceed_context_size_error", n_prompt_tokens=tokens, n_ctx=context)
    return completion(call, mock.verdict(call), timings={"prompt_n": tokens})


def unknown_fields(mock, call):
    """A FastAPI server that validates its input."""
    if _format(call):
        return JSONResponse({"detail": "Unexpected fields in the request: {'response_format'}"}, 422)
    return None


def vllm_small_context(mock, call, context=4096):
    """The cap on output counts against the context."""
    cap, tokens = (
        call.body.get("max_tokens") or call.body.get("max_completion_tokens", 0),
        len(call.text) // 4,
    )
    if tokens + cap > context:
        return error(
            400,
            f"This model's maximum context length is {context} tokens. However, you requested "
            f"{tokens + cap} tokens ({tokens} in the messages, {cap} in the completion).",
        )
    return None


def gemini(mock, call):
    if _format(call) == "json_schema":
        return error(400, "Invalid value at 'generation_config.response_schema.properties[0].value.enum[0]'")
    return None


def gateway(mock, call):
    return (
        error(500, "This model does not support response_schema") if _format(call) == "json_schema" else None
    )
