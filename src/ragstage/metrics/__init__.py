"""Metrics: what each one is, how evidence is matched to chunks, and which metrics a run reports.

The built-in metrics are defined in `ranking`, `judged` and `plain`. Users' own go through `own`.
"""

from ragstage.metrics.metric import Metric, MetricFunction
from ragstage.metrics.names import metric_of, metrics_of

__all__ = ["Metric", "MetricFunction", "metric_of", "metrics_of"]
