"""Decides which candidates are evidence: their words must fit the fact, and the judge must not object."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ragstage.judges.protocol import Judge
from ragstage.metrics.judged import USEFUL_GRADE, references_decline
from ragstage.records.case import Case, Evidence, Finding
from ragstage.records.judgement import Assessment, Sample, Usage
from ragstage.run.finding.candidates import Candidate, FactSearch
from ragstage.run.finding.library import Library, terms_of
from ragstage.text.markup import markdown_lines
from ragstage.text.sentences import FENCE
from ragstage.text.terms import NEGATION
from ragstage.text.wording import snippet

VERSION = 2
"""Raise it when the rules change, so that cases which got no evidence are searched again."""
CRITERION = "retrieval"
_YES_OR_NO = re.compile(
    r"\W*(?:yes|no|true|false|ja|nein|oui|non|sí|sim|não|да|нет|是|否|不是|是的)\W*", re.IGNORECASE
)
_MOST_ASKED = 4
"""How many of a fact's candidates the judge may be shown."""
_MOST_REFUSED = 2
_MOST_FACTS = 30
_LONGEST_TURN = 500
_CLOSE = 0.5
"""How far below the best score a candidate may still be evidence."""
_SURE = 0.8
_NEAR_THE_QUESTION = 0.18


class _FactFinding(NamedTuple):
    fact: str
    items: tuple[Evidence, ...] = ()
    is_absent: bool = False
    """Nothing comes near to stating it, as opposed to something that may."""
    nearest: str = ""


class _JudgeFailedError(Exception):
    pass


class Finder:
    """Without a judge that can tell support, or in a language that it skips, only a close match counts."""

    def __init__(self, judge: Judge | None) -> None:
        self.judge = judge if judge and CRITERION in judge.criteria else None
        self.usage = Usage()

    async def find(self, case: Case, library: Library) -> Finding:
        """A case with no reference gets the sentence that answers its question, if one plainly does."""
        if references_decline(case):
            return Finding("unsure", 'the reference declines; if that is right, set "answerable" to false')
        try:
            findings = [await self._find(case, facts, library) for facts in _fact_lists(case)]
        except _JudgeFailedError as error:
            return Finding("failed", f"the judge failed: {error}")
        found = [finding for finding in findings if finding.evidence]
        if len(found) > 1 and all(len(finding.evidence) == 1 for finding in found):  # any answer is right
            return replace(found[0], evidence=(_any_of([finding.evidence[0] for finding in found]),))
        return min(findings, key=lambda one: (not one.evidence, one.status != "unsure", bool(one.reason)))

    def likely_samples(self, case: Case, library: Library) -> Iterator[Sample]:
        """What the judge is shown if it agrees with every candidate. This asks nothing."""
        for facts in _fact_lists(case):
            for fact in facts:
                search = _search(case, fact, facts, library)
                candidates = _worth_asking(search.candidates())
                for one in candidates[:1] + [one for one in candidates[1:] if _rivals(one, candidates[0])]:
                    yield _sample(case, fact, search.premise(one))

    async def _find(self, case: Case, facts: Sequence[str], library: Library) -> Finding:
        parts = [await self._find_fact(case, fact, _search(case, fact, facts, library)) for fact in facts]
        lacking = [part for part in parts if not part.items]
        absent = [part for part in lacking if part.is_absent]
        reason = _why_not((absent or lacking)[0]) if lacking else ""
        # What a long reference says in words of its own may be left out. Listed facts are all required.
        if absent or (lacking and (case.facts or 2 * len(lacking) > len(parts))):
            is_unsupported = bool(absent) if case.facts else len(lacking) == len(parts) <= 2 * len(absent)
            return Finding("unsupported" if is_unsupported else "unsure", reason)
        return Finding("found", reason, _distinct(parts))

    async def _find_fact(self, case: Case, fact: str, search: FactSearch) -> _FactFinding:
        candidates = search.candidates()
        accepted: list[Candidate] = []
        refused, is_on_subject = 0, False
        for candidate in _worth_asking(candidates):
            if refused == _MOST_REFUSED or (accepted and not _rivals(candidate, accepted[0])):
                continue
            assessment = await self._assess(_sample(case, fact, search.premise(candidate)))
            is_on_subject |= bool(assessment and max(assessment.grades, default=0) >= USEFUL_GRADE)
            if _is_evidence(candidate, search, assessment, is_first=not (accepted or refused)):
                accepted.append(candidate)
            else:
                refused += 1
        if accepted:
            keys = [one.key for one in accepted]  # a copy in another document needs no second opinion
            places = [search.quotes(one) for one in candidates if one.key in keys and one not in accepted]
            first, *others = [*map(search.quotes, accepted), *places]
            others = [quotes for quotes in others if len(quotes) == len(first)]
            return _FactFinding(fact, tuple(map(_any_of, zip(first, *others, strict=True))))
        # The words of a yes or no show nothing, and a "no" may rest on what the corpus does not say.
        is_absent = not search.is_bare and not any(
            _may_state(one, search, is_on_subject) for one in candidates
        )
        return _FactFinding(fact, (), is_absent, candidates[0].lines[0].text if candidates else "")

    async def _assess(self, sample: Sample) -> Assessment | None:
        if self.judge is None:
            return None
        assessment = await self.judge.assess(CRITERION, sample)
        self.usage += assessment.usage or Usage()
        if assessment.status == "failed":
            raise _JudgeFailedError(assessment.reason)
        return assessment if assessment.status == "scored" else None


def _fact_lists(case: Case) -> list[Sequence[str]]:
    """The facts of each acceptable answer."""
    return [case.facts] if case.facts else [_facts_of(reference) for reference in case.reference or ("",)]


