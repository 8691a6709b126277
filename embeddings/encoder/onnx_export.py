"""Exports a model to int8 ONNX and checks it against the model at full precision.

`python -m treering.embeddings.encoder.onnx_export MODEL FOLDER` runs as a child of the service, so that its memory is
given back. It writes one JSON object a line: any number of `progress`, then `settings`, `fallback` or `error`.
"""

from __future__ import annotations

import json
import os
import shutil
import sys
import threading
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from onnx import ModelProto
from tokenizers import Tokenizer

from treering.embeddings.encoder import Calibration, Encoder, float_graph, model_files
from treering.embeddings.encoder.calibration import SENTENCES, calibrate
from treering.embeddings.encoder.export_cache import FORMAT
from treering.embeddings.encoder.int8_graph import save_graph, write_int8
from treering.embeddings.encoder.model_files import Progress
from treering.embeddings.encoder.model_layout import ExportFailed, Layout, read_layout
from treering.embeddings.encoder.onnx_encoder import OnnxEncoder, OnnxSettings
from treering.embeddings.encoder.tokenizer import PIECE_IDS_FILE, PIECES_FILE, TOKENIZER_FILE, clean, load_tokenizer
from treering.embeddings.encoder.torch_encoder import TorchEncoder, has_torch, require_torch
from treering.errors import ModelError

MIN_MEAN_COSINE = 0.97
MIN_COSINE = 0.93

CHECK_TEXTS = (
    *SENTENCES[::3],
    "ok",
    "def parse_json_body(request):\n\treturn json.loads(request.body or b'{}')  # TODO: limit the size",
    "SELECT id, total FROM orders WHERE created_at >= '2024-01-01' ORDER BY 2 DESC;",
    "ERROR 12:03:44.120 [pool-7] java.lang.NullPointerException at com.example.UserService.load(UserService.java:88)",
    "把 refreshToken 存在 HttpOnly cookie 里，不要放进 localStorage。",
    " ".join(SENTENCES * 2),
)
TOKENIZER_TEXTS = (
    *SENTENCES,
    *CHECK_TEXTS,
    "",
    "  spaces \u00a0 around\r\n\r\nand\tbetween\u3000words ",
    "Größe, naïve café, İstanbul, ﬁne ½ ① ＡＢＣ１２３ … — “quoted” ‘twice’",
    "Привет, мир! Γειά σου. مرحبا بالعالم שלום नमस्ते दुनिया สวัสดี",
    "日本語のテキストとｶﾀｶﾅ、한국어 문장, 繁體中文與𠮷野家",
    "🚀 shipped ✅ 🧪🧪 → ∑ ≠ \U000f0000\U000f0001",
    "src/app/main.rs:42 --dry-run=true $HOME/.config a&&b||c <div class='x'></div> 0xDEADBEEF 3.14e-10",
)


_PREPARING = "preparing {} for fast search (once)"
_UNMEASURED = Calibration(unrelated=0, paraphrase=1)


def export(model: str, folder: Path, progress: Progress) -> OnnxSettings:
    """Fills `folder` with a checked export of `model`, by the first way that works. Only the last needs torch."""
    ways = [_from_weights] if float_graph.has_bert_layers(model_files.read_config(model)) else []
    reasons = []
    for way in (*ways, _from_published):
        try:
            return _attempt(way, model, folder, progress)
        except ExportFailed as error:
            reasons.append(str(error))
    require_torch(f"{model} cannot be converted without it ({reasons[0]})")
    return _attempt(_by_tracing, model, folder, progress)


def _attempt(
    way: Callable[[str, Path, Progress], OnnxSettings], model: str, folder: Path, progress: Progress
) -> OnnxSettings:
    for leftover in folder.iterdir():
        leftover.unlink()
    try:
        return way(model, folder, progress)
    except (ModelError, OSError, MemoryError):
        raise
    except Exception as error:  # a conversion fails in many ways on architectures that it does not know
        raise ExportFailed(model_files.error_summary(error)) from error


def _from_weights(model: str, folder: Path, progress: Progress) -> OnnxSettings:
    """Gives the same vectors as `_by_tracing`, and therefore the same signature."""
    try:
        source = model_files.fetch(model, progress)
    except model_files.NoSuchFiles as error:
        raise ExportFailed(error.cause.rstrip(".")) from error
    progress(_PREPARING.format(model))
    layout = read_layout(source)
    name = model_files.fingerprint(source)
    return _quantize(partial(float_graph.from_weights, source, layout), layout, source, folder, name)


def _from_published(model: str, folder: Path, progress: Progress) -> OnnxSettings:
    try:
        source = model_files.fetch(model, progress, onnx=True)
    except ModelError as error:
        if has_torch() or isinstance(error, model_files.NoSuchFiles):  # the other weights may be at hand
            raise ExportFailed(error.cause.rstrip(".")) from error
        raise
    progress(_PREPARING.format(model))
    layout, files = read_layout(source), [source / name for name in model_files.onnx_files(model_files.listing(source))]
    name = f"onnx-{model_files.fingerprint(source, onnx=True)}"
    return _quantize(partial(float_graph.from_published, files, layout), layout, source, folder, name)


