"""Traces a sentence-transformers pipeline into an int8 ONNX graph from one text's token ids to its unit vector."""

from __future__ import annotations

import copy
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from treering.embeddings.encoder.float_graph import BERT_FAMILY, OPSET
from treering.embeddings.encoder.int8_graph import quantize_products, save_graph


def write_graph(model: Any, example_ids: Tensor, folder: Path, *, fuse: bool) -> None:
    """Writes the graph and its weights into a folder."""
    model = copy.deepcopy(model)
    shrink(
        model[0].auto_model, fuse=fuse, first_token_only=getattr(model[1], "pooling_mode", None) in ("cls", ("cls",))
    )
    traced = folder / "traced.onnx"
    quantize(_Pipeline(model), example_ids, "vector", traced)
    save_graph(onnx.load(traced), folder)
    traced.unlink()


def shrink(backbone: Any, *, fuse: bool, first_token_only: bool = False) -> None:
    """Gives a transformer an int8 token table and, with `fuse`, attention that exports as one operator."""
    backbone.set_input_embeddings(_Int8Embedding(backbone.get_input_embeddings()))
    layers = backbone.encoder.layer if fuse else []
    for depth, layer in enumerate(layers, 1):
        layers[depth - 1] = _FusedLayer(layer, first_token_only=first_token_only and depth == len(layers))


def quantize(model: nn.Module, example_ids: Tensor, output: str, traced: Path) -> None:
    """Traces a model that takes one text's token ids, and writes it as one ONNX file with int8 weights."""
    with torch.no_grad():
        torch.onnx.export(
            model.eval(),
            (example_ids,),
            str(traced),
            input_names=["ids"],
            output_names=[output],
            dynamic_axes={"ids": {1: "tokens"}},
            opset_version=OPSET,
            custom_opsets={"com.microsoft": 1},
            dynamo=False,
        )
    quantize_products(traced)


def can_fuse(model: Any) -> bool:
    """Tells whether a model's layers are plain BERT layers, whose attention can run as one operator."""
    config = model[0].auto_model.config
    return config.model_type in BERT_FAMILY and getattr(config, "position_embedding_type", "absolute") == "absolute"


class _Pipeline(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Tensor) -> Tensor:
        features = self.model({"input_ids": ids, "attention_mask": torch.ones_like(ids)})
        return nn.functional.normalize(features["sentence_embedding"], dim=-1)


class _Int8Embedding(nn.Module):
    """The token table with a scale for each row, which loses much less than one scale for the whole table."""

    def __init__(self, table: nn.Embedding) -> None:
        super().__init__()
        weight = table.weight.detach()
        self.scales = nn.Buffer(weight.abs().amax(1, keepdim=True).clamp(min=1e-12) / 127)
        self.rows = nn.Buffer((weight / self.scales).round_().to(torch.int8))

    def forward(self, ids: Tensor) -> Tensor:
        return nn.functional.embedding(ids, self.rows).float() * nn.functional.embedding(ids, self.scales)


class _Attention(torch.autograd.Function):
    """Unmasked attention as one ONNX Runtime operator, in place of a dozen reshapes and products."""

    @staticmethod
    def forward(_: Any, query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
        query, key, value = (torch.unflatten(t, -1, (heads, -1)).transpose(1, 2) for t in (query, key, value))
        return nn.functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)

    @staticmethod
    def symbolic(graph: Any, query: Any, key: Any, value: Any, heads: int) -> Any:
        return graph.op("com.microsoft::MultiHeadAttention", query, key, value, num_heads_i=heads).setType(query.type())


class _FusedLayer(nn.Module):
    """A BERT layer. When only the first token is pooled, the last layer computes only that token."""

    def __init__(self, layer: Any, *, first_token_only: bool) -> None:
        super().__init__()
        self.layer = layer
        self.first_token_only = first_token_only

    def forward(self, hidden: Tensor, *_: object, **__: object) -> Any:
        attention = self.layer.attention.self
        kept = hidden[:, :1] if self.first_token_only else hidden
        mixed = _Attention.apply(  # type: ignore[no-untyped-call]
            attention.query(kept), attention.key(hidden), attention.value(hidden), attention.num_attention_heads
        )
        attended = self.layer.attention.output(mixed, kept)
        return self.layer.output(self.layer.intermediate(attended), attended)