def _facts_of(reference: str) -> list[str]:
    """Its sentences and list items. A block of code is one fact, and what only introduces others is none."""
    facts: list[str] = []
    previous = ""
    for line in markdown_lines(reference):
        if line.kind == previous == "code":
            facts[-1] += f"\n{line.plain}"
        elif line.kind != "heading" and not FENCE.match(line.plain):
            facts += re.split(r"(?<=[。；])(?=.)|(?<=\w{3}); (?=\w+ \w+ \w+ )", line.plain)
        previous = line.kind
    stating = [fact for fact in facts if terms_of(fact) and not _YES_OR_NO.fullmatch(fact)]
    return ([fact for fact in stating if not fact.endswith(":")] or stating)[:_MOST_FACTS] or [reference]


def question_in_context(case: Case) -> str:
    """The question after the user's last turn, without which a follow-up names no subject."""
    earlier = [turn.content[:_LONGEST_TURN] for turn in case.history if turn.is_from_user]
    return " ".join([*earlier[-1:], case.question])


def _search(case: Case, fact: str, facts: Sequence[str], library: Library) -> FactSearch:
    words = "" if _YES_OR_NO.fullmatch(fact) else fact
    return FactSearch(library, question_in_context(case), words, " ".join(facts) if words else "")


def _sample(case: Case, fact: str, premise: str) -> Sample:
    return Sample(case.question, "", (premise,), (fact,) if fact else (), history=case.history)


def _worth_asking(candidates: list[Candidate]) -> list[Candidate]:
    """The best few that share no line, and are no copies of each other."""
    chosen: list[Candidate] = []
    for one in candidates:
        is_new = all(one.key != other.key and set(one.lines).isdisjoint(other.lines) for other in chosen)
        if is_new and one.score >= candidates[0].score - _CLOSE:
            chosen.append(one)
    return chosen[:_MOST_ASKED]


def _rivals(candidate: Candidate, best: Candidate) -> bool:
    """Whether it may state the same fact in another place."""
    says_as_much = candidate.stated >= max(best.stated - 0.2, 0.5) and candidate.has_numbers
    is_as_near = candidate.asked >= best.asked / 2 and candidate.asked_here >= 0.6 * best.asked_here
    return says_as_much and is_as_near and len(candidate.lines) == len(best.lines)


def _is_close_match(one: Candidate, search: FactSearch, is_first: bool) -> bool:
    """Whether the words alone leave little doubt. They must leave less where a better match came before."""
    if search.is_bare:
        return one.asked >= (0.7 if is_first else 0.9)
    if search.is_short:
        return one.has_numbers and one.stated >= 0.75 and one.asked >= (0.25 if is_first else 0.7)
    return one.has_numbers and one.stated >= (0.5 if is_first else 0.85) and one.stated + one.topical >= 1.1


def _is_evidence(one: Candidate, search: FactSearch, assessment: Assessment | None, is_first: bool) -> bool:
    matches = _is_close_match(one, search, is_first)
    if assessment is None:
        is_denied = bool(NEGATION.search(search.fact)) != bool(NEGATION.search(one.lines[0].text))
        is_restated = one.lines[0].terms == terms_of(search.fact)
        # The words of a fact alone also fit a sentence on another subject.
        is_on_question = one.asked >= _NEAR_THE_QUESTION or one.stated >= 0.9
        return matches and is_on_question and not (is_restated and is_denied)
    is_useful = max(assessment.grades, default=0) >= USEFUL_GRADE
    claims = assessment.claims
    if not claims:  # the judge only graded the lines by the question
        return is_useful and (matches or (is_first and one.stated >= 0.5 and one.asked >= 0.4))
    is_supported = all(claim.verdict == "supported" for claim in claims)
    if any(claim.probability is None for claim in claims):
        return is_supported
    # A small model, which gives probabilities, errs both ways. It is heard together with the words.
    if search.is_bare:
        return is_useful and one.asked >= (0.4 if is_first else 0.8)
    if not is_supported:
        return is_first and matches and all(claim.verdict != "contradicted" for claim in claims)
    is_sure = all((claim.probability or 0) >= _SURE for claim in claims)
    is_plausible = one.asked >= 0.1 if search.is_short else one.stated + one.topical >= 0.7
    return (is_first and (is_sure or is_plausible)) or (is_sure and is_plausible) or matches


def _may_state(one: Candidate, search: FactSearch, is_on_subject: bool) -> bool:
    if not one.has_numbers:
        return False
    if search.is_short:
        return one.stated >= 0.5 and (is_on_subject or one.asked >= 0.2)
    return is_on_subject or (one.stated >= 0.25 and one.stated + one.topical >= 0.8)


def _any_of(items: Sequence[Evidence]) -> Evidence:
    plain = tuple(
        dict.fromkeys(replace(one, by_machine=False) for item in items for one in item.alternatives)
    )
    return replace(plain[0], by_machine=True) if len(plain) == 1 else Evidence(any=plain, by_machine=True)


def _distinct(parts: Sequence[_FactFinding]) -> tuple[Evidence, ...]:
    """One item for a sentence that states several of the facts."""
    items: dict[Evidence, Evidence] = {}
    for item in (item for part in parts for item in part.items):
        items.setdefault(item.alternatives[0], item)
    return tuple(items.values())


def _why_not(part: _FactFinding) -> str:
    wanted = f'supports "{snippet(part.fact, 120)}"' if part.fact else "answers the question"
    nearest = f'; the nearest is "{snippet(part.nearest, 120)}"' if part.nearest else ""
    return f"no sentence {'' if part.is_absent else 'clearly '}{wanted}{nearest}"
