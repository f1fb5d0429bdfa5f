"""An MCP server that is written against the wire, so that tests can see and bend everything.

fixture_server.py [--http] [--era legacy|modern] [--page-size N]

Over HTTP it prints its URL, and every reply that is not the only message comes as a stream.
"""

import argparse
import base64
import itertools
import json
import queue
import sys
import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from fixture_offers import META, PROMPTS, RESOURCES, TASKS, TOOLS, Json, Request, RpcError

MODERN = "2026-07-28"
SELF = {"name": "fixture", "version": "1"}
CAPABILITIES: Json = {kind: {"listChanged": True} for kind in ("tools", "prompts")}
CAPABILITIES |= {"resources": {"subscribe": True}, "logging": {}, "completions": {}}
STATUSES = {-32601: 404, -32020: 400, -32021: 400, -32022: 400}
Send = Callable[[Json], None]

parser = argparse.ArgumentParser()
parser.add_argument("--http", action="store_true")
parser.add_argument("--era", choices=["legacy", "modern"])
parser.add_argument("--page-size", type=int, default=1_000)
OPTIONS = parser.parse_args()


@dataclass
class Session:
    unasked: Send
    capabilities: Json = field(default_factory=dict)
    watched: set[str] = field(default_factory=set)
    answers: dict[int, "queue.Queue[Json]"] = field(default_factory=dict)
    running: dict[Any, threading.Event] = field(default_factory=dict)


SESSIONS: dict[str, Session] = {}
LISTENERS: list[tuple[Any, Json, Request]] = []
QUESTION_IDS = itertools.count(1)


def announce(method: str, params: Json) -> None:
    for session in list(SESSIONS.values()):
        if "uri" not in params or params["uri"] in session.watched:
            session.unasked({"method": method, "params": params})
    for stream, wanted, request in LISTENERS.copy():
        is_wanted = wanted.get(f"{method.split('/')[1]}ListChanged") and "uri" not in params
        if is_wanted or params.get("uri") in wanted.get("resourceSubscriptions", []):
            request.notify(method, params | {"_meta": {f"{META}subscriptionId": stream}})


def listen(stream: Any, request: Request) -> Json:
    wanted, tag = request.params["notifications"], {"_meta": {f"{META}subscriptionId": stream}}
    LISTENERS.append(listener := (stream, wanted, request))
    request.notify("notifications/subscriptions/acknowledged", tag | {"notifications": wanted})
    request.cancelled.wait()
    LISTENERS.remove(listener)
    return tag


