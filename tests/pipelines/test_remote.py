import json
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

import ragstage
from ragstage.errors import InputError

EXAMPLES = Path(__file__).parents[2] / "examples"
FEE = "Late payments incur a fee of 10% of the invoice."
CASE = {"id": "q", "question": "Fee?", "reference": "It is 10%", "evidence": [FEE]}
MAPPING = {
    "request": {"q": "{question}"},
    "response": {"answer": "token", "retrieved": "sources[].{text: body}"},
}
EVENTS = [{"sources": [{"body": FEE}]}, {"token": "It is "}, {"token": "10%"}]


@pytest.fixture
def serve():
    """Serves `reply(body, handler) -> (status, content type, text)` on loopback, and gives the URL."""
    servers = []

    def start(reply):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                status, kind, text = reply(json.loads(body or "null"), self)
                self.send_response(status)
                self.send_header("content-type", kind)
                self.end_headers()
                self.wfile.write(text.encode())

            do_GET = do_POST

            def log_message(self, *arguments):
                pass

        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=servers[-1].serve_forever, args=(0.01,), daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}/"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def sse(events, last="data: [DONE]\n\n"):
    return "text/event-stream", "".join(f"data: {json.dumps(event)}\n\n" for event in events) + last


def ndjson(events):
    return "application/x-ndjson", "".join(json.dumps(event) + "\n" for event in events)


def ask(url, **endpoint):
    return ragstage.evaluate([CASE], url=url, endpoint=MAPPING | endpoint, judge="exact").cases[0]


def test_the_protocol_over_http_is_probed_like_python(serve):
    def reply(request, _):
        results = {
            "describe": lambda: {"protocol": 1, "steps": ["retrieve", "generate"]},
            "retrieve": lambda: [{"text": text, "own": 1} for text in [*"abcdefghijkl", FEE][: request["k"]]],
            "generate": lambda: "It is 10%" if {"text": FEE, "own": 1} in request["chunks"] else "No.",
        }
        body = {"error": "boom"} if request.get("query") == "bad" else {"result": results[request["step"]]()}
        return 200, "application/json", json.dumps(body)

    good, bad = ragstage.evaluate([CASE, {"question": "bad"}], url=serve(reply), judge="exact").cases
    assert (good.stage, good.repair.right, bad.reason) == ("ranking", True, "retrieve: boom")


@pytest.mark.parametrize(
    ("reply", "options"),
    [
        (("application/json", json.dumps(EVENTS[0] | {"token": "It is 10%"})), {}),
        (sse(EVENTS), {}),
        (sse(EVENTS, "event: end\ndata:\n\n"), {}),
        (sse(EVENTS, ""), {"done": "close"}),
        (sse([*EVENTS[:2], {"token": "It is 10%", "over": 1}], ""), {"done": "over", "cumulative": True}),
        (ndjson([*EVENTS, {"done": True}]), {}),
        (("application/json", ndjson([*EVENTS, {"done": True}])[1]), {}),
    ],
)
def test_an_existing_endpoint_is_mapped(serve, reply, options):
    case = ask(serve(lambda *_: (200, *reply)), **options)
    assert (case.answer, case.value("recall@1"), case.outcome) == ("It is 10%", 1, "pass")


def test_mapped_chunks_that_no_reply_holds_are_lost(serve):
    case = ask(serve(lambda *_: (200, "application/json", json.dumps({"token": "It is 10%"}))))
    assert (case.outcome, case.flags) == ("unjudged", ("no_chunks",))


def test_bare_tokens_stay_text(serve):
    stream = "data: It is \n\ndata: 10\n\ndata: %\n\nevent: end\ndata: [DONE]\n\n"
    assert (
        ask(serve(lambda *_: (200, "text/event-stream", stream)), response={"answer": "data"}).answer
        == "It is 10%"
    )


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (sse(EVENTS[:2], ""), "broke off"),
        (ndjson(EVENTS[:2]), "broke off"),
        (ndjson(EVENTS[1:2]), "broke off"),
        (("application/json", '{"token": "It is", "done": false}'), "broke off"),
        (("application/x-ndjson", ndjson(EVENTS)[1][:-5]), "not JSON"),
        (sse([*EVENTS[:2], {"error": "overloaded"}]), "overloaded"),
        (("application/json", '{"text": "hi"}'), "no answer at 'token'"),
        (("application/json", '{"token": "hi"}'), None),
    ],
)
def test_a_reply_that_is_not_whole_is_an_error(serve, reply, cause):
    case = ask(serve(lambda *_: (200, *reply)))
    assert (case.outcome == "error") == (cause is not None)
    assert cause is None or (case.answer is None and cause in case.reason)


