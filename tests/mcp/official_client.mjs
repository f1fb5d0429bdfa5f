// The official TypeScript client. official_client.mjs JOB: makes the job's calls, and prints what came of them.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const { era, url, token, server, calls } = JSON.parse(process.argv[2]);
const versionNegotiation = { mode: era === "modern" ? { pin: "2026-07-28" } : era };
const client = new Client({ name: "test", version: "1" }, { capabilities: { elicitation: {} }, versionNegotiation });
let asked = 0;
client.setRequestHandler("elicitation/create", async () => {
  asked += 1;
  return { action: "accept", content: {} };
});
const requestInit = { headers: { authorization: `Bearer ${token}` } };
await client.connect(url ? new StreamableHTTPClientTransport(new URL(url), { requestInit }) : new StdioClientTransport(server));
const tools = (await client.listTools()).tools.map((tool) => tool.name);
const results = [];
for (const [name, args] of calls) {
  results.push(await client.callTool({ name, arguments: args }));
}
await client.close();
console.log(JSON.stringify({ tools, results, asked }));
