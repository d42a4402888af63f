"""ONNX Runtime, with its telemetry off and its 8-bit products exact on every processor."""

import os
from typing import Any

import numpy as np

from ragstage.judges.local.graph import largest_product_graph

_TRIAL_WIDTH = 64


def open_session(graph: bytes) -> Any:
    return _session(graph, guarded=products_overflow(guarded=False))


def products_overflow(*, guarded: bool) -> bool:
    """They do on x86 without VNNI. The runtime's guard against it halves the speed even with VNNI."""
    tokens = np.full((_TRIAL_WIDTH, _TRIAL_WIDTH), 255, np.float32)
    (sums,) = _session(largest_product_graph(_TRIAL_WIDTH), guarded=guarded).run(None, {"tokens": tokens})
    return bool((sums != 255 * 127 * _TRIAL_WIDTH).any())


def _session(graph: bytes, *, guarded: bool) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.enable_mem_pattern = False
    options.add_session_config_entry("session.x64quantprecision", str(int(guarded)))
    available = onnxruntime.get_available_providers()
    providers = [name for name in ("CUDAExecutionProvider", "CPUExecutionProvider") if name in available]
    return onnxruntime.InferenceSession(graph, options, providers=providers)
