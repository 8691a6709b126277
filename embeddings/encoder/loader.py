"""Turns a model's name into a working encoder, downloading and exporting it the first time."""

from __future__ import annotations

import json
import logging
import subprocess
import sys
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal

from treering.embeddings.encoder import Calibration, Encoder, model_files
from treering.embeddings.encoder.export_cache import ExportCacheEntry
from treering.embeddings.encoder.model_files import Progress
from treering.embeddings.encoder.onnx_encoder import OnnxEncoder, OnnxSettings
from treering.embeddings.encoder.torch_encoder import TorchEncoder, has_torch, require_torch
from treering.errors import ModelError

log = logging.getLogger("treering")

Runtime = Literal["onnx", "torch"]

_preloaded: dict[str, Future[OnnxEncoder | str | None]] = {}


def preload(model: str) -> None:
    """Starts to open a model's export, if it has one, on another core. The next `load_encoder` takes it over."""
    pool = ThreadPoolExecutor(1, "treering-preload")
    _preloaded[model] = pool.submit(lambda: _open(ExportCacheEntry(model)))
    pool.shutdown(wait=False)


def load_encoder(model: str, *, runtime: Runtime = "onnx", progress: Progress = lambda line: None) -> Encoder:
    """Loads `model`, a hub name or a folder, and runs it on torch if it cannot be exported to ONNX.

    `progress` is told in short lines of the slow steps that only a first start has: the download and the export.
    """
    if runtime not in ("onnx", "torch"):
        raise ModelError(
            f"There is no runtime called {runtime!r}.",
            'Set `runtime` in config.toml (or TREERING_RUNTIME) to "onnx" or "torch".',
        )
    if runtime == "onnx":
        try:
            exported = _load_exported(model, progress)
        except OSError as error:  # a full disk or a killed export may pass, so it is not remembered
            exported = model_files.error_summary(error)
        if isinstance(exported, OnnxEncoder):
            return exported
        require_torch(f"{model} could not be exported to ONNX: {exported}", "remove that cause")
        log.warning("Using sentence-transformers, which is slower, as %s could not be exported: %s", model, exported)
    require_torch('the setting `runtime` is "torch"', "remove that setting")
    encoder = TorchEncoder(model_files.fetch(model, progress))
    _ = encoder.calibration  # an unfit model is refused here, not during the first search
    return encoder


def _load_exported(model: str, progress: Progress) -> OnnxEncoder | str:
    """Returns the ONNX encoder, or the reason why this model cannot be exported."""
    entry = ExportCacheEntry(model)
    if found := early.result() if (early := _preloaded.pop(model, None)) else _open(entry):
        return found
    with entry.locked(progress):
        if found := _open(entry):
            return found
        with entry.draft() as draft:
            entry.publish(draft, _run_export(model, draft, progress))
        return _open(entry) or "ONNX Runtime cannot load the export"


def _open(entry: ExportCacheEntry) -> OnnxEncoder | str | None:
    outcome = entry.read()
    if outcome is None:
        return None
    if "fallback" in outcome:
        return str(outcome["fallback"]) if has_torch() else None  # an earlier release had fewer ways to export
    try:
        fields = outcome["settings"]
        encoder = OnnxEncoder(
            entry.folder, OnnxSettings(**fields | {"calibration": Calibration(**fields["calibration"])})
        )
        encoder.encode(["The first run sets up buffers, so it should not be a user's."])
    except Exception:  # whatever is wrong with the files, exporting again mends it
        return None
    return encoder


def _run_export(model: str, draft: Path, progress: Progress) -> dict[str, Any]:
    # -P keeps the working directory, which is some user's project, off the import path.
    command = [sys.executable, "-P", "-m", "treering.embeddings.encoder.onnx_export", model, str(draft)]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log) as child,
    ):
        try:
            for line in child.stdout or ():
                message: dict[str, Any] = json.loads(line)
                if "error" in message:
                    raise ModelError(*message["error"])
                if "progress" not in message:
                    return message
                progress(message["progress"])
            status = child.wait()
        finally:
            child.kill()
        log.seek(0)
        last_line = log.read().decode(errors="replace").strip().rpartition("\n")[2] if status > 0 else "killed"
        raise ChildProcessError(f"the export ended with status {status}: {last_line}")
