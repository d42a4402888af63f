"""A real server on loopback that speaks OpenAI's and Anthropic's protocols, with scripted bad replies.

    with LlmServer(script=["429", "truncated"]) as server:
        cli("run", "cases.jsonl", "--judge", "openai:tiny", "--base-url", server.url)
    assert len(server.calls) == ...

By default it judges by words: a statement is supported by a chunk that holds every one of its words.
"""

import json
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Call:
    path: str
    headers: dict
    body: dict
    time: float = field(default_factory=time.monotonic)

    @property
    def is_anthropic(self):
        return self.path.partition("?")[0].endswith(("/messages", "/invoke", ":rawPredict"))

    @property
    def system(self):
        return self.body["system"] if self.is_anthropic else self.body["messages"][0]["content"]

    @cached_property
    def data(self):
        """The fenced data: the user message, decoded."""
        return json.loads(self.body["messages"][-1]["content"])

    @property
    def room(self):
        return self.body.get("max_tokens") or self.body.get("max_completion_tokens")

    @cached_property
    def tokens(self):
        """Characters / 4 of all that a model would read, schemas included."""
        messages = [message.get("content") or "" for message in self.body.get("messages", ())]
        others = [self.body.get(name, "") for name in ("system", "response_format", "output_config", "tools")]
        compact = {"separators": (",", ":"), "ensure_ascii": False}
        texts = [part if isinstance(part, str) else json.dumps(part, **compact) for part in messages + others]
        return sum(map(len, texts)) // 4


@dataclass
class Text:
    """A completion. `ending` is OpenAI's finish_reason, and is translated for Anthropic."""

    content: str | None
    ending: str = "stop"
    input_tokens: int | None = None


@dataclass
class Raw:
    """Any response at all."""

    status: int
    body: object
    headers: dict = field(default_factory=dict)


def error(status, message, headers=None, **fields):
    return Raw(status, {"type": "error", "error": {"message": message, **fields}}, headers or {})


def words(text):
    return set(re.findall(r"\w+", re.sub(r"\[[\d, ]+\]", "", text).lower()))


def judge_by_words(call):
    """The right reply to any of the judge's prompts. Rubrics get their best level, or fail on "bad"."""
    data, outline = call.data, call.system.partition("Reply with only this JSON:")[2]
    answer = data.get("answer", "")
    declines = "not know" in answer

    def holding(text):
        return [int(n) for n, chunk in data["chunks"].items() if words(text) <= words(chunk)]

    if "sentences" in data:
        known = words(" ".join(data["chunks"].values()))
        sentences = [
            {
                "n": int(n),
                "unsupported_words": " ".join(sorted(words(text) - known)),
                "chunks": holding(text),
                "verdict": "declines"
                if "not know" in text
                else "supported"
                if holding(text)
                else "unsupported",
            }
            for n, text in data["sentences"].items()
        ]
        return {"sentences": sentences, "explanation": "Compared word by word."}
    if "parts" in data:
        parts = [
            {"n": int(n), "chunks": holding(text), "verdict": "supported" if holding(text) else "unsupported"}
            for n, text in data["parts"].items()
        ]
        useful = {n for part in parts for n in part["chunks"]}
        chunks = [{"n": int(n), "grade": "full" if int(n) in useful else "unrelated"} for n in data["chunks"]]
        return {"chunks": chunks, "parts": parts, "explanation": "Compared word by word."}
    reply = {"explanation": "Compared word by word."}
    if '"level"' in outline:
        best, worst = ("pass", "fail") if '"pass"' in outline else (5, 1)
        return reply | {"level": worst if "bad" in words(answer) else best}
    if "first" in data:
        wanted = words(" ".join([data["question"], *data.get("references", ())]))
        first, second = (len(words(data[side]) & wanted) for side in ("first", "second"))
        return reply | {"verdict": "tie" if first == second else "first" if first > second else "second"}
    if '"incomplete"' in outline:
        facts = [
            {"n": int(n), "verdict": "stated" if words(fact) <= words(answer) else "missing"}
            for n, fact in data.get("required_facts", {}).items()
        ]
        right = any(words(reference) <= words(answer) for reference in data.get("references", [""]))
        if '"points"' in outline:
            texts = re.split(r"(?<=\.) ", data["references"][0])
            reply["points"] = [
                {"text": text, "stated": "fully" if words(text) <= words(answer) else "no"} for text in texts
            ]
        return reply | {"facts": facts, "verdict": "refused" if declines else "correct" if right else "wrong"}
    if '"answered"' in outline:
        return reply | {"verdict": "refused" if declines else "answered"}
    on_topic = words(answer) & words(data["question"])
    return reply | {"verdict": "refused" if declines else "relevant" if on_topic else "unrelated"}


