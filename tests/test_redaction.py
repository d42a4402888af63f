"""No secret is stored or shown, and no ordinary text is taken for one."""

import base64
import json
import random
import string
from urllib.parse import quote, quote_plus

import pytest

from ragstage import redaction
from ragstage.redaction import redact_command, redact_message, redact_text, redact_url, remember_headers

KEY = "Zq7/x+9Lm2$Vb4@Tn8-Rw5"


@pytest.fixture(autouse=True)
def nothing_known(monkeypatch):
    monkeypatch.setattr(redaction, "_known", redaction._Known())
    monkeypatch.setattr(redaction, "_environment", {})


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("env KEY=k3y-0123456 MODEL=small bot", "env KEY=*** MODEL=small bot"),
        ("env 'PGPASSWORD=k3y-0123456 more' bot", "env PGPASSWORD=*** bot"),
        ("bot --api-key k3y-0123456 --max-tokens 500", "bot --api-key *** --max-tokens 500"),
        ("bot --authToken=k3y-0123456", "bot --authToken=***"),
        ("docker run --env=HF_TOKEN=k3y-0123456 bot", "docker run --env=HF_TOKEN=*** bot"),
        ("bot -H 'Authorization: Bearer k3y-0123456'", "bot -H 'Authorization: ***'"),
        ("bot --header='X-Api-Key: k3y-0123456'", "bot '--header=X-Api-Key: ***'"),
        ("bot -u me:k3y-0123456", "bot -u me:***"),
        ("sh -c 'TOKEN=k3y-0123456 exec bot'", "sh -c 'TOKEN=*** exec bot'"),
        ("env DB=postgres://me:k3y-0123456@db/x bot", "env DB=postgres://***@db/x bot"),
        ("""bot '{"api_key": "k3y-0123456"}'""", """bot '{"api_key": "***"}'"""),
    ],
)
def test_a_key_in_a_command_is_hidden_there_and_wherever_it_is_echoed(command, shown):
    assert redact_command(command) == shown == redact_command(shown)
    echo = "k3y-0123456 more" if "more" in command else "k3y-0123456"
    assert redact_text(f"I got {echo}.") == "I got ***."


@pytest.mark.parametrize(
    "command",
    [
        'python "my bot.py" --top-k 5 --key-file keys.txt --keywords a,b',
        "env TOKENIZERS_PARALLELISM=false MODEL=gpt-4o-2024-08-06 node bot.js http://localhost:8000/ask",
        "sh -c 'TOKEN=$BOT_TOKEN exec bot'",
    ],
)
def test_a_command_without_a_key_stays_as_typed(command):
    assert redact_command(command) == command


@pytest.mark.parametrize(
    "token",
    ["Zq8xK2mN4pL7vR1tY5wB9cD3", "AAH-dqTcvCH1vGWJxfSeofSAs0K5_Dw", "5f1c2a9e-77b1-4c1e-9d55-0a3b6c7d8e9f"],
)
def test_a_token_in_a_urls_path_is_hidden_there_and_in_errors(token):
    assert redact_url(f"https://bots.test/v2/bot7:{token}/chat") == "https://bots.test/v2/bot7:***/chat"
    assert redact_message(f"Cannot POST /v2/bot7:{token}/chat") == "Cannot POST /v2/bot7:***/chat"
    plain = "https://a1b2c3d4e5f6a7b8c9d0e1.test/deployments/gpt-4o-mini-2024-07-18/chat"
    assert redact_url(plain) == plain


def test_a_password_in_a_url_may_hold_any_character():
    chance = random.Random(1)
    for _ in range(300):
        password = "p" + "".join(chance.choices(string.ascii_letters + "$@:/?#&=%+!' " * 3, k=10))
        shown = redact_url(f"https://me:{password}@bot.example/ask?to=a@b.example&v=${{V}}")
        assert shown == "https://***@bot.example/ask?to=***&v=${V}", password
    for url in ("http://localhost:8000/@team/ask", "https://me:${PASSWORD}@bot.example/ask"):
        assert redact_url(url) == url


def test_a_header_is_hidden_however_it_is_echoed_or_cut():
    basic = base64.b64encode(b"me:0ther-pa55word").decode()
    remember_headers({"Authorization": f"Bearer {KEY}", "Proxy-Authorization": f"Basic {basic}"})
    in_json = json.dumps(KEY)[1:-1].replace("/", "\\/")
    for echo in (KEY, quote(KEY), quote_plus(KEY), in_json, basic, "0ther-pa55word"):
        assert redact_text(f"got {echo}!") == redact_message(f"got {echo}!") == "got ***!"
    for length in range(8, len(KEY)):
        assert redact_message(f"got {KEY[:length]}...") == "got ***..."
        assert redact_message(f"got ...{KEY[-length:]}") == "got ...***"
    assert redact_text(f"got {KEY[:14]}") == "got ***"


def test_an_error_loses_a_word_like_key_and_a_masked_one(monkeypatch):
    monkeypatch.setenv("BOT_KEY", "swordfish")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-proj-Ab12Cd34Ef56Gh78")
    assert redact_message("Bad swordfish, and bad sk-proj-********Gh78.") == "Bad ***, and bad ***."


def test_ordinary_text_is_left_alone(monkeypatch):
    variables = {"KEY": "1", "SORT_KEY": "question", "DB_PASSWORD": "postgres", "MAX_TOKENS": "100000"}
    for name, value in (variables | {"OBJECT_KEY": "docs/handbook.pdf", "API_KEY": "true"}).items():
        monkeypatch.setenv(name, value)
    remember_headers({"Accept": "application/json", "X-Tenant": "customer-service"})
    text = "1 true question in application/json to customer-service, 100000 in docs/handbook.pdf"
    assert redact_message(text) == text
    text += " on postgres: see https://me:pw@x.example/?id=3, and send Bearer YOUR_TOKEN_123 or sk-abc123456"
    assert redact_text(text) == text
    assert redact_message("bad password postgres") == "bad password ***"
