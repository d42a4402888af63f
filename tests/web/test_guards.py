"""Who may reach the app. Other addresses are tried in this process, where nothing listens."""

import socket

import httpx2
import pytest
from playwright.sync_api import expect
from support.browser import serving

from ragstage.web.guards import Access

TOKEN = "a-token-for-the-tests"
ADD = "/triage/category/add"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--host", "0.0.0.0"], "needs a token"),
        (["--allow-host", "evals.example"], "needs a token"),
        (["--token", "short"], "16 ASCII characters"),
        (["--cases", "cases.csv"], ".jsonl"),
    ],
)
def test_an_unsafe_start_is_refused(cli, options, words):
    assert words in cli("serve", *options, status=2).stderr


def test_a_taken_port_is_explained(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Give another --port" in cli("serve", "--port", taken.getsockname()[1], status=2).stderr


def test_only_its_own_names_are_answered(connect):
    def answered(client, *hosts):
        headers = {"Authorization": f"Bearer {TOKEN}"}
        return [
            host for host in hosts if client.get("/", headers=headers | {"Host": host}).status_code == 200
        ]

    own = ["localhost:8765", "LOCALHOST", "127.0.0.1:9000", "[::1]:8765"]
    foreign = ["other.example", "localhost.other.example", "127.0.0.1.other.example", "x@localhost", "[", ""]
    shared = ["192.0.2.7:8765", "evals.example:443"]
    assert answered(connect(), *own, *foreign, *shared) == own
    assert (
        answered(connect(Access("0.0.0.0", TOKEN, ("Evals.example",))), *own, *foreign, *shared)
        == own + shared
    )


def test_other_sites_can_neither_read_nor_write(connect):
    client = connect()
    for origin in ("http://other.example", "http://127.0.0.1:9999", "null"):
        assert client.post(ADD, json={"name": "New"}, headers={"Origin": origin}).status_code == 403
        assert client.get("/", headers={"Origin": origin}).status_code == 403
    assert (
        client.post(ADD, content='{"name": "New"}', headers={"Content-Type": "text/plain"}).status_code == 415
    )
    assert client.get(ADD, params={"name": "New"}).status_code == 405
    # Had any of those got through, the name would be taken.
    assert (
        client.post(ADD, json={"name": "New"}, headers={"Origin": "http://127.0.0.1:8765"}).status_code == 200
    )


def test_every_reply_carries_the_policy(connect):
    client = connect()
    for path in ("/", "/nowhere", "/static/app.js"):
        policy = client.get(path).headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy
        assert "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy


def test_every_route_needs_the_token(connect):
    client = connect(Access("0.0.0.0", TOKEN))
    routes = [route for route in client.app._app.routes if getattr(route, "methods", None)]
    assert len(routes) > 15
    for route in routes:
        method = "POST" if "POST" in route.methods else "GET"
        for headers in (
            {},
            {"Authorization": "Bearer wrong"},
            {"Cookie": f"{Access(token=TOKEN).cookie[0]}=x"},
        ):
            reply = client.request(method, route.path, headers=headers, json={"token": "wrong"})
            assert reply.status_code == 401, route.path
    assert client.get("/", headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200


def test_a_person_signs_in_once(new_page):
    page = new_page(refusals=True)
    with serving(env={"RAGSTAGE_TOKEN": TOKEN}) as address:
        assert address.startswith("http://127.0.0.1:")
        assert httpx2.get(address, trust_env=False).status_code == 401
        page.goto(f"{address}/compare")
        page.get_by_label("Token").fill("not the token")
        page.keyboard.press("Enter")
        expect(page.locator("#status")).to_have_text("That is not this server's token.")
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text("No runs yet")
        assert page.url == f"{address}/compare"
        (cookie,) = page.context.cookies()
        assert cookie["httpOnly"]
        assert TOKEN not in cookie["value"]


def test_a_run_name_never_opens_a_file(connect, cli, two_runs):
    cli("show", "latest", "--out", "run.json")
    client = connect()
    for path in (
        "/runs/run.json",
        "/runs/run.json/report",
        "/compare?before=run.json",
        "/label?run=run.json",
    ):
        assert client.get(path).status_code == 404


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b"{", 400, "cannot be used"),
        (b'{"name": "\xff"}', 400, "cannot be used"),
        (b'{"name": 1}', 400, "$.name"),
        (b'{"name": " "}', 400, "needs a name"),
        (b'{"x": ' + b"[" * 100_000, 400, "cannot be used"),
        (b" " * 1_000_001, 413, "1,000,000 bytes"),
    ],
    ids=range(6),
)
def test_a_bad_request_is_explained(connect, body, status, words):
    reply = connect().post(ADD, content=body, headers={"Content-Type": "application/json"})
    assert (reply.status_code, words in reply.json()["error"]) == (status, True)
