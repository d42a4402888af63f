"""Comparing an answer with its references and its required facts."""

import math
import re
from typing import TYPE_CHECKING, Literal, NamedTuple

from msgspec.structs import replace

from ragstage.judges.local.completeness import asked_for, coverage, points_of
from ragstage.judges.local.heads import Heads
from ragstage.judges.local.matching import match_features, plain_text
from ragstage.judges.local.statements import Statement, polarity
from ragstage.records.judgement import Assessment, Claim, Point, Sample
from ragstage.text.terms import terms, words

if TYPE_CHECKING:
    from ragstage.judges.local.models import Models


_STEEPNESS = 10
_FINAL = re.compile(r"(?i)\bfinal answer\*{0,2}:\*{0,2}")


class _TargetMatch(NamedTuple):
    probability: float
    target: str
    is_contradicted: bool = False
    is_partial: bool = False
    points: tuple[Point, ...] = ()

    @property
    def label(self) -> str:
        if self.probability >= 0.5:
            return "correct"
        return "incomplete" if self.is_partial and not self.is_contradicted else "wrong"


def assess_correctness(sample: Sample, models: "Models", heads: Heads) -> Assessment:
    comparison = _AnswerMatcher(sample, models, heads)
    facts = [comparison.with_part(fact) for fact in sample.facts]
    matches = [_all_of(facts)] if facts else []
    if sample.reference:
        matches.append(comparison.with_references(sample.reference))
    match = min(matches, key=lambda match: (match.label != "wrong", match.probability))
    if match.label == "correct":
        reason = f'gives "{match.target}"' if sample.reference else "gives every required fact"
    else:
        reason = f'{"contradicts" if match.is_contradicted else "does not give"} "{match.target}"'
    claims = tuple(_claim(text, fact) for text, fact in zip(sample.facts, facts, strict=True))
    return Assessment(
        reason=reason,
        label=match.label,
        probability=round(match.probability, 4),
        claims=claims,
        points=matches[-1].points,
    )


class _AnswerMatcher:
    def __init__(self, sample: Sample, models: "Models", heads: Heads) -> None:
        # What comes before a final answer may weigh other candidates. Facts may stand anywhere.
        final = "" if sample.facts else _FINAL.split(sample.answer)[-1].strip()
        self.question, self.answer = sample.question, plain_text(final or sample.answer)
        self.whole_answer, self.models, self.heads = sample.answer, models, heads

    def with_references(self, references: tuple[str, ...]) -> _TargetMatch:
        parts = {reference: _points(reference) for reference in references}
        matches = [self._with_parts(text, parts[text]) for text in references if len(parts[text]) > 1]
        if short := [text for text in references if len(parts[text]) <= 1]:
            matches.append(self.with_any(short))
        return max(matches, key=lambda match: match.probability)

    def with_any(self, targets: list[str]) -> _TargetMatch:
        """The answer against targets of a sentence or less, any one of which will do."""
        shown = " or ".join(targets[:3])
        plain = [plain_text(target) for target in targets]
        said = polarity(self.answer)
        if said is not None:
            plain = [target for target in plain if polarity(target) in (None, said)]
            if not plain:
                return _TargetMatch(0.0, shown, is_contradicted=True)
            if any(polarity(target) == said and len(words(target)) == 1 for target in plain):
                return _TargetMatch(1.0, shown)
        if self.answer.casefold().rstrip(".") in {target.casefold().rstrip(".") for target in plain}:
            return _TargetMatch(1.0, shown)
        features = match_features(self.question, self.answer, plain, self.models)
        is_denied = features["both_denied"] > 0.5
        probability = self.heads.match.probability(features)
        if all(polarity(target) is not None and len(words(target)) == 1 for target in plain):
            # A bare yes or no has no words to share with an answer that spells it out.
            probability = max(features["gives"], features["follows"]) * (1 - features["gives_denied"])
        elif said is not None and all(map(_is_plain_yes_or_no, plain)) and not features["number_missing"]:
            probability = max(probability, 1 - features["either_denied"])
        return _TargetMatch(
            probability,
            shown,
            is_denied or bool(features["other_unit"] or features["veto_other_number"]),
            is_partial=bool(
                features["item_missing"] or (features["follows"] > 0.5 and features["any_found"])
            ),
        )

    def with_part(self, part: str) -> _TargetMatch:
        """The answer against one of several things that it should say.

        The model takes "red" to deny "green", and "logs are kept a week" to deny "backups are kept a year".
        Here that is only an omission, unless the answer speaks of what the part starts with.
        """
        match = self.with_any([part])
        subject = terms(plain_text(part))[:1]
        is_spoken_of = set(subject) <= set(terms(self.answer)) or polarity(part) is not None
        return match._replace(is_contradicted=match.is_contradicted and is_spoken_of)

    def _with_parts(self, reference: str, parts: list[Statement]) -> _TargetMatch:
        """The answer needs the fact that was asked for, or else enough of the reference's points."""
        if polarity(reference) is not None and polarity(self.answer) == (not polarity(reference)):
            return _TargetMatch(0.0, reference, is_contradicted=True)
        found = coverage(parts, self.question, self.whole_answer, self.models, self.heads)
        points = found.points
        if main := {
            index: self.with_part(parts[index].hypothesis) for index in asked_for(parts, self.question)
        }:
            match = _all_of(list(main.values()))
            for index, one in main.items():
                given = 1.0 if one.probability >= 0.5 else min(points[index].given, one.probability)
                points[index] = replace(points[index], given=round(given, 3))
        else:
            shown = max(
                points,
                key=lambda point: point.weight * (point.given if found.surplus >= 0 else 1 - point.given),
            )
            match = _TargetMatch(
                1 / (1 + math.exp(-_STEEPNESS * found.surplus)),
                shown.text,
                is_partial=any(point.weight and point.given >= 0.5 for point in points),
            )
        if found.contradicted:
            match = _TargetMatch(match.probability / 4, found.contradicted[0], is_contradicted=True)
        return match._replace(points=tuple(points))


def _is_plain_yes_or_no(target: str) -> bool:
    """Whether what follows its yes or no is a reason, and not a condition that the answer must also give."""
    return polarity(target) is not None and not re.search(
        r"\b(?:but|only|if|unless|except|provided)\b", target
    )


def _points(reference: str) -> list[Statement]:
    statements = points_of(reference)
    # Full stops between single words mostly end abbreviations.
    is_divided = len(words(reference)) > 7 or all(
        len(statement.words.split()) > 1 for statement in statements
    )
    return statements if is_divided else []


def _all_of(matches: list[_TargetMatch]) -> _TargetMatch:
    missed = [match for match in matches if match.probability < 0.5]
    weakest = min([match for match in missed if match.is_contradicted] or matches)
    return weakest._replace(
        probability=min(matches).probability, is_partial=weakest.is_partial or len(missed) < len(matches)
    )


def _claim(fact: str, match: _TargetMatch) -> Claim:
    verdict: Literal["supported", "unsupported", "contradicted"] = "supported"
    if match.probability < 0.5:
        verdict = "contradicted" if match.is_contradicted else "unsupported"
    return Claim(text=fact, verdict=verdict, probability=round(match.probability, 4))
