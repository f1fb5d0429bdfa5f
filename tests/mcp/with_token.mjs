// The conformance suite cannot send a token, so this adds one and changes nothing else.
// with_token.mjs URL TOKEN: prints its own URL.
import http from "node:http";

const [target, token] = process.argv.slice(2);
const server = http.createServer((request, response) => {
  const headers = { ...request.headers, authorization: `Bearer ${token}` };
  const onward = http.request(target, { method: request.method, headers, agent: false }, (answer) => {
    response.writeHead(answer.statusCode, answer.headers).flushHeaders();
    answer.on("error", () => response.destroy()).pipe(response);
  });
  request.pipe(onward).on("error", () => response.destroy());
  response.on("close", () => onward.destroy());
});
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}/mcp`));
