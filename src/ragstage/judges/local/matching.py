"""What the model and the words say about whether an answer gives a reference or a fact."""

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rapidfuzz import fuzz

from ragstage.judges.local.amounts import has_other_unit, is_unknown, restated, stated_scale, with_fractions
from ragstage.judges.local.passages import Context
from ragstage.judges.local.rivals import guesses, names_another, shortens_name
from ragstage.judges.local.signs import FALLS
from ragstage.judges.local.statements import asked, is_fragment, polarity, unframed
from ragstage.judges.local.tables import lines_of
from ragstage.text.markup import markdown_lines
from ragstage.text.numbers import respell
from ragstage.text.quantities import CURRENCIES, quantities
from ragstage.text.refusals import asserted_part
from ragstage.text.terms import terms, words

if TYPE_CHECKING:
    from ragstage.judges.local.models import Models

_WHOLE_ANSWER = 90
_MOST_REFERENCES = 3
_IN_BRACKETS = re.compile(
    rf"([{CURRENCIES}]?)\(([{CURRENCIES}]?)(?!(?:19|20)\d\d\))(\d[\d.]*(?: [a-z]+|%)?)\)((?: [a-z]+|%)?)"
)
_MULTIPLE = re.compile(r"(?<=\.\d)[x×]$|(?<=\.\d\d)[x×]$")


def plain_text(text: str) -> str:
    """What the text asserts, as prose. A yes or no that opens it stays."""
    lines = list(lines_of(text)) if stated_scale(text) and "|" in text else markdown_lines(text)
    said = [unframed(asserted_part(line.plain)) for line in lines]
    said = [
        part + "," * (line.kind == "item" and part[-1].isalnum())
        for line, part in zip(lines, said, strict=True)
        if part
    ]
    plain = " ".join(said).rstrip(",") or " ".join(text.split())
    opening = polarity(text)
    return respell(
        plain if opening is None or polarity(plain) == opening else f"{'Yes' if opening else 'No'}, {plain}"
    )


def match_features(question: str, answer: str, targets: Sequence[str], models: "Models") -> dict[str, float]:
    """The features of the target that the answer comes nearest to. Both are `plain_text`."""
    answer = with_fractions(answer, list(quantities(" ".join(targets))))
    sign = "" if FALLS.search(answer) else "-"  # "fell by 3%" gives "-3%"
    targets = [_MULTIPLE.sub("", _signed(target, sign)) for target in targets]
    stated = list(quantities(answer))
    targets = sorted(restated(target, stated, question, is_reference=True) for target in targets)
    by_words = {target: _word_features(question, answer, target) for target in targets}
    nearest = sorted(
        by_words, key=lambda target: -by_words[target]["near_recall"] - by_words[target]["quoted"]
    )
    nearest = nearest[: 1 if by_words[nearest[0]]["quoted"] else _MOST_REFERENCES]
    pairs = [
        (
            asked(question, _excerpt(answer, target, question)),
            asked(question, target) if is_fragment(target) else target,
        )
        for target in nearest
    ]
    target, forward = max(
        zip(nearest, models.read(pairs), strict=True),
        key=lambda found: found[1].entailed + by_words[found[0]]["near_recall"],
    )
    core = _core(answer, target, question)
    (backward,) = models.read(
        [(asked(question, target), asked(question, core) if is_fragment(core) else core)]
    )
    features = by_words[target]
    features |= {
        "gives": forward.entailed,
        "gives_log": max(float(forward.log_probabilities[0]), -8),
        "gives_denied": forward.contradicted,
        "gives_denied_log": max(float(forward.log_probabilities[2]), -8),
        "follows": backward.entailed,
        "both_denied": min(forward.contradicted, backward.contradicted),
        "either_denied": max(forward.contradicted, backward.contradicted),
    }
    # A long answer often mentions other things that the model takes for a contradiction. A short one cannot.
    shortness = math.exp(-len(answer.split()) / 12)
    lacks_item = features["item_missing"] and forward.entailed < 0.1
    is_amount = len(terms(target)) == 1 and re.search(rf"[{CURRENCIES}%]|\d\.\d", target)
    is_short = features["answer_length"] <= 4
    has_other_number = not features["number_found"] and (
        features["number_missing"] if is_amount else features["number_replaced"] and is_short
    )
    return features | {
        "veto_short_list": float(lacks_item and features["target_length"] <= 5),
        "veto_other_number": float(has_other_number),
        "veto_guesses": float(guesses(question, answer, targets)),
        "veto_other_name": float(
            not any(by_words[other]["all_found"] for other in targets if other != target)
            and (names_another(question, answer, target, models) or shortens_name(question, answer, target))
        ),
        # The model is swayed by an opening that the two share.
        "veto_same_opening": float(
            words(answer)[:4] == words(target)[:4]
            and max(forward.entailed, features["near_recall"]) < 0.7
            and backward.entailed < 0.05
        ),
        # The model takes one acceptable answer to deny another.
        "several_quoted": float(sum(found["quoted"] for found in by_words.values()) > 1),
        "short_denied": shortness * features["any_found"] * features["both_denied"],
        "sentence_denied": features["sentence"] * forward.contradicted,
        "sentence_follows": features["sentence"] * backward.entailed,
    }


