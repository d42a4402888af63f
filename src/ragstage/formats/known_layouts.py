"""The table of other tools' layouts. The first whose mark fits a file is used.

A layout is told from the whole set of names, because one name can mean opposite things: `context` is gold
text to DeepEval and retrieved text to autoevals, and `outputs` is gold to LangSmith and a trace to MLflow.
"""

from itertools import product
from typing import NamedTuple


class Layout(NamedTuple):
    name: str
    mark: str = ""
    """JMESPath that is true of a row with a value in each of the file's columns."""
    columns: dict[str, str] = {}
    """Their names, each with our field. Unless it is a name of ours, it means the same in any layout."""
    paths: dict[str, str] = {}
    """Our fields, each with the JMESPath that gives it."""
    objects: dict[str, dict[str, str]] = {}
    """Columns that hold an object with names of the user's choice, each with what those names mean.

    The first meaning is also that of a column that holds plain text.
    """
    rows: tuple[str, ...] = ()
    """Nested lists, outermost first. Each innermost item is a row, with the fields of those around it."""


def _names(field: str, *parts: str) -> dict[str, str]:
    """Gives the field every name that is made of one word from each part."""
    return {"_".join(words): field for words in product(*map(str.split, parts))}


_GOLD = "gold golden expected reference ground_truth gt true correct ideal"
_MADE = "generated model predicted actual rag llm ai bot chatbot agent system"
_REFERENCES = _names("reference", _GOLD, "answer answers response output") | _names(
    "reference", "reference ground_truth ground_truths truth expected"
)
_LABELS = {
    **_REFERENCES,
    **_names("passages", f"{_GOLD} relevant supporting", "context contexts passage passages"),
    **_names("gold_chunks", f"{_GOLD} relevant", "chunks chunk"),
    **_names("chunk_ids", f"{_GOLD} relevant", "chunk_ids chunk_id"),
    **_names("doc_ids", f"{_GOLD} relevant", "doc_ids doc_id document_ids"),
    **_names("facts", "expected_facts"),
    **_names("keywords", "expected_keywords"),
}
_HISTORY = _names("history", "history chat_history conversation_history")
_ASKED = _names("question", "question query user_input input prompt request text messages") | _HISTORY
_EXPECTED = {
    **_LABELS,
    **_names("reference", "answer answers response output result text content"),
    **_names("passages", "context contexts"),
    **{name: name for name in ("evidence", "facts", "keywords", "answerable")},
}
_RECORDED = {
    **_names("answer", "answer response output result text content"),
    **_names("retrieved", "retrieved retrieved_contexts retrieved_context contexts documents context"),
}
_GIVEN = _ASKED | _LABELS | _names("passages", "context contexts")

_UNASKED = "!(question || query || user_input)"
_NESTED = f"{_UNASKED} && (inputs.* || input.* || inputs_question || input_question || inputs_query)"
_TURN = "conversationTurns[-1]"
_PROMPT = "(inputRecord || @).prompt.content[0].text"
_ASSERTIONS = f"[assert, expected, __expected, {', '.join(f'__expected{n}' for n in range(1, 10))}][]"
_SPANS = "(answers.text || answers[].text)"
_BY_URI = "[].{text: content, doc_id: doc_uri}"

