"""Opens a model in ONNX Runtime. Its graph is built once, and then kept on disk."""

import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ragstage.errors import InputError
from ragstage.formats.writing import write_atomically
from ragstage.judges.local.files import Model
from ragstage.records.base import digest

Floats = NDArray[np.float32]
WINDOW = 512
GRAPH, CONSTANTS = "graph.onnx", "constants.bin"


class BuiltModel(NamedTuple):
    graph: bytes
    constants: bytes
    """The large ones. From a file of their own they are mapped into memory, which is quicker than parsing."""


def open_model(model: Model, exact: bool, build: Callable[[], BuiltModel]) -> Any:
    """Opens the model from the cache. A missing or damaged one is built, and kept if that is possible."""
    from huggingface_hub.constants import HF_ASSETS_CACHE

    builder = Path(__file__).with_name("graph.py").read_text("utf-8")
    cache, stem = Path(HF_ASSETS_CACHE, "ragstage"), f"{model.name}-{digest(model.checksums, exact, builder)}"
    for folder in cache.glob(f"{stem}-*"):
        with suppress(OSError):
            if folder.name == _name(stem, *((folder / name).read_bytes() for name in (GRAPH, CONSTANTS))):
                return _session(folder)
    built = build()
    with suppress(InputError):  # the cache is read-only or full
        return _session(_save(built, cache / _name(stem, *built)))
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        return _session(_save(built, Path(scratch)))


def _name(stem: str, graph: bytes, constants: bytes) -> str:
    """A folder is named after its content, so processes that write it at once write the same bytes."""
    return f"{stem}-{zlib.crc32(constants, zlib.crc32(graph)):08x}"


def _save(built: BuiltModel, folder: Path) -> Path:
    write_atomically(folder / CONSTANTS, built.constants)
    write_atomically(folder / GRAPH, built.graph)
    return folder


def _session(folder: Path) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.enable_mem_pattern = False
    # The graphs are written with fused operators, so optimizing them would only slow the start.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    available = onnxruntime.get_available_providers()
    providers = [name for name in ("CUDAExecutionProvider", "CPUExecutionProvider") if name in available]
    return onnxruntime.InferenceSession(folder / GRAPH, options, providers=providers)
