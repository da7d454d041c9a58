import pytest

from llmguard import formats

VERTEX = "/v1/projects/p/locations/us-east5/publishers"

GENERATIONS = {
    "/v1/chat/completions": "openai-chat",
    "/chat/completions/": "openai-chat",
    "//v1//chat//completions": "openai-chat",
    "/openai/deployments/d/chat/completions?api-version=2024-10-21": "openai-chat",
    f"{VERTEX}/mistralai/models/mistral-large:streamRawPredict": "openai-chat",
    "/v1/completions": "openai-completions",
    "/v1/fim/completions": "openai-completions",
    "/openai/v1/responses": "openai-responses",
    "/messages": "anthropic-messages",
    "/anthropic/v1/messages": "anthropic-messages",
    f"{VERTEX}/anthropic/models/claude@2026:rawPredict": "anthropic-messages",
    f"{VERTEX}/anthropic/models/claude@2026:streamRawPredict": "anthropic-messages",
    "/v1beta/models/g:generateContent": "gemini",
    f"{VERTEX}/google/models/g:streamGenerateContent": "gemini",
    "/api/chat": "ollama-chat",
    "/ollama/api/generate": "ollama-generate",
}
OTHERS = [
    "/",
    "/v1/embeddings",
    "/v1/messages/count_tokens",
    "/v1/messages/batches",
    "/v1/threads/thread_1/messages",
    "/v1/conversations/c1/messages",
    "/v1/chat/completions/chatcmpl-1",
    "/v1/chat/completions/chatcmpl-1/messages",
    "/v1/organization/usage/completions",
    "/v1/autocompletions",
    "/v1/responses/resp_1/cancel",
    "/v1/responses/input_tokens",
    "/v1/responses/compact",
    "/v1/files?next=/v1/responses",
    "/v1beta/models/g:countTokens",
    "/v1beta/models/g:batchGenerateContent",
    f"{VERTEX}/anthropic/models/count-tokens:rawPredict",
    "/v1/projects/p/locations/l/endpoints/1:rawPredict",
    "/api/embed",
]


@pytest.mark.parametrize(("path", "name"), GENERATIONS.items())
def test_a_generation_is_told_from_its_path(path, name):
    assert formats.detect(path) is formats.FORMATS[name]


@pytest.mark.parametrize("path", OTHERS)
def test_look_alikes_are_not_generations(path):
    assert formats.detect(path) is None
