"""Runs the classifier on ONNX Runtime. It has its own weights and tokenizer, so the embedding model does not matter."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from treering.embeddings.encoder.onnx_encoder import open_session
from treering.graph.model import Kind
from treering.service.features.capture.classifier.ngrams import ngram_buckets
from treering.service.features.capture.classifier.windows import Speaker, pair_window, windows
from treering.service.recall.scorer import Values, logistic

FOLDER = Path(__file__).parent
GRAPH_FILE = "model.onnx"
PIECES_FILE = "pieces.model"
NGRAMS_FILE = "ngrams.npy"
CALIBRATION_FILE = "calibration.json"

# The model gives every token one logit for each of these. A sentence's logits are the mean of its tokens'.
FLAGS = ("keep", "joins", "standing", "personal", "dangling", "change")
KINDS: tuple[Kind, ...] = ("constraint", "decision", "fact", "lesson", "preference")

# Of a longer message, only the start and the end are read.
_FIRST_WINDOWS, _LAST_WINDOWS = 6, 2


@dataclass(frozen=True)
class Scores:
    """What the model makes of one sentence. The numbers are probabilities; all but `change` assume that it is kept."""

    text: str
    kind: Kind
    keep: float  # a later session should know it
    joins: float  # it belongs with the kept sentence before it, as its reason or its second half
    standing: float  # it is an order for all future work
    personal: float  # it is about the person and not the project
    dangling: float  # a stranger cannot tell what it is about
    change: float  # it reverses something that was decided or built earlier


class Classifier:
    """Scores the sentences of a message, each in the light of its neighbours."""

    def __init__(self, folder: Path = FOLDER) -> None:
        from sentencepiece import SentencePieceProcessor

        self._tokenizer = SentencePieceProcessor(model_file=str(folder / PIECES_FILE))
        self._session = open_session(folder / GRAPH_FILE)
        self._ngram_weights = np.load(folder / NGRAMS_FILE).astype(np.float32)
        self._calibration = json.loads((folder / CALIBRATION_FILE).read_bytes())

    def score(self, lines: Sequence[Sequence[str]], speaker: Speaker) -> list[Scores]:
        """Returns the scores of the sentences in `lines`, which are as `sentence_parser.paragraphs` gives them."""
        of_network, of_ngrams, bias = self._calibration[speaker]
        found = []
        for sentence, logits, ngrams in self.votes(lines, speaker):
            flags, kinds = np.split(logits, [len(FLAGS)])
            flags[0] = of_network * flags[0] + of_ngrams * ngrams + bias
            found.append(Scores(sentence, KINDS[kinds.argmax()], *logistic(flags).tolist()))
        return found

    def reverses(self, statement: str, before: str, said: str, reply: str) -> float:
        """Returns how likely it is that what the user said, between two messages of the agent's, ends a statement."""
        window = pair_window(self._tokenizer, statement, before, said, reply)
        (tokens,) = self._session.run(None, {"ids": np.array([window.ids], np.int64)})
        return float(logistic(tokens[0, :, FLAGS.index("change")].mean()))

    def votes(self, lines: Sequence[Sequence[str]], speaker: Speaker) -> Iterator[tuple[str, Values, float]]:
        """Yields each sentence with the network's logits and the n-gram model's score, before calibration."""
        read = windows(self._tokenizer, lines, speaker)
        del read[_FIRST_WINDOWS:-_LAST_WINDOWS]
        for window in read:
            (tokens,) = self._session.run(None, {"ids": np.array([window.ids], np.int64)})
            for sentence, span in zip(window.sentences, window.spans, strict=True):
                weights = self._ngram_weights[ngram_buckets(sentence, speaker)]
                yield sentence, tokens[0, span].mean(0), float(weights.sum()) / len(weights) ** 0.5


@cache
def shipped_classifier() -> Classifier:
    """Returns the classifier that ships with Treering, loading it at the first call."""
    return Classifier()
