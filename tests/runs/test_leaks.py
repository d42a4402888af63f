"""Secrets reach no file, screen or returned object, whichever way they come in."""

import json
import shlex
import sqlite3
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from support.judging import assess
from support.llm_server import LlmServer, error

import ragstage
from ragstage.errors import JudgeUnavailableError
from ragstage.judges.llm.endpoint import NO_KEY, LlmEndpoint
from ragstage.records.judgement import Sample

FEE = "Late payments incur a fee of 10% of the invoice."
CASES = [
    {"id": name, "question": name, "reference": "It is 10%", "evidence": [FEE]} for name in ("ok", "bad")
]


def written():
    return b"".join(
        path.read_bytes() for path in Path().rglob("*") if path.is_file() and path.suffix != ".py"
    )


def test_a_key_in_a_command_is_not_kept_and_is_asked_for_again(cli, jsonl):
    Path("bot.py").write_text(
        "import json, os, sys\n"
        "key = os.environ['KEY'] + ' ' + sys.argv[2]\n"
        "for line in sys.stdin:\n"
        "    asked = json.loads(line)\n"
        "    print('using', key, file=sys.stderr)\n"
        "    result = dict(protocol=1, steps=['answer'], answer='It is 10% ' + key, retrieved=[key])\n"
        "    reply = dict(error=key) if asked.get('question') == 'bad' else dict(result=result)\n"
        "    print(json.dumps(dict(id=asked['id'], **reply)), flush=True)\n"
    )
    command = shlex.join(["env", "KEY=c0mmand-k3y", sys.executable, "bot.py", "--api-key", "0ption-k3y"])
    run = ("run", jsonl("cases.jsonl", CASES), "--command", command, "--judge", "exact")
    done = cli(*run, "--full", "--out", "run.json", status=3)
    assert "using *** ***" in done.stderr
    assert json.loads(Path("run.json").read_text())["cases"][0]["outcome"] == "pass"
    assert "whole command" in cli("run", "--resume", status=2).stderr
    resumed = cli(*run, "--resume", status=3)
    assert "Retrying the errors" in resumed.stderr
    assert b"k3y" not in written() + (done.stdout + done.stderr + resumed.stdout + resumed.stderr).encode()


def test_a_key_that_a_pipeline_loads_itself_is_not_kept(cli, jsonl):
    Path("bot.py").write_text(
        "import os\n"
        "os.environ['VENDOR_TOKEN'] = key = 'd0tenv-k3y-77'\n"
        "def retrieve(query, k):\n"
        "    print('searching with', key)\n"
        f"    return [{FEE!r}, 'searched with ' + key]\n"
        "def generate(question, chunks):\n"
        "    if question == 'bad':\n"
        "        raise RuntimeError(f'401 for {key}')\n"
        "    return f'It is 10% {key}'\n"
        "def judge(criterion, sample):\n"
        "    return True\n"
    )
    arguments = ("--pipeline", "bot.py", "--judge", "bot.py:judge", "-m", "correctness,faithfulness")
    done = cli("run", jsonl("cases.jsonl", CASES), *arguments, status=3)
    assert "401 for ***" in done.stderr and "searching with ***" in done.stderr
    assert b"k3y" not in written() + (done.stdout + done.stderr).encode()


def test_what_a_service_echoes_is_not_returned(monkeypatch):
    class Echo(BaseHTTPRequestHandler):
        def do_POST(self):
            question = json.loads(self.rfile.read(int(self.headers["content-length"])))["q"]
            echo = f"{self.headers['x-session']} {self.headers['authorization']} {self.path}"
            self.send_response(200 if question == "ok" else 500)
            self.end_headers()
            self.wfile.write(json.dumps({"a": "x" * 285 + " " + echo}).encode())

        def log_message(self, *_):
            pass

    monkeypatch.setenv("SESSION", "s3ss/ion+k3y-123456")
    mapping = {
        "headers": {"X-Session": "${SESSION}"},
        "request": {"q": "{question}"},
        "response": {"answer": "a"},
    }
    with HTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://me:p$w@k3y-1@127.0.0.1:{server.server_port}/?token=qu3ry-k3y"
        run = ragstage.evaluate(CASES, url=url, endpoint=mapping, judge="exact")
        server.shutdown()
    assert run.cases[0].answer.endswith(" *** Basic *** /?token=***")
    kept = written() + repr((run.settings, run.metrics, run.cases)).encode()
    assert b"k3y" not in kept and b"s3ss" not in kept


def test_a_secret_that_an_earlier_release_stored_is_not_passed_on(cli):
    cases = [case | {"retrieved": [FEE], "answer": "It is 10% ECHO"} for case in CASES]
    ragstage.evaluate(cases, judge="exact")
    with closing(sqlite3.connect(".ragstage/ragstage.db")) as store, store:
        header = json.loads(store.execute("SELECT header FROM runs").fetchone()[0])
        header["settings"] |= {"command": "env KEY=0ld-k3y-123 bot", "url": "http://me:a$k3y@bot.example/"}
        header["settings"]["judge"]["base_url"] = "http://judge.example/v1"
        store.execute("UPDATE runs SET header = ?", (json.dumps(header).encode(),))
        for column in ("verdict", "details"):
            store.execute(
                f"UPDATE results SET {column} = CAST(replace({column}, 'ECHO', '0ld-k3y-123') AS BLOB)"
            )
    cli("baseline", "latest")
    cli("report", "--out", "report.html")
    baseline, report = Path("baseline.json").read_text(), Path("report.html").read_text()
    assert "It is 10% ***" in report and "k3y" not in report + baseline
    assert not any(word in baseline for word in ("command", "url", "example"))


@pytest.mark.parametrize(
    ("url", "is_sent"),
    [
        *((f"http://{host}/v1", True) for host in ("localhost:1", "127.0.0.2", "[::1]:1", "LOCALHOST")),
        *((f"http://{host}/v1", False) for host in ("192.0.2.1", "localhost.example", "127.0.0.1.example")),
        ("https://judge.example/v1", True),
    ],
)
def test_a_key_crosses_a_network_in_the_clear_only_if_it_was_named(monkeypatch, url, is_sent):
    monkeypatch.setenv("OPENAI_API_KEY", "usual-k3y")
    endpoint = LlmEndpoint("openai", "tiny", url)  # no request is made
    assert endpoint.read_key() == ("usual-k3y" if is_sent else NO_KEY)
    assert endpoint.read_key("OPENAI_API_KEY") == "usual-k3y"


@pytest.mark.parametrize("protocol", ["openai", "anthropic"])
def test_an_exposed_server_gets_the_named_key_and_no_other(monkeypatch, protocol):
    monkeypatch.setattr(LlmEndpoint, "is_exposed", True)  # the loopback server stands in for a remote one
    for name in (f"{protocol.upper()}_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, "usual-k3y")
    monkeypatch.setenv("TEAM", "named-k3y")
    sample, name = Sample("Fee?", "It is 10%", reference="It is 10%"), f"{protocol}:tiny"
    with LlmServer(script=[error(401, "No key.")]) as server:
        with monkeypatch.context() as patch, pytest.raises(JudgeUnavailableError, match="--key-variable"):
            patch.setenv(f"{protocol.upper()}_CUSTOM_HEADERS", "X-Gateway-Token: usual-k3y")
            assess("correctness", sample, server, name=name)
        assert assess("correctness", sample, server, name=name, key_variable="TEAM").status == "scored"
    unnamed, named = (str(call.headers) for call in server.calls)
    assert "k3y" not in unnamed and "named-k3y" in named and "usual-k3y" not in named
