"""Monitoring in Prometheus's text format."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import asdict

from ragstage.monitor.records import Alert, Intake, TagSummary

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_Sample = tuple[Mapping[str, str], float]
_INTAKE = {
    "lines": "Lines read from logs.",
    "bad_lines": "Lines that could not be read.",
    "spans": "Spans read or received.",
    "bad_spans": "Spans that could not be read or kept.",
    "sampled": "Traces taken into the sample.",
    "repeats": "Trace lines that had been read before.",
    "refused": "Requests turned away because too many traces were waiting.",
}
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})


def exposition(
    past_day: Mapping[str, TagSummary],
    alerts: Sequence[Alert],
    intake: Intake,
    waiting: int,
    spent: float,
    last_trace: float | None,
) -> str:
    signals = [
        ({"signal": signal, "tag": tag}, summary)
        for tag, of_tag in past_day.items()
        for signal, summary in of_tag.metrics.items()
    ]
    open_alerts = {(alert.signal, alert.tag or "", alert.moved) for alert in alerts if not alert.ended}
    means = [(labels, summary.mean) for labels, summary in signals if summary.mean is not None]
    counts = [
        (labels | {"status": status}, getattr(summary, status))
        for labels, summary in signals
        for status in ("scored", "skipped", "failed")
    ]
    alerting = [({"signal": name, "tag": tag, "moved": moved}, 1) for name, tag, moved in sorted(open_alerts)]
    families = [
        _family("signal_mean", "The mean over the past 24 hours.", means),
        _family("signal_scores", "Scores in the past 24 hours.", counts),
        _family("open_alerts", "How many alerts are open.", [({}, len(open_alerts))]),
        _family("alert", "1 for each open alert: on drift, silence or a failing judge.", alerting),
        _family("last_trace_timestamp_seconds", "When the newest trace happened.", [({}, last_trace or 0)]),
        _family("waiting_traces", "Traces that wait for their scores.", [({}, waiting)]),
        _family("spent_today_dollars", "Spent on an LLM judge since midnight UTC.", [({}, spent)]),
        *(_family(f"{name}_total", _INTAKE[name], [({}, total)]) for name, total in asdict(intake).items()),
    ]
    return "".join(families)


def _family(name: str, meaning: str, samples: Iterable[_Sample]) -> str:
    kind = "counter" if name.endswith("_total") else "gauge"
    lines = [f"# HELP ragstage_{name} {meaning}", f"# TYPE ragstage_{name} {kind}"]
    for labels, value in samples:
        pairs = ",".join(f'{label}="{text.translate(_ESCAPES)}"' for label, text in labels.items())
        lines.append(f"ragstage_{name}{f'{{{pairs}}}' if pairs else ''} {value}")
    return "\n".join(lines) + "\n"
