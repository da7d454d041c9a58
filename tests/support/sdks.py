"""The official SDKs behind one call: `SDKS[format](base_url, stream)` gives the answer's text."""

import anthropic
import ollama
import openai
from google import genai

QUESTION = "What is the capital of France?"
MESSAGES = [{"role": "user", "content": QUESTION}]
API_ERRORS = (openai.APIStatusError, anthropic.APIStatusError, genai.errors.APIError, ollama.ResponseError)


def _openai(url):
    return openai.OpenAI(base_url=f"{url}/v1", api_key="sk-test", max_retries=0)


def chat(url, stream):
    with _openai(url) as client:
        result = client.chat.completions.create(model="model-a", messages=MESSAGES, stream=stream)
        if not stream:
            return result.choices[0].message.content
        return "".join(chunk.choices[0].delta.content or "" for chunk in result if chunk.choices)


def responses(url, stream):
    with _openai(url) as client:
        if not stream:
            return client.responses.create(model="model-a", input=QUESTION).output_text
        with client.responses.stream(model="model-a", input=QUESTION) as events:
            return events.get_final_response().output_text


def completions(url, stream):
    with _openai(url) as client:
        result = client.completions.create(model="model-a", prompt=QUESTION, stream=stream)
        return "".join(chunk.choices[0].text for chunk in (result if stream else [result]) if chunk.choices)


def messages(url, stream):
    with anthropic.Anthropic(base_url=url, api_key="sk-test", max_retries=0) as client:
        request = {"model": "model-a", "max_tokens": 100, "messages": MESSAGES}
        if not stream:
            return client.messages.create(**request).content[0].text
        with client.messages.stream(**request) as events:
            return events.get_final_text()


def gemini(url, stream):
    options = {"base_url": url, "retry_options": {"attempts": 1}}
    with genai.Client(api_key="test", http_options=options) as client:
        request = {"model": "model-a", "contents": QUESTION}
        if not stream:
            return client.models.generate_content(**request).text
        return "".join(chunk.text or "" for chunk in client.models.generate_content_stream(**request))


def ollama_chat(url, stream):
    result = ollama.Client(url).chat("model-a", MESSAGES, stream=stream)
    return "".join(chunk.message.content for chunk in (result if stream else [result]))


def ollama_generate(url, stream):
    result = ollama.Client(url).generate("model-a", QUESTION, stream=stream)
    return "".join(chunk.response for chunk in (result if stream else [result]))


SDKS = {
    "openai-chat": chat,
    "openai-responses": responses,
    "openai-completions": completions,
    "anthropic-messages": messages,
    "gemini": gemini,
    "ollama-chat": ollama_chat,
    "ollama-generate": ollama_generate,
}
