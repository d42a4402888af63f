"""Negative amounts, which prose gives without their sign: "a loss of $45 million", "fell by 3%"."""

import re

from ragstage.text.quantities import Quantity, quantities

_FALLS = r"decreas|declin|drop|f[ae]ll|los[st]|down|negative|minus|shr[ai]nk"
FALLS = re.compile(rf"\b(?:{_FALLS})", re.IGNORECASE)
_RISES = re.compile(r"(?i)\b(?:increas|r[io]s(?:e|ing)|gr[eo]w|up\b(?! to)|climb|jump|higher|gain)")
# Accounts also put a minus before what is paid out.
_OUTGOING = re.compile(
    rf"\b(?:{_FALLS}|contracted|deficit|shortfall|overdra|unfavou?rable|adverse|below (?:0|zero)\b"
    r"|outflow|used|spen[dt]|paid|expen|cost|capex|(?:re)?purchas|dividend)",
    re.IGNORECASE,
)
_CLAUSE_END = re.compile(r"[.,;:] | (?:and|but|while|although|despite|as|so) ")
_LOSS = re.compile(r"(?<!\()\b(?:loss(?:es)?|lost|deficit)\b", re.IGNORECASE)
_PROFIT = re.compile(r"\b(?:profits?|income(?! tax)|earnings|gains?|surplus)\b", re.IGNORECASE)


def _clause(amount: Quantity, text: str) -> str:
    before = _CLAUSE_END.split(text[max(amount.start - 80, 0) : amount.start])[-1]
    after = _CLAUSE_END.split(text[amount.end : amount.end + 80])[0]
    return f"{before} {after.partition(' to ')[0]}"


def may_be_negative(amount: Quantity, text: str) -> bool:
    """Whether its clause gives it as a loss, a fall or an outlay. What something fell to is none of them."""
    is_level = text.endswith((" to ", " from "), 0, amount.start)
    clause = _clause(amount, text)
    # "Income after expenses" is no outlay.
    return not is_level and bool((FALLS if _PROFIT.search(clause) else _OUTGOING).search(clause))


def direction(amount: Quantity, text: str) -> int:
    """1 if its clause gives it as a rise, -1 if as a fall, and 0 if as neither or both."""
    clause = _clause(amount, text)
    return bool(_RISES.search(clause)) - bool(FALLS.search(clause) or " lower" in clause)


def is_loss_in_words(amount: Quantity, passage: str) -> bool:
    """Whether the passage gives this negative amount with a word in place of its sign."""
    return amount.size < 0 and any(
        other.size == -amount.size and may_be_negative(other, passage) for other in quantities(passage)
    )


def is_profit_called_loss(amount: Quantity, claim: str, passage: str) -> bool:
    """For a passage that has the same amount. In "income (loss)", a loss would have a minus."""
    clause = _clause(amount, claim)
    is_called_loss = _LOSS.search(clause) and not _PROFIT.search(clause)
    is_profit = amount.size > 0 and _PROFIT.search(passage) and not _LOSS.search(passage)
    return bool(is_called_loss and is_profit and not FALLS.search(re.sub(r"\(loss\w*\)", "", passage)))
