"""The classifier as a torch model: a pretrained encoder with a smaller vocabulary, and one linear layer on top."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from sentencepiece import SentencePieceProcessor, sentencepiece_model_pb2
from torch import Tensor, nn
from transformers import AutoModel, AutoTokenizer

from treering.embeddings.encoder.onnx_graph import quantize, shrink
from treering.embeddings.terms import CJK
from treering.service.features.capture.classifier.model import FLAGS, GRAPH_FILE, KINDS, PIECES_FILE
from treering.service.features.capture.classifier.windows import MARKERS

BASE_MODEL = "ibm-granite/granite-embedding-107m-multilingual"

# Besides the pieces of the training texts, the vocabulary keeps this many of the commonest ones of each script.
_COMMON_PIECES = {re.compile("▁?[ -~]*"): 12_000, re.compile(f"▁?[{CJK}]+"): 9_000}


class Network(nn.Module):
    """Gives each token a logit for each of `FLAGS` and `KINDS`."""

    def __init__(self, texts: Iterable[str]) -> None:
        super().__init__()
        self.tokenizer = _smaller_tokenizer(texts)
        # On a CPU, plain attention without dropout trains a third faster.
        quick = {"attn_implementation": "eager", "attention_probs_dropout_prob": 0.0}
        self.encoder = AutoModel.from_pretrained(BASE_MODEL, dtype=torch.float32, add_pooling_layer=False, **quick)
        base = AutoTokenizer.from_pretrained(BASE_MODEL)
        vocabulary = base.get_vocab()
        rows = [vocabulary[self.tokenizer.id_to_piece(piece)] for piece in range(len(self.tokenizer))]
        table = self.encoder.get_input_embeddings().weight.detach()
        self.encoder.set_input_embeddings(nn.Embedding.from_pretrained(table[rows]))  # type: ignore[no-untyped-call]
        # Only the markers' vectors are trained, so that a word which no example has keeps its place among the others.
        marks = [base.sep_token_id if name in ("sentence", "line") else base.cls_token_id for name in MARKERS]
        self.markers = nn.Parameter(table[marks] + 0.3 * table.std() * torch.randn(len(marks), table.shape[1]))
        self.head = nn.Linear(table.shape[1], len(FLAGS) + len(KINDS))

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        """Returns the logits of a padded batch."""
        pieces = len(self.tokenizer)
        words = self.encoder.get_input_embeddings()(ids.clamp(max=pieces - 1))
        vectors = torch.where((ids < pieces)[..., None], words, self.markers[(ids - pieces).clamp(min=0)])
        return self.head(self.encoder(inputs_embeds=vectors, attention_mask=mask).last_hidden_state)  # type: ignore[no-any-return]

    def save(self, folder: Path) -> None:
        """Writes the files that `Classifier` loads. The network cannot be trained afterwards."""
        (folder / PIECES_FILE).write_bytes(self.tokenizer.serialized_model_proto())
        table = torch.cat([self.encoder.get_input_embeddings().weight, self.markers]).detach()
        self.encoder.set_input_embeddings(nn.Embedding.from_pretrained(table))  # type: ignore[no-untyped-call]
        shrink(self.encoder, fuse=True)
        quantize(_Unpadded(self), torch.arange(3, 20)[None], "logits", folder / GRAPH_FILE)


class _Unpadded(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.encoder, self.head = network.encoder, network.head

    def forward(self, ids: Tensor) -> Tensor:
        vectors = self.encoder.get_input_embeddings()(ids)
        first = self.encoder.config.pad_token_id + 1
        positions = torch.ones_like(ids).cumsum(1) + first - 1
        hidden = self.encoder.embeddings(
            inputs_embeds=vectors, position_ids=positions, token_type_ids=torch.zeros_like(ids)
        )
        for layer in self.encoder.encoder.layer:
            hidden = layer(hidden)
        return self.head(hidden)  # type: ignore[no-any-return]


def _smaller_tokenizer(texts: Iterable[str]) -> SentencePieceProcessor:
    """Returns the base model's tokenizer for English and Chinese alone, which has a tenth of its pieces."""
    full = SentencePieceProcessor(model_file=hf_hub_download(BASE_MODEL, "sentencepiece.bpe.model"))
    model = sentencepiece_model_pb2.ModelProto.FromString(full.serialized_model_proto())  # type: ignore[attr-defined]
    used = {piece for text in texts for piece in full.encode(text, out_type=str)}
    used |= {chr(code) for code in range(33, 127)}
    commonest = sorted(model.pieces, key=lambda piece: -piece.score)
    for script, count in _COMMON_PIECES.items():
        used.update([piece.piece for piece in commonest if script.fullmatch(piece.piece)][:count])
    kept = [piece for piece in model.pieces if piece.type != piece.NORMAL or piece.piece in used]
    del model.pieces[:]
    model.pieces.extend(kept)
    return SentencePieceProcessor(model_proto=model.SerializeToString())
