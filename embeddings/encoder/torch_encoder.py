"""The reference encoder: sentence-transformers itself, in float32 on the CPU."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from treering.embeddings.encoder import Calibration, Vectors, model_files
from treering.embeddings.encoder.calibration import calibrate
from treering.embeddings.encoder.model_layout import MAX_TOKENS, prompts_of
from treering.embeddings.encoder.tokenizer import clean
from treering.errors import ModelError

BATCH_TOKENS = 2048


def has_torch() -> bool:
    """Tells whether the `torch` extra is installed, without importing it."""
    return all(map(find_spec, ("torch", "sentence_transformers")))


def require_torch(reason: str, otherwise: str = "remove the setting `model` to use the default") -> None:
    """Raises an error that names the `torch` extra, unless that is installed."""
    if not has_torch():
        raise ModelError(
            f"The `torch` extra is not installed, and {reason}.",
            f"Install Treering again with it, as in `pip install '.[torch]'` in its checkout, or {otherwise}.",
        )


class TorchEncoder:
    """An `Encoder` for any model that sentence-transformers can load without running code from its folder."""

    def __init__(self, folder: Path) -> None:
        model_files.disable_telemetry()
        try:
            import torch
            from sentence_transformers import SentenceTransformer
            from transformers.utils import logging

            logging.disable_progress_bar()  # type: ignore[no-untyped-call,unused-ignore]
            # Checkpoints in bfloat16 load as such, which is slow on most CPUs.
            self.model: Any = SentenceTransformer(
                str(folder), device="cpu", local_files_only=True, model_kwargs={"dtype": torch.float32}
            )
            self.model.eval()
            self.dimensions = len(self.model.encode("dimensions", show_progress_bar=False))
            self.fingerprint = model_files.fingerprint(folder)
        except Exception as error:  # each file format's reader has errors of its own
            raise ModelError(
                f"sentence-transformers cannot load the model in {folder} ({model_files.error_summary(error)}).",
                f"If its files are damaged, delete them and fetch them again. {model_files.CHOOSE_ANOTHER}",
            ) from error
        self.signature = f"fp32-{self.fingerprint}"
        self.max_tokens = int(min(self.model.max_seq_length or 512, MAX_TOKENS))
        self.query_prompt, self.document_prompt = prompts_of(self.model.prompts, self.model.default_prompt_name)
        # A call changes the tokenizer's padding and truncation settings.
        self._lock = threading.Lock()

    @cached_property
    def calibration(self) -> Calibration:
        """The model's typical cosines, measured on first use."""
        return calibrate(self.encode)

    def encode(self, texts: Sequence[str], *, query: bool = False) -> Vectors:
        """Returns one unit vector per text, as `Encoder.encode` describes."""
        texts = [clean(text) for text in texts]
        vectors = np.empty((len(texts), self.dimensions), np.float32)
        for rows in self._batches(texts):
            try:
                with self._lock:
                    vectors[rows] = self.model.encode(
                        [texts[row] for row in rows],
                        prompt=self.query_prompt if query else self.document_prompt,
                        batch_size=len(rows),
                        normalize_embeddings=True,
                        show_progress_bar=False,
                    )
            except Exception as error:
                raise ModelError(
                    f"The model failed on a text ({model_files.error_summary(error)}).",
                    "Check that memory is not short.",
                ) from error
        return vectors

    def _batches(self, texts: Sequence[str]) -> Iterator[list[int]]:
        """Yields rows of similar length, so that little is padding, and few enough that a query never waits long."""
        tokens = [min(len(text.encode()) // 3 + 2, self.max_tokens) for text in texts]
        rows = sorted(range(len(texts)), key=lambda row: -tokens[row])
        start = 0
        while start < len(rows):
            end = start + max(1, BATCH_TOKENS // tokens[rows[start]])
            yield rows[start:end]
            start = end
