// Writes vercel_ai.jsonl: the spans of the Vercel AI SDK (ai 6.0.347) around a scripted model.
//   npm install ai zod @opentelemetry/sdk-trace-node @opentelemetry/otlp-transformer
//   node vercel_ai.mjs > vercel_ai.jsonl
import { trace } from "@opentelemetry/api";
import { JsonTraceSerializer } from "@opentelemetry/otlp-transformer";
import * as sdk from "@opentelemetry/sdk-trace-node";
import { generateText, simulateReadableStream, stepCountIs, streamText, tool } from "ai";
import { MockLanguageModelV3 } from "ai/test";
import { z } from "zod";

const exporter = new sdk.InMemorySpanExporter();
new sdk.NodeTracerProvider({ spanProcessors: [new sdk.SimpleSpanProcessor(exporter)] }).register();

const end = (unified) => ({ finishReason: { unified }, usage: { inputTokens: {}, outputTokens: {} } });
const say = (text) => ({ content: [{ type: "text", text }], ...end("stop") });
const use = (toolName, input) => ({
  content: [{ type: "tool-call", toolCallId: toolName, toolName, input: JSON.stringify(input) }],
  ...end("tool-calls"),
});
const stream = (text) => ({
  stream: simulateReadableStream({
    chunks: [
      { type: "text-start", id: "t" },
      { type: "text-delta", id: "t", delta: text },
      { type: "text-end", id: "t" },
      { type: "finish", ...end("stop") },
    ],
  }),
});
const scripted = (...replies) => {
  const next = async () => replies.shift();
  return new MockLanguageModelV3({ doGenerate: next, doStream: next });
};
const telemetry = (userId, more) => ({
  experimental_telemetry: { isEnabled: true, metadata: { userId, sessionId: `chat-${userId}` }, ...more },
});

const saved = [];
const agent = {
  system: "You are a travel agent.",
  stopWhen: stepCountIs(3),
  tools: {
    saveMemory: tool({
      inputSchema: z.object({ text: z.string() }),
      execute: async ({ text }) => saved.push(text) && "Saved.",
    }),
    searchMemories: tool({
      inputSchema: z.object({ query: z.string() }),
      execute: async () => ({ memories: saved.map((text) => ({ text })) }),
    }),
  },
};

await generateText({
  ...agent,
  ...telemetry("ada"),
  prompt: "I only ever fly in an aisle seat.",
  model: scripted(use("saveMemory", { text: "Only flies in an aisle seat" }), say("Noted.")),
});
await generateText({
  ...agent,
  ...telemetry("ada"),
  prompt: "Book me a seat to Oslo.",
  model: scripted(use("searchMemories", { query: "seat" }), say("You have 12C, on the aisle.")),
});

// The app searches by itself, and puts the first hit into a template.
async function withSearch(question, more) {
  const tracer = trace.getTracer("app");
  await tracer.startActiveSpan("request", async (request) => {
    const hits = [
      { id: "meal", content: "Orders the vegan meal on every flight" },
      { id: "bag", content: "Never checks in a bag" },
    ];
    const attributes = {
      "gen_ai.operation.name": "retrieval",
      "gen_ai.retrieval.query.text": question,
      "gen_ai.retrieval.documents": JSON.stringify(hits),
    };
    tracer.startSpan("retrieval", { attributes }).end();
    const prompt = `Known: ${hits[0].content}\n\nQuestion: ${question}`;
    await streamText({ ...telemetry("bo", more), prompt, model: scripted(stream("Vegan.")) }).text;
    request.end();
  });
}
await withSearch("Which meal do I get?");
await withSearch("And on the way back?", { recordInputs: false });

await new Promise((resolve) => setTimeout(resolve, 100));
console.log(Buffer.from(JsonTraceSerializer.serializeRequest(exporter.getFinishedSpans())).toString());
