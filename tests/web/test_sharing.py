import gzip
import json
from pathlib import Path

import httpx2
import pytest
from support.browser import serving
from support.traffic import in_this_process as command

import ragstage
from ragstage.sharing import receiver, sending
from ragstage.store.runs import RunStore

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-1"
FULL = json.loads((FIXTURES / "full.json").read_text())
TOKEN = "a-token-for-this-test"


def run_file(name="run.json", **changes):
    Path(name).write_text(json.dumps(FULL | changes))
    return name


def own_run():
    cases = [{"question": "Why?", "evidence": "So.", "retrieved": ["So."]}]
    return ragstage.evaluate(cases, judge=None, progress=False).id


def history():
    return [line["id"] for line in command("history")]


def test_the_same_run_counts_once_and_gains_its_details():
    names = ("baseline", "run", "run", "full", "full", "run", "baseline")
    changes = [command("import", FIXTURES / f"{name}.json")["change"] for name in names]
    assert changes == ["added", "updated", "unchanged", "updated", "unchanged", "unchanged", "unchanged"]
    assert history() == [FULL["id"]]
    assert ragstage.load_run().cases == ragstage.load_run(FIXTURES / "full.json").cases

    run = ragstage.load_run(own_run())
    assert ragstage.import_run(run).change == "unchanged"


def test_a_different_run_under_the_same_id_is_refused():
    command("import", run_file())
    first, *others = FULL["cases"]
    name = next(iter(first["scores"]))
    for changes in (
        {"started": "2020-01-01T00:00:00Z"},
        {"cases": [first | {"answer": "Another."}, *others]},
        {
            "cases": [
                first | {"scores": first["scores"] | {name: {"status": "scored", "value": 0.123}}},
                *others,
            ]
        },
    ):
        assert "a different run" in command("import", run_file(**changes), status=2)
    assert ragstage.load_run().cases[0].answer == first["answer"]


@pytest.mark.parametrize(
    "changes",
    [
        {"id": "../run"},
        {"id": "latest"},
        {"status": "running"},
        {"started": "soon"},
        {"format": 99},
        {"cases": FULL["cases"][1:]},
        {"cases": FULL["cases"][:1] * 2},
    ],
)
def test_a_broken_run_is_refused(changes):
    command("import", run_file(**changes), status=2)
    assert history() == []


def test_an_import_that_was_cut_off_is_not_listed_and_can_be_repeated(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(RunStore, "finish_import", lambda *_: None)
        ragstage.import_run(run_file())
    assert history() == []
    assert command("import", "run.json")["change"] == "added"


def test_the_history_goes_by_when_runs_started_and_an_own_run_is_the_latest():
    first = own_run()
    for name, started in (
        ("c", "2099-01-01T00:00Z"),
        ("b", "2021-01-01T00:00Z"),
        ("a", "2021-01-01T01:00+02:00"),
    ):
        command(
            "import",
            run_file(id=name, started=started, settings={"cases": "x.jsonl", "command": "touch ran"}),
        )
    assert "did not come from 'ragstage run'" in command("run", "--resume", status=2)
    second = own_run()
    assert history() == ["a", "b", first, "c", second]
    assert ragstage.load_run("previous").id == "c"


def test_a_pushed_run_is_in_the_servers_history(monkeypatch):
    run = own_run()
    with serving(env={"RAGSTAGE_STORE": "shared", "RAGSTAGE_TOKEN": TOKEN}) as url:
        assert "RAGSTAGE_TOKEN" in command("push", "--to", url, status=2)
        monkeypatch.setenv("RAGSTAGE_TOKEN", TOKEN)
        assert command("push", run, "--to", url, "--no-details")["details"] is False
        assert [ragstage.push_run(run, f"{url}/").change for _ in range(2)] == ["updated", "unchanged"]
        assert "HTTP 409). The store has a different" in command(
            "push", run_file(id=run), "--to", url, status=2
        )
        assert "prints" in command("push", "--to", f"{url}/monitor", status=2)
        case = ragstage.load_run().cases[0].id
        shown = httpx2.get(f"{url}/runs/{run}/case?id={case}", headers={"Authorization": f"Bearer {TOKEN}"})
    assert shown.json()["texts"] == ["So."]
    assert not any(TOKEN.encode() in path.read_bytes() for path in Path().rglob("*") if path.is_file())


def test_the_token_goes_only_where_it_was_sent_and_not_in_the_clear(monkeypatch):
    sent = []

    def redirect(transport, request):  # in place of the network
        sent.append(request)
        return httpx2.Response(307, headers={"Location": "http://127.0.0.1:8766/"})

    monkeypatch.setattr(httpx2.HTTPTransport, "handle_request", redirect)
    monkeypatch.setattr(sending, "is_loopback", lambda host: False)  # as if it were another machine
    push = ("push", run_file(), "--token", TOKEN, "--to", "http://127.0.0.1:8765")
    assert "--allow-http" in command(*push, status=2) and not sent
    assert "final address" in command(*push, "--allow-http", status=2)
    assert [request.headers["Authorization"] for request in sent] == [f"Bearer {TOKEN}"]


def test_a_run_past_the_limit_is_refused_on_both_sides(connect, monkeypatch):
    for module in (sending, receiver):
        monkeypatch.setattr(module, "MOST_RUN_BYTES", 5000)
    monkeypatch.delattr(httpx2.HTTPTransport, "handle_request")  # nothing may be sent
    assert "--no-details" in command("push", run_file(), "--to", "http://127.0.0.1:8765", status=2)
    client, headers = connect(), {"Content-Type": "application/json", "Content-Encoding": "gzip"}
    bodies = (b" " * 5001, b"[" * 4000, b'{"format": 1, "id": "\xff"}')
    replies = [client.post("/v1/runs", content=gzip.compress(body), headers=headers) for body in bodies]
    assert [reply.status_code for reply in replies] == [413, 400, 400]


def test_a_run_without_details_opens_on_every_page(connect):
    run = command("import", FIXTURES / "run.json")["id"]
    client = connect()
    for path in (
        "/",
        f"/runs/{run}",
        f"/runs/{run}/case?id=bikes",
        f"/runs/{run}/report",
        "/label",
        "/triage",
    ):
        assert client.get(path).status_code == 200, path
    assert client.get(f"/triage/case?run={run}&id=bikes").status_code < 500
    assert "--full" in command("checklist", status=2)


def test_the_github_workflow_pushes_its_run(cli):
    cli("init", "--ci", "github")
    workflow = Path(".github/workflows/ragstage.yml").read_text()
    assert "ragstage push" in workflow and "secrets.RAGSTAGE_TOKEN" in workflow
