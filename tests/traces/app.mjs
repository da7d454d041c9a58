// The calls of app.py's `chat`, through the Vercel AI SDK: node app.mjs LLM_URL OTLP_URL
import { createOpenAI } from "@ai-sdk/openai";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { resourceFromAttributes } from "@opentelemetry/resources";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { generateObject, generateText, jsonSchema, stepCountIs, streamText, tool } from "ai";

const [llmUrl, otlpUrl] = process.argv.slice(2);
const provider = new NodeTracerProvider({
  resource: resourceFromAttributes({ "service.name": "cities" }),
  spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter({ url: `${otlpUrl}/v1/traces` }))],
});
provider.register();

const city = jsonSchema({ type: "object", properties: { city: { type: "string" } }, required: ["city"] });
const weather = { description: "The weather in a city.", inputSchema: city };
const options = {
  model: createOpenAI({ baseURL: `${llmUrl}/v1`, apiKey: "key" }).chat("gpt-4o-mini"),
  system: "You answer questions about cities.",
  maxRetries: 0,
  experimental_telemetry: { isEnabled: true },
};

await generateText({ ...options, prompt: "What is the capital of France?", temperature: 0.5, maxOutputTokens: 50 });
await streamText({ ...options, prompt: "Stream the capital of France." }).consumeStream();
await generateText({
  ...options,
  prompt: "What is the weather in Paris?",
  tools: { weather: tool({ ...weather, execute: async () => "18 degrees" }) },
  stopWhen: stepCountIs(2),
});
await streamText({ ...options, prompt: "Stream the weather in Paris.", tools: { weather: tool(weather) } }).consumeStream();
await generateObject({ ...options, prompt: "Name a city in JSON.", schema: city });
await generateText({ ...options, prompt: "Write at length." });
await generateText({ ...options, prompt: "Fail." }).catch(() => {});
await provider.shutdown();
