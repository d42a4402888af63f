"""What to try when agreement is low."""

from ragstage.calibration.agreement.records import ENOUGH_LABELS, JudgeAgreement, RaterAgreement
from ragstage.calibration.labels.records import Scale
from ragstage.records.judgement import GOOD_AGREEMENT

_BY_LEANING = {
    "lenient": "It is lenient: it passes what people fail.",
    "harsh": "It is harsh: it fails what people pass.",
    "neither": "It is not clearly lenient or harsh.",
}


def advice_for(scale: Scale, raters: RaterAgreement, judge: JudgeAgreement | None) -> list[str]:
    advice = []
    divided = raters.alpha.is_low
    if divided:
        advice.append(
            f"People disagree with each other (alpha {raters.alpha.value:.2f}, under {GOOD_AGREEMENT}), so "
            "fix the rubric before the judge. Have the raters go through the cases on which "
            "they differ, write what they settle into the description of each level, and label again."
        )
    if judge is None:
        return advice
    kappa, cases = judge.consensus.kappa, judge.consensus.cases
    if kappa.value is None:
        if cases:
            advice.append("Kappa needs labels of two classes. Label more cases, some bad answers among them.")
    elif not kappa.is_good:
        advice.append(
            f"The judge's kappa of {kappa.value:.2f} is under {GOOD_AGREEMENT}. {_BY_LEANING[judge.leaning]} "
            f"{'After that, try' if divided else 'Try'} in this order: {_remedies(scale, judge)} Until then, "
            "go by the corrected mean."
        )
    elif (kappa.low or 0) < GOOD_AGREEMENT:
        advice.append(f"Kappa may still be under {GOOD_AGREEMENT}. More labels will narrow its interval.")
    if 0 < cases < ENOUGH_LABELS:
        advice.append(f"This rests on few cases ({cases}). Label {ENOUGH_LABELS} or more.")
    if not raters.shared:
        advice.append("A second rater on the same cases would show whether people agree on what is right.")
    return advice


def _remedies(scale: Scale, judge: JudgeAgreement) -> str:
    remedies = ["read the disagreements, and fix any label that is itself wrong"]
    if scale.criterion.startswith("rubric."):
        remedies.append("add some of them to the rubric as examples, and reword the levels that it confuses")
        if scale.is_ordinal:
            remedies.append("use pass/fail in place of 1 to 5")
    elif scale.criterion == "correctness" and judge.leaning != "lenient":
        remedies.append("add the wordings that people accept to those cases' references")
    elif scale.criterion == "correctness":
        remedies.append("list what a right answer must state as the case's facts")
    else:
        remedies.append("if your raters draw the line elsewhere, write that down as a rubric")
    remedies.append("try a stronger judge on the same labels with 'ragstage judge compare'")
    return "; ".join(remedies) + "."