OURS = Layout("ragstage")
DEEPEVAL = Layout(
    "DeepEval",
    "retrieval_context || input && !question && (actual_output || expected_output || source_file)",
    {
        "input": "question",
        "actual_output": "answer",
        "expected_output": "reference",
        "retrieval_context": "retrieved",
        "context": "passages",
    },
)
LAYOUTS = (
    Layout(
        "Bedrock",
        "conversationTurns",
        paths={
            "question": f"{_TURN} | {_PROMPT}",
            "reference": f"{_TURN} | (inputRecord || @).referenceResponses[].content[].text",
            "passages": f"{_TURN} | (inputRecord || @).referenceContexts[].content[].text",
            "answer": f"{_TURN}.output.text",
            "model": f"{_TURN}.output.modelIdentifier",
            "retrieved": f"{_TURN}.output | (retrievedPassages || retrievedResults).retrievalResults[]"
            ".{text: content.text, metadata: metadata}",
            "history": f"conversationTurns[:-1].[{{role: 'user', content: {_PROMPT}}}, {{role: 'assistant', "
            "content: output.text || referenceResponses[0].content[0].text}][] | [?content] || `null`",
        },
    ),
    Layout(
        "FinanceBench",
        "evidence[0].evidence_text",
        {"financebench_id": "id", "answer": "reference"},
        {"passages": "evidence[].{text: evidence_text, doc_id: doc_name || evidence_doc_name}"},
    ),
    Layout(
        "HotpotQA",
        "context && (supporting_facts.sent_id || supporting_facts[0][1])",
        {"answer": "reference"},
        {"evidence": "sentences(context, supporting_facts)"},
    ),
    Layout(
        "SQuAD",
        "paragraphs[0].qas || qas || context && (answers.text || answers[0].text || answers.answer_start"
        " || is_impossible)",
        paths={
            "reference": _SPANS,
            "passages": f"{_SPANS} && context",
            "answerable": "answers != `[]` && answers.text != `[]`",
        },
        rows=("paragraphs", "qas"),
    ),
    Layout(
        "promptfoo",
        "vars.* || __expected || __expected1 || asserted([expected], 'contains icontains factuality')",
        paths={
            "reference": f"asserted({_ASSERTIONS}, 'factuality model-graded-factuality equals similar')",
            "keywords": f"asserted({_ASSERTIONS}, 'contains icontains contains-all icontains-all')",
        },
        objects={"vars": _GIVEN},
    ),
    Layout(
        "Giskard",
        "reference_context && (conversation_history || metadata.seed_document_id || reference_answer)",
        paths={"passages": r"split(reference_context, '(?m)^ *Document\s[\w-]+:\s')"},
    ),
    Layout(
        "MLflow",
        f"{_UNASKED} && inputs && (expectations || type(outputs) == 'string' && !dataset_id || !inputs.*)",
        paths={"passages": f"expectations.expected_retrieved_context{_BY_URI}"},
        objects={"inputs": _ASKED, "outputs": _RECORDED, "expectations": _EXPECTED},
    ),
    Layout(
        "MLflow 2",
        "request && (expected_response || expected_facts || expected_retrieved_context"
        " || retrieved_context[0].doc_uri)",
        {"request_id": "id", "response": "answer"},
        {"retrieved": f"retrieved_context{_BY_URI}", "passages": f"expected_retrieved_context{_BY_URI}"},
        {"request": _ASKED},
    ),
    Layout(
        "Azure AI evaluation",
        '"inputs.response" || "inputs.answer" || "inputs.ground_truth" || "inputs.truth"'
        f" || {_UNASKED} && conversation.messages",
        objects={"inputs": _ASKED | _LABELS | _RECORDED, "outputs": _RECORDED, "conversation": _ASKED},
    ),
    Layout(
        "experiment results",  # of LangSmith, Langfuse, Phoenix or Braintrust, and their traces
        f"{_NESTED} && (outputs || output || outputs_answer || outputs_output)"
        " && (reference_outputs || reference_output || reference || reference_answer || expected"
        " || expected_output || run_type || trace_id || timestamp || latency)",
        objects={
            **dict.fromkeys(("inputs", "input"), _ASKED),
            **dict.fromkeys(("outputs", "output"), _RECORDED),
            **dict.fromkeys(
                ("reference_outputs", "reference_output", "reference", "expected", "expected_output"),
                _EXPECTED,
            ),
        },
    ),
    Layout(
        "Langfuse",
        f"{_UNASKED} && input && expected_output && (input.* || expected_output.* || dataset_name)",
        objects={"input": _GIVEN, "expected_output": _EXPECTED},
    ),
    Layout(
        "LangSmith",
        f"{_UNASKED} && (inputs.* && (outputs || dataset_id) || inputs.question || inputs.query"
        " || dataset_id && inputs)",
        objects={"inputs": _GIVEN, "outputs": _EXPECTED},
    ),
    Layout(
        "Phoenix",
        f"{_NESTED} && (output.* || example_id || !output && input.*)",
        {"example_id": "id"},
        objects={"input": _GIVEN, "output": _EXPECTED, "expected": _EXPECTED},
    ),
    Layout(
        "Ragas",
        "user_input",
        {
            "user_input": "question",
            "response": "answer",
            "retrieved_contexts": "retrieved",
            "retrieved_context_ids": "retrieved_ids",
            "reference_contexts": "passages",
            "reference_context_ids": "chunk_ids",
        },
    ),
    DEEPEVAL,
    Layout(
        "autoevals",
        "input && !question && (output || expected)",
        {"input": "question", "output": "answer", "expected": "reference", "context": "retrieved"},
    ),
    Layout(
        "RAGChecker",
        "gt_answer || retrieved_context",
        {"query_id": "id", "response": "answer", "gt_answer": "reference", "retrieved_context": "retrieved"},
    ),
    Layout("LlamaIndex", "reference_contexts", {"reference_answer": "reference"}),
    Layout(
        "Haystack",
        "questions",
        {
            "questions": "question",
            "predicted_answers": "answer",
            "true_answers": "reference",
            "retrieved_documents": "retrieved",
            "ground_truth_documents": "passages",
        },
    ),
    Layout("Azure AI evaluation", "truth || query && ground_truth && !contexts", {"truth": "reference"}),
    Layout("Ragas 0.1", "contexts || ground_truth || ground_truths", {"ground_truth": "reference"}),
)
HOME_MADE = Layout(
    "home-made",
    columns={
        **_names("id", "question_id case_id test_id qid"),
        **_names("question", "user_query user_question"),
        "predicted": "answer",
        **_names("answer", _MADE, "answer response output"),
        **_LABELS,
        **_HISTORY,
        "retrieved_ids": "retrieved_ids",
        "retrieved_chunks": "retrieved_chunks",
        "relevant_ids": "chunk_ids",
        "source_doc": "doc_ids",
    },
)
