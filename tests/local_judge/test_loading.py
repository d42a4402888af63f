"""What the judge does before it has a model, and without one."""

import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import ragstage
from ragstage.errors import JudgeUnavailableError
from ragstage.judges.local import files
from ragstage.judges.local.judge import LocalJudge

RANK = """
import asyncio, sys
from ragstage.errors import RagstageError
from ragstage.judges.local.judge import LocalJudge
from ragstage.records.judgement import Sample
try:
    sample = Sample(question="What is the fee?", context=("The fee is 10%.",))
    print(asyncio.run(LocalJudge(None).assess("retrieval", sample)).grades)
except RagstageError as error:
    print(error)
"""


def python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code],
        capture_output=True,
        text=True,
        env=os.environ | environment,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def modelless(tmp_path):
    """A judge that raises as soon as it wants a model."""
    return LocalJudge(str(tmp_path))


@pytest.fixture
def dead_hub():
    """The address of a port of ours on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield {"HF_ENDPOINT": f"http://127.0.0.1:{reserved.getsockname()[1]}", "NO_PROXY": "127.0.0.1"}


@pytest.mark.parametrize(
    ("criterion", "fields", "label"),
    [
        ("faithfulness", {"answer": "I don't know", "context": ["The fee is 10%."]}, "refused"),
        ("correctness", {"answer": "I don't know", "reference": ["10%"]}, "refused"),
        ("correctness", {"answer": ""}, "refused"),
        ("correctness", {"answer": "It is 10%."}, "answered"),
        ("correctness", {"answer": "paris.", "reference": ["Lyon", "Paris"]}, "correct"),
        ("correctness", {"answer": "Unknown", "reference": ["unknown"]}, "correct"),
        (
            "correctness",
            {"question": "滞纳金是多少？", "answer": "百分之十。", "reference": ["百分之十"]},
            "correct",
        ),
        ("answer_relevance", {"question": "Why?", "answer": "I cannot answer that."}, "refused"),
    ],
)
def test_evident_cases_need_no_model(assess, modelless, criterion, fields, label):
    found = assess(criterion, modelless, **fields)
    assert (found.status, found.label, found.claims) == ("scored", label, ())


@pytest.mark.parametrize("context", [[], [""], [" \n"]])
def test_claims_with_no_context_are_unsupported(assess, modelless, context):
    (claim,) = assess("faithfulness", modelless, answer="The fee is 10%", context=context).claims
    assert (claim.text, claim.verdict) == ("The fee is 10%", "unsupported")


def test_a_copied_sentence_needs_no_model(assess, modelless):
    found = assess(
        "faithfulness", modelless, answer="The fee is 10% [1].", context=["Pay soon. The fee is 10%."]
    )
    assert [(claim.verdict, claim.chunks) for claim in found.claims] == [("supported", (0,))]


@pytest.mark.parametrize(
    ("criterion", "fields"),
    [
        ("faithfulness", {"answer": "Die Gebühr beträgt 10 %.", "context": ["The fee is 10%."]}),
        ("faithfulness", {"answer": "The fee is 10%.", "context": ["滞纳金是发票金额的10%。"]}),
        ("correctness", {"question": "Wie hoch ist die Gebühr?", "answer": "zehn", "reference": ["10"]}),
        ("answer_relevance", {"question": "¿Cuál es la tarifa?", "answer": "10%"}),
        ("retrieval", {"question": "滞纳金是多少？", "context": ["10%"]}),
    ],
)
def test_other_languages_are_skipped_with_the_way_out(assess, modelless, criterion, fields):
    found = assess(criterion, modelless, **fields)
    assert found.status == "skipped"
    assert "English" in found.reason and "--judge openai:" in found.reason


def test_an_empty_model_folder_says_how_to_fill_it(assess, modelless):
    with pytest.raises(JudgeUnavailableError, match=r"(?s)--model-dir.*hf download.*--judge none"):
        assess("faithfulness", modelless, answer="It costs little.", context=["The fee is 10%."])


def test_a_named_folder_is_used_and_its_files_are_verified(assess, tmp_path):
    folder = shutil.copytree(files.locate(files.RANKER, None), tmp_path / "good" / files.RANKER.name)
    sample = {"question": "What is the fee?", "context": ["The fee is 10%."]}
    assert assess("retrieval", LocalJudge(str(folder.parent)), **sample) == assess("retrieval", **sample)
    folder.parent.rename("bad")
    os.truncate(Path("bad", folder.name, files.WEIGHTS), 1000)
    with pytest.raises(JudgeUnavailableError, match="damaged"):
        assess("retrieval", LocalJudge(str(tmp_path / "bad")), **sample)


def test_no_model_and_no_network_offers_the_ways_out(dead_hub, tmp_path):
    message = python(RANK, HF_HUB_CACHE=str(tmp_path), **dead_hub)
    assert "--judge none" in message and "--model-dir" in message


def test_a_downloaded_model_opens_no_connection():
    files.locate(files.RANKER, None)
    guard = (
        "import os, sys\n"
        "sys.addaudithook(lambda name, _: name in ('socket.connect', 'socket.getaddrinfo') and os._exit(1))"
    )
    assert python(guard + RANK) in ("(2,)\n", "(3,)\n")


def test_the_built_model_is_kept_and_survives_company_damage_and_an_unwritable_cache(tmp_path):
    def rank(cache):
        return python(RANK + "print('onnx' in sys.modules)", HF_ASSETS_CACHE=str(cache)).split()

    with ThreadPoolExecutor() as pool:
        (grades, _), (others, _) = pool.map(rank, [tmp_path] * 2)
    assert rank(tmp_path) == [grades, "False"] == [others, "False"]
    (constants,) = tmp_path.glob("ragstage/*/constants.bin")
    whole = constants.read_bytes()
    constants.write_bytes(whole[:9000] + bytes(100) + whole[9100:])
    assert rank(tmp_path) == [grades, "True"]
    assert constants.read_bytes() == whole
    assert rank(constants / "under a file") == [grades, "True"]


def test_the_identity_loads_nothing_heavy_and_follows_the_heads_but_no_renaming(tmp_path):
    code = (
        "import sys; from ragstage.judges.local.judge import LocalJudge;"
        "print(LocalJudge(None).info.identity);"
        "assert not {'numpy', 'onnxruntime', 'tokenizers', 'huggingface_hub'} & set(sys.modules)"
    )
    package = shutil.copytree(Path(ragstage.__file__).parent, tmp_path / "copy" / "ragstage")
    source = package / "judges/local/judge.py"
    source.write_text(source.read_text().replace("evident", "settled"))
    assert python(code, PYTHONPATH=str(package.parent)).strip() == LocalJudge(None).info.identity
    heads = package / "judges/local/heads.json"
    heads.write_text(heads.read_text().replace('"bias": ', '"bias": 1', 1))
    assert python(code, PYTHONPATH=str(package.parent)).strip() != LocalJudge(None).info.identity
