"""Has another tool write the files in written_by/, from the cases below.

Run it as `python write_fixtures.py TOOL` in an environment that holds the tool:

    ragas       ragas==0.4.3 'langchain-community<0.4.2'
    ragas01     ragas==0.1.21
    deepeval    deepeval==4.3.1
    llamaindex  llama-index-core==0.12.52.post1 pandas
"""

import os
import sys
from pathlib import Path

FOLDER = Path(__file__).parent / "written_by"
QUESTIONS = ["What does a late payment cost?", 'When is the "café" open?']
REFERENCES = ["10% of the invoice", "From 8, on weekdays"]
ANSWERS = ["It costs 10%.", "It's always open."]
GOLD = [
    ["Late payments incur a fee of 10% of the invoice.", "The fee isn't charged twice."],
    ['The "café" opens at 8, on weekdays.\nIt is shut on Sundays.'],
]
RETRIEVED = [["Parking is free.", "Invoices are sent monthly, by post."], ["The gym never closes."]]
ROWS = list(zip(QUESTIONS, REFERENCES, ANSWERS, GOLD, RETRIEVED, strict=True))


def ragas():
    from ragas import EvaluationDataset, SingleTurnSample
    from ragas.testset import Testset, TestsetSample

    samples = [
        SingleTurnSample(
            user_input=question,
            reference=reference,
            response=answer,
            reference_contexts=gold,
            reference_context_ids=list(range(7, 7 + len(gold))),
            retrieved_contexts=retrieved,
            retrieved_context_ids=list(range(1, 1 + len(retrieved))),
        )
        for question, reference, answer, gold, retrieved in ROWS
    ]
    scored = EvaluationDataset(samples)
    scored.to_jsonl(FOLDER / "ragas.jsonl")
    scored.to_csv(FOLDER / "ragas.csv")
    scored.to_pandas().to_csv(FOLDER / "ragas_pandas.csv")
    scored.to_pandas().to_json(FOLDER / "ragas_pandas.json")
    scored.to_hf_dataset().to_csv(FOLDER / "ragas_hf.csv")
    scored.to_hf_dataset().to_parquet(FOLDER / "ragas_hf.parquet")
    generated = [
        SingleTurnSample(
            user_input=question,
            reference=reference,
            reference_contexts=[f"<{hop}-hop>\n\n{text}" for hop, text in enumerate(gold, 1)],
        )
        for question, reference, _, gold, _ in ROWS
    ]
    made = Testset([TestsetSample(eval_sample=one, synthesizer_name="multi_hop") for one in generated])
    made.to_jsonl(FOLDER / "ragas_generated.jsonl")


def ragas01():
    from datasets import Dataset
    from ragas.testset.evolutions import DataRow
    from ragas.testset.generator import TestDataset

    rows = [
        DataRow(
            question=question, contexts=gold, ground_truth=reference, evolution_type="simple", metadata=[{}]
        )
        for question, reference, _, gold, _ in ROWS
    ]
    TestDataset(rows).to_pandas().to_csv(FOLDER / "ragas01_generated.csv", index=False)
    columns = {"question": QUESTIONS, "answer": ANSWERS, "contexts": RETRIEVED, "ground_truth": REFERENCES}
    Dataset.from_dict(columns).to_json(FOLDER / "ragas01.jsonl")


def deepeval():
    from deepeval.dataset import EvaluationDataset, Golden
    from deepeval.test_case import RetrievedContextData

    goldens = [
        Golden(
            input=question,
            expected_output=reference,
            actual_output=answer,
            context=gold,
            retrieval_context=[RetrievedContextData(source="site.md", context=retrieved[0]), *retrieved[1:]],
        )
        for question, reference, answer, gold, retrieved in ROWS
    ]
    generated = [
        Golden(input=question, expected_output=reference, context=gold)
        for question, reference, _, gold, _ in ROWS
    ]
    for kind in ("json", "jsonl", "csv"):
        EvaluationDataset(goldens=goldens).save_as(kind, str(FOLDER), "deepeval")
    EvaluationDataset(goldens=generated).save_as("csv", str(FOLDER), "deepeval_generated")


def llamaindex():
    from llama_index.core.evaluation import EmbeddingQAFinetuneDataset
    from llama_index.core.llama_dataset import CreatedBy, LabelledRagDataExample, LabelledRagDataset

    examples = [
        LabelledRagDataExample(
            query=question, query_by=CreatedBy(type="ai"), reference_answer=reference, reference_contexts=gold
        )
        for question, reference, _, gold, _ in ROWS
    ]
    LabelledRagDataset(examples=examples).save_json(FOLDER / "llamaindex_generated.json")
    LabelledRagDataset(examples=examples).to_pandas().to_csv(FOLDER / "llamaindex_generated.csv")
    ids = {text: f"node_{n}" for n, text in enumerate(text for texts in GOLD + RETRIEVED for text in texts)}
    EmbeddingQAFinetuneDataset(
        queries={f"q{n}": question for n, question in enumerate(QUESTIONS)},
        corpus={node: text for text, node in ids.items()},
        relevant_docs={f"q{n}": [ids[text] for text in gold] for n, gold in enumerate(GOLD)},
    ).save_json(FOLDER / "llamaindex_retrieval.json")


if __name__ == "__main__":
    os.environ.update(RAGAS_DO_NOT_TRACK="true", DEEPEVAL_TELEMETRY_OPT_OUT="1", HF_HUB_OFFLINE="1")
    {tool.__name__: tool for tool in (ragas, ragas01, deepeval, llamaindex)}[sys.argv[1]]()
