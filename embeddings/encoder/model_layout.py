"""Reads from a model's folder what sentence-transformers would do around the transformer, without importing it."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from treering.embeddings.encoder.tokenizer import TOKENIZER_FILE

if TYPE_CHECKING:
    from tokenizers import Tokenizer

MAX_TOKENS = 8192
# These number their positions from after the padding token's id.
OFFSET_POSITIONS = {"roberta", "xlm-roberta", "camembert", "mpnet"}
_POOLING_FLAGS = {"cls_token": "cls", "mean_tokens": "mean"}
_BERT_NORMALIZER = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}


class ExportFailed(Exception):
    """The model may work in sentence-transformers, but cannot be converted in this way."""


@dataclass(frozen=True)
class Layout:
    """A model that is one transformer, followed by pooling."""

    config: dict[str, Any]
    tokenizer: Tokenizer
    pooling: str
    max_tokens: int
    query_prompt: str
    document_prompt: str


def read_layout(folder: Path) -> Layout:
    """Reads a model's settings, or raises `ExportFailed` if it has parts that only sentence-transformers can run."""
    config, transformer = _read(folder / "config.json"), _read(folder / "sentence_bert_config.json")
    model, tokenizing = _read(folder / "config_sentence_transformers.json"), _read(folder / "tokenizer_config.json")
    if model.get("truncate_dim"):
        raise ExportFailed("its vectors are truncated")
    query, document = prompts_of(model.get("prompts") or {}, model.get("default_prompt_name"))
    positions = config.get("max_position_embeddings") or MAX_TOKENS
    if config.get("model_type") in OFFSET_POSITIONS:
        positions -= config.get("pad_token_id", 1) + 1
    max_tokens = min(transformer.get("max_seq_length") or tokenizing.get("model_max_length") or 512, positions)
    return Layout(
        config=config,
        tokenizer=_tokenizer(folder, tokenizing, lower_case=bool(transformer.get("do_lower_case"))),
        pooling=_pooling(folder, config, has_prompt=bool(query or document)),
        max_tokens=int(min(max_tokens, MAX_TOKENS)),
        query_prompt=query,
        document_prompt=document,
    )


def prompts_of(prompts: dict[str, str], default_name: str | None) -> tuple[str, str]:
    """Returns what a model wants put before a query, and before a document."""
    default = prompts.get(default_name or "") or ""
    document = next(filter(None, map(prompts.get, ("document", "passage", "corpus"))), default)
    return prompts.get("query") or default, document


def _pooling(folder: Path, config: dict[str, Any], *, has_prompt: bool) -> str:
    if not (modules := _read(folder / "modules.json")):
        # These are sentence-transformers' defaults for a plain transformers model.
        return "lasttoken" if "".join(config.get("architectures") or ()).endswith("ForCausalLM") else "mean"
    kinds = [module["type"].rpartition(".")[2] for module in modules]
    if kinds not in (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"]) or modules[0]["path"]:
        raise ExportFailed(f"it consists of {', '.join(kinds)}")
    settings = _read(folder / modules[1]["path"] / "config.json")
    if has_prompt and not settings.get("include_prompt", True):
        raise ExportFailed("its pooling leaves out the prompt")
    flags = [name.removeprefix("pooling_mode_") for name in settings if name.startswith("pooling_mode_")]
    modes = settings.get("pooling_mode") or [_POOLING_FLAGS.get(f, f) for f in flags if settings[f"pooling_mode_{f}"]]
    mode = modes if isinstance(modes, str) else " and ".join(modes)
    if mode not in ("cls", "mean", "lasttoken"):
        raise ExportFailed(f"its pooling is {mode or 'not given'}")
    return mode


def _tokenizer(folder: Path, settings: dict[str, Any], *, lower_case: bool) -> Tokenizer:
    from tokenizers import Tokenizer, normalizers  # a service that uses SentencePiece never loads it

    if not (folder / TOKENIZER_FILE).exists():
        raise ExportFailed(f"it has no {TOKENIZER_FILE}")
    tokenizer = Tokenizer.from_file(str(folder / TOKENIZER_FILE))
    # As in transformers, the tokenizer's settings overrule its file.
    if isinstance(normalizer := tokenizer.normalizer, normalizers.BertNormalizer):
        for name in _BERT_NORMALIZER.keys() & settings.keys():
            setattr(normalizer, _BERT_NORMALIZER[name], settings[name])
    if lower_case:
        tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), *filter(None, [normalizer])])
    return tokenizer


def _read(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}
