"""Running the models: one copy of each in a process, and one pair at a time on each core."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import safe_open
from tokenizers import Tokenizer

from ragstage.judges.local import files
from ragstage.judges.local.loading import ModelLoader
from ragstage.judges.local.runtime import WINDOW, BuiltModel, Floats, open_model

Pair = tuple[str, str]

# About the length of the passages that the ranker was trained on. In a longer one an answer counts for less.
_PASSAGE_TOKENS = 128
_OVERLAP = 40


class Entailment(NamedTuple):
    """What the entailment model makes of a premise and a hypothesis."""

    log_probabilities: Floats
    """Of entailed, neutral and contradicted."""
    states: Floats
    """The model's state for each word of the hypothesis."""

    @property
    def entailed(self) -> float:
        return float(np.exp(self.log_probabilities[0]))

    @property
    def contradicted(self) -> float:
        return float(np.exp(self.log_probabilities[2]))


class _Encoder:
    def __init__(self, folder: Path, model: files.Model, exact: bool) -> None:
        self._weights: Any = safe_open(folder / files.WEIGHTS, "numpy")
        with ThreadPoolExecutor(1) as beside:
            session = beside.submit(open_model, model, exact, partial(self._build, model, exact))
            self._tokenizer = Tokenizer.from_file(str(folder / files.TOKENIZER)).compile()
        self._session = session.result()
        self._start, self._separator = self._tokenizer.encode("", padding=None).ids
        family = "bert" if model == files.RANKER else "deberta"
        self._words = self._weights.get_slice(f"{family}.embeddings.word_embeddings.weight")  # type: ignore[no-untyped-call]

    def _build(self, model: files.Model, exact: bool) -> BuiltModel:
        from ragstage.judges.local.graph import entailment_graph, ranker_graph

        return (ranker_graph if model == files.RANKER else entailment_graph)(self._tensor, not exact)

    def _tensor(self, name: str) -> Floats:
        return np.asarray(self._weights.get_tensor(name), np.float32)

    def _ids(self, text: str) -> list[int]:
        encoding = self._tokenizer.encode(
            text.encode(errors="replace").decode(),
            add_special_tokens=False,
            padding=None,
            truncation=None,
        )
        # A literal "[SEP]" in a user's text must not end the premise.
        return [token for token in encoding.ids if token not in (self._start, self._separator)]

    def _embed(self, first: list[int], second: list[int]) -> Floats:
        ids = [self._start, *first, self._separator, *second, self._separator]
        return np.concatenate([self._words[token : token + 1] for token in ids], dtype=np.float32)


class _EntailmentModel(_Encoder):
    def __init__(self, folder: Path, exact: bool) -> None:
        super().__init__(folder, files.ENTAILMENT, exact)

    def read(self, pair: Pair) -> Entailment:
        words = [ids for word in pair[1].split() for ids in [self._ids(word) or self._ids("?")]]
        hypothesis = [token for word in words for token in word][: WINDOW // 2]
        premise = self._ids(pair[0])[: WINDOW - 3 - len(hypothesis)]
        logits, states = self._session.run(None, {"tokens": self._embed(premise, hypothesis)})
        lengths = np.array([len(word) for word in words])
        starts = np.minimum(np.cumsum(lengths) - lengths, len(hypothesis) - 1)
        sums = np.add.reduceat(states[len(premise) + 2 : -1], starts)
        return Entailment(
            logits[0] - np.logaddexp.reduce(logits[0]), (sums / lengths[:, None]).astype(np.float32)
        )


class _Ranker(_Encoder):
    def __init__(self, folder: Path, exact: bool) -> None:
        super().__init__(folder, files.RANKER, exact)
        self._positions, self._sides = (
            self._tensor(f"bert.embeddings.{name}_embeddings.weight") for name in ("position", "token_type")
        )

    def score(self, pair: Pair) -> float:
        """The best score of any window of the passage."""
        question, passage = self._ids(pair[0])[-WINDOW // 4 :], self._ids(pair[1])
        starts = range(0, max(len(passage) - _OVERLAP, 1), _PASSAGE_TOKENS - _OVERLAP)
        return max(self._score(question, passage[start : start + _PASSAGE_TOKENS]) for start in starts)

    def _score(self, question: list[int], passage: list[int]) -> float:
        tokens = self._embed(question, passage)
        sides = (np.arange(len(tokens)) >= len(question) + 2).astype(int)
        tokens += self._positions[: len(tokens)] + self._sides[sides]
        return float(self._session.run(None, {"tokens": tokens})[0][0, 0])


class Models:
    """Each model loads when it is first asked something. `exact` leaves its weights unquantized."""

    def __init__(self, model_dir: str | None, exact: bool) -> None:
        self._entailment = ModelLoader(
            partial(files.locate, files.ENTAILMENT, model_dir), partial(_EntailmentModel, exact=exact)
        )
        self._ranker = ModelLoader(
            partial(files.locate, files.RANKER, model_dir), partial(_Ranker, exact=exact)
        )
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self._pool = ThreadPoolExecutor(cores, "ragstage-model")

    def read(self, pairs: Sequence[Pair]) -> list[Entailment]:
        """For each premise and hypothesis, whether the one entails the other."""
        return list(self._pool.map(self._entailment.get().read, pairs)) if pairs else []

    def rank(self, pairs: Sequence[Pair]) -> list[float]:
        """For each question and passage, a logit of how well the passage answers."""
        return list(self._pool.map(self._ranker.get().score, pairs)) if pairs else []


_shared: dict[tuple[str | None, bool], Models] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.clear)  # the pool's threads do not survive a fork


def shared_models(model_dir: str | None, exact: bool) -> Models:
    # setdefault is atomic, so threads that arrive together get the same one.
    return _shared.get((model_dir, exact)) or _shared.setdefault((model_dir, exact), Models(model_dir, exact))
