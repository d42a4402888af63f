"""Watching production: a sample of traces is scored, summed by the hour and tested for drift.

    files, logs, trace_lines    `ragstage monitor` reads logs into the store
    service                     `ragstage serve` receives OTLP requests into it
    watch, scoring, signals     a loop scores what waits there
    alerts, drift, outages      the hourly sums are tested for drift, silence and a failing judge
    report, pages, webhook      what was found is shown and sent

No other feature uses it. The shells register its `commands`, `pages` and `service`.
"""