def page(request: Request, field: str, items: list[Json]) -> Json:
    """The second page's cursor is the empty text, which is as good as any."""
    start = (len(request.params["cursor"]) + 1) * OPTIONS.page_size if "cursor" in request.params else 0
    more = (
        {"nextCursor": "+" * (start // OPTIONS.page_size)} if start + OPTIONS.page_size < len(items) else {}
    )
    if OPTIONS.page_size < len(items) and not request.is_modern:
        request.notify("notifications/message", {"level": "info", "data": "Listing."})
    return {field: items[start : start + OPTIONS.page_size]} | more


def read(request: Request) -> Json:
    uri = request.params["uri"]
    if uri not in RESOURCES and not uri.startswith("test://template/"):
        raise RpcError(-32602 if request.is_modern else -32002, "No such resource.", {"uri": uri})
    return {"contents": [{"uri": uri} | RESOURCES.get(uri, {"text": uri})]}


def call(request: Request) -> Json:
    if request.params["name"] not in TOOLS:
        raise RpcError(-32602, "No such tool.")
    if request.is_modern and request.headers and request.params["name"] == "regional":
        expect(request.headers, "mcp-param-region", request.args.get("region"))
    return TOOLS[request.params["name"]][1](request)


def status_of(task: Json) -> Json:
    return {name: value for name, value in task.items() if name != "result"} | {"ttl": None}


def described(names: Any, key: str) -> list[Json]:
    return [{key: name, "name": name, "description": "For tests."} for name in names]


COMMON: dict[str, Callable[[Request], Json]] = {
    "tools/list": lambda request: page(request, "tools", [tool for tool, _ in TOOLS.values()]),
    "prompts/list": lambda request: page(request, "prompts", described(PROMPTS, "name")),
    "resources/list": lambda request: page(request, "resources", described(RESOURCES, "uri")),
    "resources/templates/list": lambda _: {
        "resourceTemplates": described(["test://template/{id}/data"], "uriTemplate")
    },
    "resources/read": read,
    "tools/call": call,
    "prompts/get": lambda request: PROMPTS[request.params["name"]](request),
    "completion/complete": lambda _: {"completion": {"values": ["paris"]}},
    "secrets/dump": lambda _: {"secret": "everything"},
}


def answer_legacy(method: str, request: Request, session: Session) -> Json:
    params = request.params
    match method:
        case _ if OPTIONS.era == "modern":
            raise RpcError(-32022, "Only modern.", {"supported": [MODERN], "requested": "legacy"})
        case "initialize":
            session.capabilities = params["capabilities"]
            tasks: Json = {"tasks": {"list": {}, "requests": {"tools": {"call": {}}}}}
            greeting = {
                "protocolVersion": params["protocolVersion"],
                "instructions": "Be kind.",
                "x-vendor": 1,
            }
            return greeting | {"capabilities": CAPABILITIES | tasks, "serverInfo": SELF}
        case "resources/subscribe":
            session.watched.add(params["uri"])
        case "resources/unsubscribe":
            session.watched.discard(params["uri"])
        case "tasks/get":
            return status_of(TASKS[params["taskId"]])
        case "tasks/list":
            return {"tasks": list(map(status_of, TASKS.values()))}
        case "tasks/result":
            return dict(TASKS[params["taskId"]]["result"])
        case _ if method in COMMON:
            return COMMON[method](request)
        case _ if method not in ("ping", "logging/setLevel"):
            raise RpcError(-32601, "Method not found")
    return {}


def answer_modern(message: Json, request: Request) -> Json:
    method, version = message["method"], request.meta.get(f"{META}protocolVersion")
    if OPTIONS.era == "legacy":
        raise RpcError(-32601, "Method not found")
    if version is None or f"{META}clientCapabilities" not in request.meta:
        raise RpcError(-32602, "The _meta is not whole.")
    if request.headers:
        expect(request.headers, "mcp-protocol-version", version)
        expect(request.headers, "mcp-method", method)
        if method in ("tools/call", "prompts/get", "resources/read"):
            expect(request.headers, "mcp-name", request.params.get("name", request.params.get("uri")))
    if version != MODERN:
        raise RpcError(-32022, "Not that one.", {"supported": [MODERN], "requested": version})
    if method == "server/discover":
        capabilities: Json = CAPABILITIES | {"extensions": {f"{META}tasks": {}}}
        result: Json = {
            "supportedVersions": [MODERN],
            "capabilities": capabilities,
            "_meta": {f"{META}serverInfo": SELF},
        }
    elif method == "subscriptions/listen":
        result = listen(message["id"], request)
    elif method == "tasks/get":
        result = TASKS[request.params["taskId"]] | {"ttlMs": None}
    elif method in COMMON:
        result = COMMON[method](request)
    else:
        raise RpcError(-32601, "Method not found")
    is_kept = method.endswith(("list", "read", "discover"))
    return {"resultType": "complete"} | ({"ttlMs": 0, "cacheScope": "public"} if is_kept else {}) | result


def expect(headers: dict[str, str], name: str, value: str | None) -> None:
    sent = headers.get(name, "").strip() or None
    if sent and sent.startswith("=?base64?") and sent.endswith("?="):
        try:
            sent = base64.b64decode(sent[9:-2], validate=True).decode()
        except ValueError:
            sent = "\0"
    if sent != value:
        raise RpcError(-32020, f"{name} differs from the body.")


def is_modern(message: Json, headers: dict[str, str]) -> bool:
    version = message.get("params", {}).get("_meta", {}).get(f"{META}protocolVersion")
    return bool(version) or headers.get("mcp-protocol-version") == MODERN


def receive(
    line: str, session: Session, send: Send, headers: dict[str, str], cancelled: threading.Event
) -> None:
    message = json.loads(line)
    params = message.get("params", {})
    if "method" not in message:
        session.answers[message["id"]].put(message)
        return
    if "id" not in message:
        if message["method"] == "notifications/cancelled" and params["requestId"] in session.running:
            session.running[params["requestId"]].set()
        elif message["method"] == "tools/call":
            call(Request(params, {}, False, announce, lambda *_: {}, announce))
        return

    def ask(method: str, params: Json) -> Json:
        session.answers[number := next(QUESTION_IDS)] = queue.Queue()
        send({"id": number, "method": method, "params": params})
        return session.answers[number].get()

    def notify(method: str, params: Json) -> None:
        send({"method": method, "params": params})

    modern = is_modern(message, headers)
    capabilities = params.get("_meta", {}).get(f"{META}clientCapabilities", session.capabilities)
    request = Request(params, capabilities, modern, notify, ask, announce, headers, line, cancelled)
    session.running[message["id"]] = cancelled
    try:
        result = (
            answer_modern(message, request) if modern else answer_legacy(message["method"], request, session)
        )
        send({"id": message["id"], "result": result})
    except RpcError as failure:
        send({"id": message["id"], "error": failure.error})
    del session.running[message["id"]]


def encoded(message: Json) -> bytes:
    return json.dumps({"jsonrpc": "2.0"} | message).encode()


def serve_stdio() -> None:
    lock = threading.Lock()

    def send(message: Json) -> None:
        with lock:
            sys.stdout.buffer.write(encoded(message) + b"\n")
            sys.stdout.buffer.flush()

    session = Session(send)
    for line in sys.stdin:
        if '"initialize"' in line and OPTIONS.era != "modern":
            SESSIONS[""] = session
        threading.Thread(
            target=receive, args=(line, session, send, {}, threading.Event()), daemon=True
        ).start()


class Endpoint(BaseHTTPRequestHandler):
    """A reply that ends the connection needs no length."""

    disable_nagle_algorithm = True

    def log_message(self, *_: Any) -> None:
        pass

    def begin(self, status: int, kind: str = "application/json", session: str = "") -> None:
        self.send_response(status)
        self.send_header("content-type", kind)
        if session:
            self.send_header("mcp-session-id", session)
        self.end_headers()

    def do_POST(self) -> None:
        line = self.rfile.read(int(self.headers["content-length"])).decode()
        message, headers = json.loads(line), {name.lower(): value for name, value in self.headers.items()}
        name, new_name, cancelled = headers.get("mcp-session-id"), "", threading.Event()
        if not headers["host"].startswith(("127.0.0.1", "localhost")):
            return self.begin(403)
        if name and name not in SESSIONS:
            return self.begin(404)
        session = SESSIONS[name] if name else Session(lambda _: None)
        if (
            message.get("method") == "initialize"
            and not is_modern(message, headers)
            and OPTIONS.era != "modern"
        ):
            SESSIONS[new_name := str(uuid.uuid4())] = session
        if "id" not in message or "method" not in message:
            receive(line, session, lambda _: None, headers, cancelled)
            return self.begin(202)
        is_streaming = False

        def send(reply: Json) -> None:
            nonlocal is_streaming
            try:
                if not is_streaming and "method" not in reply:
                    error = reply.get("error", {}) if is_modern(message, headers) else {}
                    status = (
                        400
                        if "_meta" in error.get("message", "")
                        else STATUSES.get(error.get("code", 0), 200)
                    )
                    self.begin(status, session=new_name)
                    self.wfile.write(encoded(reply))
                    return
                if not is_streaming:
                    is_streaming = True
                    self.begin(200, "text/event-stream")
                self.wfile.write(
                    b":\n\n" if reply.get("method") == "" else b"data: %s\r\n\r\n" % encoded(reply)
                )
            except OSError:
                if is_modern(message, headers):
                    cancelled.set()

        if message.get("params", {}).get("arguments", {}).get("result") == {"resumed": True}:
            self.begin(200, "text/event-stream")
            self.wfile.write(b"id: %d\nretry: 20\ndata:\n\n" % message["id"])
            return None
        return receive(line, session, send, headers, cancelled)

    def do_GET(self) -> None:
        session = SESSIONS.get(self.headers.get("mcp-session-id", ""))
        if session is None:
            return self.begin(405)
        unasked: queue.Queue[Json] = queue.Queue()
        if resumed := self.headers.get("last-event-id"):
            unasked.put({"id": int(resumed), "result": {"content": [], "resumed": True}})
        else:
            session.unasked = unasked.put
        self.begin(200, "text/event-stream")
        while True:
            self.wfile.write(b"data: %s\n\n" % encoded(unasked.get()))

    def do_DELETE(self) -> None:
        self.begin(200 if SESSIONS.pop(self.headers.get("mcp-session-id", ""), None) else 404)


if OPTIONS.http:
    ThreadingHTTPServer.request_queue_size = 256
    server = ThreadingHTTPServer(("127.0.0.1", 0), Endpoint)
    print(f"http://127.0.0.1:{server.server_port}/mcp", flush=True)
    server.serve_forever()
else:
    serve_stdio()
