"""Embeddings from Xenova/all-MiniLM-L6-v2, kept on disk so that each text is embedded once."""

import os
import sqlite3
import tempfile
import threading
from functools import cache
from pathlib import Path

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
MODEL, SIZE = "Xenova/all-MiniLM-L6-v2", 384
_lock = threading.Lock()


@cache
def _model():
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"), options)
    return Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile(), session


@cache
def _saved():
    path = Path(tempfile.gettempdir(), "ragstage-minilm.db")
    saved = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
    saved.executescript(
        "PRAGMA synchronous = OFF; CREATE TABLE IF NOT EXISTS v (text TEXT PRIMARY KEY, v BLOB)"
    )
    return saved


@cache
def embed(text):
    """A unit vector: the mean of the first 256 tokens' states."""
    with _lock:
        if row := _saved().execute("SELECT v FROM v WHERE text = ?", [text]).fetchone():
            return np.frombuffer(row[0], np.float32)
        tokenizer, session = _model()
        ids = np.array([tokenizer.encode(text, padding=None, truncation=None).ids[:256]], np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean = session.run(None, feed)[0][0].mean(axis=0)
        vector = mean / np.linalg.norm(mean)
        _saved().execute("INSERT OR IGNORE INTO v VALUES (?, ?)", [text, vector.tobytes()])
        return vector
