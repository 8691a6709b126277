"""The default encoder: an exported int8 model on ONNX Runtime, with neither torch nor transformers in the process."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from treering.embeddings.encoder import Calibration, Vectors
from treering.embeddings.encoder.model_files import disable_telemetry, error_summary
from treering.embeddings.encoder.tokenizer import clean, load_tokenizer
from treering.errors import ModelError

GRAPH_FILE = "model.onnx"
WEIGHTS_FILE = "model.weights"


@dataclass(frozen=True)
class OnnxSettings:
    """The facts about an exported model that its files do not hold."""

    signature: str
    dimensions: int
    max_tokens: int
    query_prompt: str
    document_prompt: str
    calibration: Calibration


def open_session(graph: Path, disabled_optimizers: Sequence[str] = ()) -> Any:
    """Loads an ONNX graph that runs on the calling thread."""
    disable_telemetry()
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # it would keep a plan for every length of text
    options.log_severity_level = 4  # errors reach the caller as exceptions
    return onnxruntime.InferenceSession(
        str(graph), options, ["CPUExecutionProvider"], disabled_optimizers=set(disabled_optimizers)
    )


class OnnxEncoder:
    """An `Encoder` that runs one text at a time on the calling thread, with the GIL released.

    Activations are quantised by their range, so in a batch a text's vector would depend on the others.
    Alone it needs no padding and no attention mask, and memory is bounded by the longest text.
    """

    def __init__(self, folder: Path, settings: OnnxSettings) -> None:
        # That fusion is slower than its parts. It also rounds otherwise, so that two exports of one model would differ.
        self._session = open_session(folder / GRAPH_FILE, ["SkipLayerNormFusion"])
        self._tokenize = load_tokenizer(folder, settings.max_tokens)
        self._settings = settings
        self.signature = settings.signature
        self.dimensions = settings.dimensions
        self.calibration = settings.calibration

    def encode(self, texts: Sequence[str], *, query: bool = False) -> Vectors:
        """Returns one unit vector per text, as `Encoder.encode` describes."""
        prompt = self._settings.query_prompt if query else self._settings.document_prompt
        vectors = np.empty((len(texts), self.dimensions), np.float32)
        try:
            for row, text in enumerate(texts):
                ids = self._tokenize(prompt + clean(text))
                vectors[row] = self._session.run(["vector"], {"ids": ids[None]})[0]
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise ModelError(
                f"The model failed on a text ({error_summary(error)}).",
                'If it happens again, set `runtime = "torch"` in config.toml.',
            ) from error
        return vectors