def _quantize(
    graph: Callable[[Path], ModelProto], layout: Layout, source: Path, folder: Path, name: str
) -> OnnxSettings:
    """Writes the int8 form of a float32 graph, or that graph itself if int8 would change its vectors too much."""
    settings = OnnxSettings(
        signature=f"int8v{FORMAT}-{name}",
        dimensions=layout.config.get("hidden_size") or layout.config["dim"],
        max_tokens=layout.max_tokens,
        query_prompt=layout.query_prompt,
        document_prompt=layout.document_prompt,
        calibration=_UNMEASURED,
    )
    _write_tokenizer(layout.tokenizer, source, folder, layout.max_tokens)
    tokenizer_files = list(folder.iterdir())
    with TemporaryDirectory(dir=folder) as scratch:
        exact = Path(scratch)
        for file in tokenizer_files:
            shutil.copy(file, exact)
        save_graph(graph(exact), exact)
        write_int8(exact, folder)
        try:
            return _checked(folder, settings, OnnxEncoder(exact, settings))
        except ExportFailed:
            shutil.copytree(exact, folder, dirs_exist_ok=True)
    return replace(settings, signature=f"fp32-{name}", calibration=calibrate(OnnxEncoder(folder, settings).encode))


def _by_tracing(model: str, folder: Path, progress: Progress) -> OnnxSettings:
    import torch

    from treering.embeddings.encoder.onnx_graph import can_fuse, write_graph

    source = model_files.fetch(model, progress)
    progress(_PREPARING.format(model))
    reference = TorchEncoder(source)
    has_prompt = reference.query_prompt or reference.document_prompt
    if has_prompt and not all(getattr(module, "include_prompt", True) for module in reference.model):
        raise ExportFailed("its pooling leaves out the prompt")
    settings = OnnxSettings(
        signature=f"int8v{FORMAT}-{reference.fingerprint}",
        dimensions=reference.dimensions,
        max_tokens=reference.max_tokens,
        query_prompt=reference.query_prompt,
        document_prompt=reference.document_prompt,
        calibration=_UNMEASURED,
    )
    tokenizer = Tokenizer.from_str(reference.model.tokenizer.backend_tokenizer.to_str())
    _write_tokenizer(tokenizer, source, folder, settings.max_tokens)
    example = torch.from_numpy(load_tokenizer(folder, settings.max_tokens)(SENTENCES[0]))[None]
    write_graph(reference.model, example, folder, fuse=can_fuse(reference.model))
    return _checked(folder, settings, reference)


def _checked(folder: Path, settings: OnnxSettings, reference: Encoder) -> OnnxSettings:
    """Returns the settings with the export's calibration, if its vectors agree with those of the reference."""
    encoder = OnnxEncoder(folder, settings)
    for query in {False, settings.query_prompt != settings.document_prompt}:
        try:
            vectors = encoder.encode(CHECK_TEXTS, query=query)
        except ModelError as error:
            raise ExportFailed(error.cause) from error
        cosines = (vectors * reference.encode(CHECK_TEXTS, query=query)).sum(1)
        if not (cosines.mean() >= MIN_MEAN_COSINE and cosines.min() >= MIN_COSINE):
            raise ExportFailed(f"its int8 vectors differ: mean cosine {cosines.mean():.3f}, lowest {cosines.min():.3f}")
    return replace(settings, calibration=calibrate(encoder.encode))


def _write_tokenizer(tokenizer: Tokenizer, source: Path, folder: Path, max_tokens: int) -> None:
    """Keeps the model's SentencePiece file if it gives the very same ids, and otherwise the full tokenizer."""
    tokenizer.no_padding()
    tokenizer.enable_truncation(max_tokens)
    pieces = next(source.glob("*.model"), None)
    if not (pieces and _write_pieces(tokenizer, pieces, folder, max_tokens)):
        (folder / PIECES_FILE).unlink(missing_ok=True)
        (folder / PIECE_IDS_FILE).unlink(missing_ok=True)
        tokenizer.save(str(folder / TOKENIZER_FILE), pretty=False)


def _write_pieces(tokenizer: Tokenizer, pieces: Path, folder: Path, max_tokens: int) -> bool:
    from sentencepiece import SentencePieceProcessor

    try:
        processor = SentencePieceProcessor(model_file=str(pieces))
    except (OSError, RuntimeError):
        return False
    vocabulary = tokenizer.get_vocab()
    unknown = vocabulary.get(processor.id_to_piece(processor.unk_id()), 0)
    ids = [vocabulary.get(processor.id_to_piece(n), unknown) for n in range(len(processor))]
    word = tokenizer.encode("a", add_special_tokens=False).ids
    framed = np.array(tokenizer.encode("a").ids, np.int32)
    start = framed.tolist().index(word[0])
    shutil.copyfile(pieces, folder / PIECES_FILE)
    np.savez(
        folder / PIECE_IDS_FILE, ids=np.array(ids, np.int32), first=framed[:start], last=framed[start + len(word) :]
    )
    tokenize = load_tokenizer(folder, max_tokens)
    return all(tokenize(text).tolist() == tokenizer.encode(text).ids for text in map(clean, TOKENIZER_TEXTS))


def _exit_with_parent() -> None:
    """Ends this process when the parent ends. The parent holds the other end of stdin and never writes."""
    os.read(0, 1)
    os._exit(1)


def main(model: str, folder: str) -> None:
    """Exports a model into a folder, and reports to the parent process on stdout."""
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    model_files.disable_telemetry()
    channel = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # the libraries print

    def send(**message: object) -> None:
        print(json.dumps(message), file=channel, flush=True)

    try:
        send(settings=asdict(export(model, Path(folder), lambda line: send(progress=line))))
    except ExportFailed as error:
        send(fallback=str(error))
    except ModelError as error:
        send(error=[error.cause, error.fix])


if __name__ == "__main__":
    main(*sys.argv[1:])
    os._exit(0)  # taking the libraries apart would keep the parent waiting
