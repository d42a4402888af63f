"""Runs for the pages to show: the demo's bot with an embellishing generator, and a quick judge."""

import json

import ragstage
from ragstage.demo.bot import CASES, CORPUS, Design, HelpDeskBot
from ragstage.text.refusals import is_refusal
from ragstage.text.sentences import split_sentences

EMBELLISHMENT = "Members always ride for free on Sundays."
MENDED = Design(whole_sentences=True, news_boost=0)


class EmbellishingBot(HelpDeskBot):
    def generate(self, question, chunks):
        answer = super().generate(question, chunks)
        return f"{answer} {EMBELLISHMENT}" if "pass" in question and not is_refusal(answer) else answer


def literal_judge(criterion, sample):
    """Right where the answer holds the reference, and supported where the context holds the sentence."""
    if is_refusal(sample.answer):
        return {"label": "refused", "reason": "The answer declines."}
    if criterion == "correctness":
        if not sample.reference:
            return "answered"
        right = sample.reference[0].lower() in sample.answer.lower()
        reason = f"The answer {'states' if right else 'does not state'} the reference."
        return {"label": "correct" if right else "wrong", "reason": reason}
    claims = [
        {"text": text, "start": start, "end": end}
        | {"verdict": "supported" if text in " ".join(sample.context) else "unsupported"}
        for text, start, end in split_sentences(sample.answer)
    ]
    return {"claims": claims, "reason": "Each sentence was looked up in the context."}


literal_judge.criteria = ("correctness", "faithfulness")


def demo_cases():
    return [json.loads(line) for line in CASES.read_text("utf-8").splitlines()]


def bot_run(design=None, cases=CASES, judge=literal_judge, **settings):
    bot = EmbellishingBot(design or Design())
    return ragstage.evaluate(cases, bot, judge=judge, corpus=CORPUS, k=3, **settings)


def recorded_run(rows, judge=literal_judge, **settings):
    return ragstage.evaluate(rows, judge=judge, **settings)


def recorded_case(number, *, right=True, **fields):
    fact = f"The fee for item {number} is {number + 10} euros."
    return {
        "id": f"c{number}",
        "question": f"What is the fee for item {number}?",
        "reference": f"{number + 10} euros",
        "evidence": [fact],
        "retrieved": [f"Prices may change. {fact}" if right else "Our office is closed on Mondays."],
        "answer": fact if right else "Our office is closed on Mondays.",
    } | fields