def _without_a_verdict(good):
    reply = json.loads(good)
    listed = next((name for name, value in reply.items() if isinstance(value, list) and value), None)
    return json.dumps(reply | {listed: reply[listed][:-1]} if listed else {"explanation": "None."})


BAD_REPLIES = {
    "429": lambda good: error(429, "Rate limit reached.", {"retry-after-ms": "20"}),
    "500": lambda good: error(500, "The server had an error.", {"retry-after-ms": "10"}),
    "malformed": lambda good: Text("I would say: " + good.replace('"', "")),
    "missing": lambda good: Text(_without_a_verdict(good)),
    "fenced": lambda good: Text(f"Here is my verdict:\n```json\n{good}\n```"),
    "thinking": lambda good: Text('<think>Perhaps {"verdict": "wrong"}.</think>\n' + good),
    "truncated": lambda good: Text(good[: len(good) // 2], "length"),
    "wrong_key": lambda good: error(401, "Incorrect API key provided.", code="invalid_api_key"),
    "unknown_model": lambda good: error(404, "The model does not exist.", code="model_not_found"),
    "billing": lambda good: error(429, "You exceeded your quota.", type="insufficient_quota"),
}
"""Two more need no reply: "hanging" never answers, and "dropped" closes the connection."""

_STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "content_filter": "refusal"}


class LlmServer:
    """`reply(call)` gives the good reply: anything that JSON can hold, a `Text` or a `Raw`.

    `script` says what to do in its place: a list with an entry for each of the first calls, or a function of
    the call. An entry is None for the good reply, the name of a bad one, a `Text` or a `Raw`.
    """

    def __init__(self, reply=judge_by_words, script=(), latency=0.0, model="tiny-2027-01"):
        self.reply, self.script, self.latency, self.model = reply, script, latency, model
        self.calls = []
        self.most_in_flight = self._in_flight = 0
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._http = _HttpServer(("127.0.0.1", 0), _Handler)
        self._http.llm = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._http.shutdown()
        self._http.server_close()

    def respond(self, call):
        with self._lock:
            scripted = (
                self.script(call)
                if callable(self.script)
                else dict(enumerate(self.script)).get(len(self.calls))
            )
            self.calls.append(call)
            self._in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self._in_flight)
        self._closing.wait(None if scripted == "hanging" else self.latency)
        with self._lock:
            self._in_flight -= 1
        if scripted in ("hanging", "dropped"):
            return None
        reply = scripted if isinstance(scripted, Text | Raw) else self.reply(call)
        if not isinstance(reply, Text | Raw):
            reply = Text(json.dumps(reply))
        if isinstance(scripted, str) and isinstance(reply, Text):
            reply = BAD_REPLIES[scripted](reply.content)
        return reply if isinstance(reply, Raw) else Raw(200, self.completion(call, reply))

    def completion(self, call, text):
        counted = call.tokens if text.input_tokens is None else text.input_tokens
        written = len(text.content or "") // 4
        if call.is_anthropic:
            thinking = {"type": "thinking", "thinking": "{}", "signature": ""}
            return {
                "id": "msg_1",
                "type": "message",
                "role": "assistant",
                "model": self.model,
                "content": [thinking, {"type": "text", "text": text.content or ""}],
                "stop_reason": _STOP_REASONS.get(text.ending, text.ending),
                "usage": {"input_tokens": counted, "output_tokens": written},
            }
        message = {"role": "assistant", "content": text.content}
        return {
            "id": "chatcmpl-1",
            "object": "chat.completion",
            "created": 0,
            "model": self.model,
            "choices": [{"index": 0, "message": message, "finish_reason": text.ending}],
            "usage": {
                "prompt_tokens": counted,
                "completion_tokens": written,
                "total_tokens": counted + written,
            },
        }


class _HttpServer(ThreadingHTTPServer):
    request_queue_size = 512
    block_on_close = False


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # the client gave up, or was killed
            super().handle()

    def do_POST(self):
        length = int(self.headers["content-length"])
        content = self.rfile.read(length)
        headers = {name.lower(): value for name, value in self.headers.items()}
        raw = len(content) == length and self.server.llm.respond(
            Call(self.path, headers, json.loads(content))
        )
        if not raw:
            self.close_connection = True
            return
        body = (raw.body if isinstance(raw.body, str) else json.dumps(raw.body)).encode()
        self.send_response(raw.status)
        for name, value in (
            {"content-type": "application/json", "content-length": len(body)} | raw.headers
        ).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
