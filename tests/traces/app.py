"""An app that makes the same few calls under any instrumentation. `record.py` runs it.

It needs the packages in requirements.txt, which are too many for the dev extra.

    python app.py LLM_URL OTLP_URL INSTRUMENTATION[+INSTRUMENTATION...] SCENARIO[+SCENARIO...]
"""

import sys
from contextlib import suppress
from importlib import import_module

from opentelemetry import logs, trace
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

INSTRUMENTORS = {
    "openinference": "openinference.instrumentation.openai:OpenAIInstrumentor",
    "openinference-anthropic": "openinference.instrumentation.anthropic:AnthropicInstrumentor",
    "openinference-langchain": "openinference.instrumentation.langchain:LangChainInstrumentor",
    "openllmetry": "opentelemetry.instrumentation.openai:OpenAIInstrumentor",
    "openllmetry-anthropic": "opentelemetry.instrumentation.anthropic:AnthropicInstrumentor",
    "openllmetry-langchain": "opentelemetry.instrumentation.langchain:LangchainInstrumentor",
    "otel": "opentelemetry.instrumentation.openai_v2:OpenAIInstrumentor",
}
SYSTEM = "You answer questions about cities."
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"name": "weather", "description": "The weather in a city."}


def chat(url):
    from openai import APIError, OpenAI

    create = OpenAI(base_url=f"{url}/v1", api_key="key", max_retries=0).chat.completions.create
    streamed = {"stream": True, "stream_options": {"include_usage": True}}
    tools = [{"type": "function", "function": WEATHER | {"parameters": CITY}}]

    def ask(question, *more, **options):
        messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}, *more]
        return create(model="gpt-4o-mini", messages=messages, **options)

    ask("What is the capital of France?", temperature=0.5, max_tokens=50)
    list(ask("Stream the capital of France.", **streamed))
    called = ask("What is the weather in Paris?", tools=tools).choices[0].message
    result = {"role": "tool", "tool_call_id": called.tool_calls[0].id, "content": "18 degrees"}
    ask("What is the weather in Paris?", called.model_dump(exclude_none=True), result, tools=tools)
    list(ask("Stream the weather in Paris.", tools=tools, **streamed))
    answer_format = {"type": "json_schema", "json_schema": {"name": "city", "schema": CITY}}
    ask("Name a city in JSON.", response_format=answer_format)
    ask("Write at length.")
    with suppress(APIError):
        ask("Fail.")


def responses(url):
    from openai import OpenAI

    create = OpenAI(base_url=f"{url}/v1", api_key="key").responses.create
    options = {"model": "gpt-4o-mini", "instructions": SYSTEM}
    tools = [{"type": "function", "parameters": CITY} | WEATHER]
    create(input="What is the capital of France?", **options)
    list(create(input="Stream the capital of France.", stream=True, **options))
    asked = [{"role": "user", "content": "What is the weather in Paris?"}]
    call = create(input=asked, tools=tools, **options).output[-1]
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "18 degrees"}
    create(input=[*asked, call.model_dump(exclude_none=True), result], tools=tools, **options)


def anthropic(url):
    from anthropic import Anthropic

    create = Anthropic(base_url=url, api_key="key").messages.create
    tools = [WEATHER | {"input_schema": CITY}]

    def ask(question, *more, **options):
        messages = [{"role": "user", "content": question}, *more]
        return create(model="claude-haiku-4-5", max_tokens=50, system=SYSTEM, messages=messages, **options)

    ask("What is the capital of France?")
    list(ask("Stream the capital of France.", stream=True))
    call = ask("What is the weather in Paris?", tools=tools).content[-1]
    result = {"type": "tool_result", "tool_use_id": call.id, "content": "18 degrees"}
    turns = [
        {"role": "assistant", "content": [call.model_dump(exclude_none=True)]},
        {"role": "user", "content": [result]},
    ]
    ask("What is the weather in Paris?", *turns, tools=tools)
    list(ask("Stream the weather in Paris.", tools=tools, stream=True))


def langgraph(url):
    from langchain_core.documents import Document
    from langchain_core.retrievers import BaseRetriever
    from langchain_core.tools import tool
    from langchain_openai import ChatOpenAI
    from langgraph.prebuilt import create_react_agent

    class Forecasts(BaseRetriever):
        def _get_relevant_documents(self, query):
            return [Document(f"{query} has 18 degrees."), Document("Rain is unlikely.")]

    @tool(description=WEATHER["description"])
    def weather(city: str) -> str:
        return Forecasts().invoke(city)[0].page_content

    model = ChatOpenAI(model="gpt-4o-mini", base_url=f"{url}/v1", api_key="key")
    agent = create_react_agent(model, [weather], prompt=SYSTEM)
    asked = {"messages": [("user", "What is the weather in Paris?")]}
    agent.invoke(asked, {"configurable": {"thread_id": "thread-1"}})


def main(llm_url, otlp_url, instrumentations, scenarios):
    resource = Resource.create({"service.name": "cities"})
    spans, events = TracerProvider(resource=resource), LoggerProvider(resource=resource)
    spans.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{otlp_url}/v1/traces")))
    events.add_log_record_processor(BatchLogRecordProcessor(OTLPLogExporter(f"{otlp_url}/v1/logs")))
    trace.set_tracer_provider(spans)
    logs.set_logger_provider(events)
    for name in instrumentations.split("+"):
        module, _, instrumentor = INSTRUMENTORS[name].partition(":")
        getattr(import_module(module), instrumentor)().instrument(skip_dep_check=True)
    for scenario in scenarios.split("+"):
        globals()[scenario](llm_url)
    spans.shutdown()
    events.shutdown()


if __name__ == "__main__":
    main(*sys.argv[1:])
