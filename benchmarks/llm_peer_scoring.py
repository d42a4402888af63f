"""Scores the samples with one peer, inside that peer's own environment. `llm_peers.py` runs this.

Usage: python llm_peer_scoring.py PEER CASES URL MODEL TASKS_AT_ONCE
Prints how many scores came back.
"""

import asyncio
import json
import math
import sys
from pathlib import Path

from openai import AsyncOpenAI


def ragas(url, model):
    from ragas.embeddings import OpenAIEmbeddings
    from ragas.llms import llm_factory
    from ragas.metrics import collections as metrics

    client = AsyncOpenAI(base_url=url)
    llm, embeddings = llm_factory(model, client=client), OpenAIEmbeddings(client=client)

    def scorer(metric, **fields):
        async def score(row):
            given = {theirs: row[ours] for theirs, ours in fields.items()}
            return (await metric.ascore(user_input=row["question"], **given)).value

        return score

    return [
        scorer(metrics.Faithfulness(llm), response="answer", retrieved_contexts="context"),
        scorer(metrics.AnswerRelevancy(llm, embeddings, strictness=1), response="answer"),
        scorer(metrics.AnswerCorrectness(llm, embeddings), response="answer", reference="reference"),
        scorer(metrics.ContextPrecision(llm), reference="reference", retrieved_contexts="context"),
        scorer(metrics.ContextRecall(llm), reference="reference", retrieved_contexts="context"),
    ]


def autoevals(url, model, strictness=3):
    from autoevals import init
    from autoevals import ragas as metrics

    init(AsyncOpenAI(base_url=url), is_async=True)

    def scorer(metric):
        async def score(row):
            given = {"input": row["question"], "output": row["answer"], "expected": row["reference"]}
            return (await metric.eval_async(context=row["context"], **given)).score

        return score

    kinds = (metrics.Faithfulness, metrics.AnswerCorrectness, metrics.ContextPrecision, metrics.ContextRecall)
    relevancy = metrics.AnswerRelevancy(model=model, strictness=strictness)
    return [scorer(relevancy), *(scorer(kind(model=model)) for kind in kinds)]


def deepeval(url, model, tuned=False):
    from deepeval import metrics
    from deepeval.models.llms.openai_model import OpenAIModel
    from deepeval.test_case import LLMTestCase, LLMTestCaseParams
    from openai import DefaultAsyncHttpxClient

    llm = OpenAIModel(
        model, base_url=url, **({"async_http_client": DefaultAsyncHttpxClient()} if tuned else {})
    )

    def scorer(kind, **options):
        async def score(row):
            case = LLMTestCase(
                input=row["question"],
                actual_output=row["answer"],
                expected_output=row["reference"],
                retrieval_context=row["context"],
            )
            return await kind(model=llm, **options).a_measure(case, _show_indicator=False)

        return score

    kinds = ("Faithfulness", "AnswerRelevancy", "ContextualPrecision", "ContextualRecall")
    # It has no correctness metric of its own. With the steps given, G-Eval makes one call.
    correctness = scorer(
        metrics.GEval,
        name="Correctness",
        evaluation_steps=["Check that the actual output agrees with the expected output."],
        evaluation_params=[LLMTestCaseParams.ACTUAL_OUTPUT, LLMTestCaseParams.EXPECTED_OUTPUT],
    )
    return [
        correctness,
        *(scorer(getattr(metrics, f"{kind}Metric"), include_reason=not tuned) for kind in kinds),
    ]


PEERS = {
    "ragas": ragas,
    "autoevals": autoevals,
    "autoevals-tuned": lambda url, model: autoevals(url, model, strictness=1),
    "deepeval": deepeval,
    "deepeval-tuned": lambda url, model: deepeval(url, model, tuned=True),
}


async def main(peer, cases, url, model, tasks_at_once):
    scorers, slots = PEERS[peer](url, model), asyncio.Semaphore(int(tasks_at_once))

    async def limited(score, row):
        async with slots:
            return await score(row)

    rows = map(json.loads, Path(cases).read_text().splitlines())
    results = await asyncio.gather(
        *(limited(score, row) for row in rows for score in scorers), return_exceptions=True
    )
    errors = [result for result in results if isinstance(result, BaseException)]
    if errors:
        print(f"{peer}: {len(errors)} errors, such as {errors[0]!r:.300}", file=sys.stderr)
    print(sum(isinstance(result, int | float) and not math.isnan(result) for result in results))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
