"""A model on loopback that makes the tool calls of a script, one a turn, and then stops.

It speaks the three APIs that the hosts use, and keeps what the host tells it about each call.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class ToolCall:
    """A call as the model makes it. Codex's free-form tools take text in place of an object."""

    name: str
    args: Json | str


def anthropic_results(request: Json) -> list[Any]:
    contents = [message["content"] for message in request["messages"]]
    blocks = [block for content in contents if isinstance(content, list) for block in content]
    return [block.get("content") for block in blocks if block["type"] == "tool_result"]


def anthropic_reply(call: ToolCall | None, call_id: str) -> list[Json]:
    block: Json = {"type": "text", "text": ""}
    delta = {"type": "text_delta", "text": "Done."}
    if call:
        block = {"type": "tool_use", "id": call_id, "name": call.name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call.args)}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{call_id}", "type": "message", "role": "assistant", "model": "scripted"}
    stop = {"stop_reason": "tool_use" if call else "end_turn"}
    return [
        {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


def openai_results(request: Json) -> list[Any]:
    return [item["output"] for item in request["input"] if item.get("type", "").endswith("call_output")]


def openai_reply(call: ToolCall | None, call_id: str) -> list[Json]:
    item: Json
    if call is None:
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
    elif isinstance(call.args, str):
        item = {"type": "custom_tool_call", "call_id": call_id, "name": call.name, "input": call.args}
    else:
        arguments = json.dumps(call.args)
        item = {"type": "function_call", "call_id": call_id, "name": call.name, "arguments": arguments}
    response = {"id": f"resp_{call_id}"}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": response},
    ]


def gemini_results(request: Json) -> list[Any]:
    parts = [part for content in request["contents"] for part in content["parts"]]
    return [part["functionResponse"]["response"] for part in parts if "functionResponse" in part]


def gemini_reply(call: ToolCall | None, call_id: str) -> list[Json]:
    part: Json = {"text": "Done."}
    if call:
        part = {"functionCall": {"id": call_id, "name": call.name, "args": call.args}}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


@dataclass(frozen=True)
class Api:
    results: Callable[[Json], list[Any]]
    reply: Callable[[ToolCall | None, str], list[Json]]


API_BY_PATH_ENDING = {
    "/messages": Api(anthropic_results, anthropic_reply),
    "/responses": Api(openai_results, openai_reply),
    ":streamGenerateContent": Api(gemini_results, gemini_reply),
}


@dataclass
class ScriptedModel:
    script: Sequence[ToolCall]
    url: str = ""
    results: list[str] = field(default_factory=list)
    """What the host told the model about each call so far, as JSON text."""

    def answer(self, api: Api, request: Json) -> list[Json]:
        # Every request repeats the conversation, so the count of results is the place in the script.
        results = [json.dumps(result, ensure_ascii=False) for result in api.results(request)]
        turn = len(results)
        if turn > len(self.results):
            self.results = results
        # Hosts also ask for titles and summaries, with no tools on offer.
        is_agent_turn = bool(request.get("tools"))
        call = self.script[turn] if is_agent_turn and turn < len(self.script) else None
        return api.reply(call, f"call_{turn}")


@contextmanager
def serve(script: Sequence[ToolCall]) -> Iterator[ScriptedModel]:
    model = ScriptedModel(script)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            path = self.path.partition("?")[0]
            api = next((api for ending, api in API_BY_PATH_ENDING.items() if path.endswith(ending)), None)
            if api is None:
                self.send_error(404)
                return
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            for event in model.answer(api, json.loads(body)):
                name = f"event: {event['type']}\n" if "type" in event else ""
                self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

        def log_message(self, format: str, *args: Any) -> None:
            """Keeps the access log out of the tests' output."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        model.url = f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield model
        finally:
            server.shutdown()