def _signed(target: str, sign: str) -> str:
    """A target that is a negative amount, as in "-3%" or the accountant's "$(3) million", with this sign."""
    if found := _IN_BRACKETS.fullmatch(target):
        return respell(f"{found[1] or found[2]}{sign}{found[3]}{found[4]}")
    return target if sign else re.sub(rf"^([{CURRENCIES}]?)[-−](?=\d)", r"\1", target)


def _excerpt(answer: str, target: str, question: str) -> str:
    if len(answer.split()) <= _WHOLE_ANSWER:
        return answer
    context, wanted = Context([answer]), terms(target)
    ranked = context.ranked(wanted, terms(question))
    return (
        context.premise(context.widened(context.cover(wanted, ranked), ranked))
        if context.passages
        else answer
    )


def _core(answer: str, target: str, question: str) -> str:
    """The sentence of the answer that speaks to the target."""
    context = Context([answer])
    if len(context.passages) < 2:
        return " ".join(answer.split()[:_WHOLE_ANSWER])
    wanted = set(terms(target)) - set(terms(question))
    return max(context.passages, key=lambda passage: len(wanted.intersection(passage.terms))).text


def _word_features(question: str, answer: str, target: str) -> dict[str, float]:
    given = set(terms(respell(question)))
    said, expected = terms(answer) or words(answer), terms(target) or words(target)
    key = [term for term in expected if term not in given] or expected or [target]
    added = [term for term in said if term not in given] or said or [answer]
    held = set(said)
    nearness = [_nearness(term, held) for term in key]
    stated, wanted = list(quantities(answer)), list(quantities(target))
    missing = [
        quantity for quantity in wanted if quantity.number in key and is_unknown(quantity, stated, target)
    ]
    others = [
        quantity
        for quantity in stated
        if quantity.number not in given and is_unknown(quantity, wanted, answer)
    ]
    spoken, quoted = f" {' '.join(words(answer))} ", f" {' '.join(words(target))} "
    is_sentence = len(target.split()) > 3 and (target.endswith(".") or not is_fragment(target))
    return {
        "near_recall": sum(nearness) / len(key),
        "all_found": float(min(nearness) > 0),
        "any_found": float(max(nearness) > 0),
        "quoted": float(quoted.strip() != "" and quoted in spoken),
        "answer_length": len(added),
        "target_length": len(key),
        "sentence": float(is_sentence),
        "number_missing": float(bool(missing)),
        "number_replaced": float(bool(missing and others)),
        "number_found": float(len(missing) < len(wanted)),
        "other_unit": float(any(has_other_unit(quantity, stated) for quantity in wanted)),
        "item_missing": float(_misses_an_item(target, held, given)),
    }


def _misses_an_item(target: str, held: set[str], given: set[str]) -> bool:
    """Whether the target lists several things, and the answer has some of them and not a word of another."""
    items = [set(terms(item)) - given for item in re.split(r", |;| and ", target)]
    found = {any(_nearness(term, held) for term in item) for item in items if item}
    return len(found) == 2 and bool(re.search(r" and |,.*,", target))


def _nearness(term: str, held: set[str]) -> float:
    """1 for a term that is there, less for one that is spelled a little differently."""
    if term in held:
        return 1.0
    if not term.isalpha() or len(term) < 4:
        return 0.0
    return max((fuzz.ratio(term, other, score_cutoff=75) for other in held), default=0.0) / 100
