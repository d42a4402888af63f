"""Short ways to score a case or make a run."""

import ragstage


def diagnose(evidence, metrics=None, k=None, corpus=None, **trace):
    """One recorded case, with no judge."""
    row = {"question": "q", "evidence": evidence, **trace}
    return ragstage.evaluate([row], judge="none", metrics=metrics, k=k, corpus=corpus).cases[0]


def values(evidence, metrics, **trace):
    result = diagnose(evidence, metrics.split(), **trace)
    return [result.value(name) for name in metrics.split()]


def ids(names):
    return [{"id": name} for name in names.split()]


def recorded(hits, tags=None, **fields):
    """A case for each 1 or 0: its evidence is, or is not, what was retrieved."""
    return [
        {
            "id": f"q{at}",
            "question": f"question {at}",
            "evidence": ["the fact"],
            "retrieved": ["the fact" if hit else "something else"],
            "tags": [tags[at]] if tags else [],
            **fields,
        }
        for at, hit in enumerate(hits)
    ]