def test_text_stays_text_in_the_request(serve):
    seen = []

    def reply(body, handler):
        seen.append(body or parse_qs(urlsplit(handler.path).query))
        return 200, "application/json", '{"token": "x"}'

    question = '"}, {history} ${HOME} &a=b'
    case = {"question": question, "inputs": {"tenant": 7}}
    request = {"q": "Ask: {question}", "tenant": "{inputs.tenant}"}
    for method in ("POST", "GET"):
        ragstage.evaluate(
            [case], url=serve(reply), endpoint=MAPPING | {"request": request, "method": method}, judge="none"
        )
    assert seen == [{"q": f"Ask: {question}", "tenant": 7}, {"q": [f"Ask: {question}"], "tenant": ["7"]}]


def test_headers_come_from_the_environment_and_are_never_kept(serve, cli, jsonl):
    url = serve(lambda _, handler: (401, "text/plain", f"bad {handler.headers['authorization']}"))
    Path("ragstage.toml").write_text(
        f'url = "{url}?key=in-the-query"\njudge = "exact"\n[endpoint]\nheaders = '
        f'{{ Authorization = "Bearer ${{BOT_KEY}}" }}\n'
        'request = { q = "{question}" }\nresponse = { answer = "token" }\n'
    )
    assert "BOT_KEY" in cli("run", jsonl("cases.jsonl", [CASE]), status=2).stderr
    done = cli("run", "cases.jsonl", "--json", status=3, env={"BOT_KEY": "s3cret"})
    assert done.json["cases"][0]["reason"] == "answer: HTTP 401: bad Bearer ***"
    kept = done.stdout.encode() + b"".join(path.read_bytes() for path in Path(".ragstage").iterdir())
    assert b"s3cret" not in kept and b"in-the-query" not in kept


@pytest.mark.parametrize(
    ("name", "key"), [("X-Key", "s3cret\u200b"), ("X-Key", "s3cret\nmore"), ("Clé", "s3cret")]
)
def test_a_header_that_cannot_be_sent_is_named_and_not_shown(serve, monkeypatch, name, key):
    monkeypatch.setenv("BOT_KEY", key)
    url = serve(lambda *_: (200, "application/json", '{"token": "x"}'))
    with pytest.raises(InputError, match=f"header '{name}'") as raised:
        ragstage.evaluate([CASE], url=url, endpoint=MAPPING | {"headers": {name: "${BOT_KEY}"}}, judge="none")
    assert "s3cret" not in str(raised.value)


def test_a_service_with_its_own_api_is_pointed_to_the_mapping(serve):
    with pytest.raises(ragstage.InputError, match=r"\[endpoint\]"):
        ragstage.evaluate([CASE], url=serve(lambda *_: (422, "text/plain", "no")), judge="none")


PROGRAM = f"""
import json, os, sys, time
for line in sys.stdin:
    request = json.loads(line)
    print("a log line")
    if request.get("query") == "crash": os._exit(9)
    if request.get("query") == "hang": time.sleep(600)
    described = {{"protocol": 1, "steps": ["retrieve"], "concurrent": sys.argv[1] == "concurrent"}}
    result = described if request["step"] == "describe" else [{FEE!r}]
    print(json.dumps({{"id": request["id"], "result": result}}), flush=True)
"""


@pytest.mark.parametrize(
    ("mode", "trouble", "cause"),
    [("serial", "crash", "status 9"), ("serial", "hang", "timed out"), ("concurrent", "crash", "status 9")],
)
def test_a_program_that_dies_or_hangs_costs_only_that_case(mode, trouble, cause):
    Path("program.py").write_text(PROGRAM)
    cases = [CASE | {"id": question, "question": question} for question in ("a", trouble, "b", "c")]
    run = ragstage.evaluate(
        cases, command=f"{sys.executable} -I -S program.py {mode}", judge="none", timeout=3
    )
    assert [case.outcome for case in run.cases] == ["pass", "error", "pass", "pass"]
    assert cause in run.cases[1].reason


def test_a_command_is_not_run_by_a_shell():
    with pytest.raises(ragstage.InputError, match="did not answer"):
        ragstage.evaluate([CASE], command=f"{sys.executable} -c pass ; touch made", judge="none")
    assert not Path("made").exists()


@pytest.mark.parametrize(
    "source",
    [
        ("--pipeline", EXAMPLES / "langchain/app.py:chain"),
        pytest.param(
            ("--command", f"node '{EXAMPLES / 'node/pipeline.mjs'}'"),
            marks=pytest.mark.skipif(not shutil.which("node"), reason="Node.js is not installed"),
        ),
    ],
)
def test_the_examples_run(cli, source):
    run = cli("run", EXAMPLES / "cases.jsonl", *source, "-k", 1, "--judge", "exact", "--json").json
    assert run["metrics"]["correctness"]["mean"] == pytest.approx(5 / 6)
    assert [(case["id"], case["stage"]) for case in run["cases"] if case["stage"]] == [("spade", "ranking")]
