"""What the relevance model sees of a query and its hits. Similarities are on the calibrated scale of the encoder.

The slots that are described together either all have a vector or all lack one, and there is a model for each case.
"""

from __future__ import annotations

import math

import numpy as np

from treering.embeddings.encoder import Calibration, Vectors
from treering.service.recall import weights
from treering.service.recall.candidates import Ranking
from treering.service.recall.scorer import Features
from treering.service.store.search_index import NONE, Slots

_NEAR, _FAR = 5, 20  # how many of the most similar texts count as each
_SAMPLE = 64  # how many texts stand for the scope
_FEW = 5  # the mean of this many texts is trusted by half
# A model is not asked about more than it was fitted on. In a larger scope, the rise of chance matches shows by itself.
_MOST_PASSAGES, _MOST_TERMS = 4_000, 50


def describe(ranking: Ranking, slots: Slots, lead: int) -> tuple[Features, Features]:
    """Returns the features of the query as a whole, and those of each hit. `lead` is the likeliest hit's place."""
    matches, query, passages = ranking.matches, ranking.query, ranking.scope.selection.rows.count
    keywords, held = matches.row_keywords, matches.held[slots]
    is_turn, support = ranking.index.thread.values[slots] != NONE, ranking.support[slots]
    own: Features = {
        "coverage": keywords.coverage(held),
        "shared_terms": np.log1p(np.unpackbits(held.view(np.uint8)).reshape(len(slots), -1).sum(axis=1), dtype="f"),
        "keywords": np.log1p(matches.keyword[slots] / math.log(2 * passages + 2)),  # in matches of the rarest term
        "is_turn": is_turn,
        "other_script": ranking.index.is_cjk.values[slots] != query.is_cjk,
        "named": ranking.named[slots],
    }
    asked, known = len(keywords.weights), len(keywords.present)
    scripts = list(map(ranking.scope.count, ranking.scope.scripts))
    scope: Features = {
        "size": math.log(min(max(passages, 1), _MOST_PASSAGES)),
        "terms": math.log1p(min(asked, _MOST_TERMS)),
        "known_share": known / max(asked, 1),
        "other_script_share": scripts[not query.is_cjk] / max(sum(scripts), 1),
    }
    topic = scope | {name: values[lead] for name, values in own.items()}
    topic["unknown_terms"] = math.log1p(min(asked - known, _MOST_TERMS))
    topic["known_names"] = math.log1p(len(query.names.intersection(keywords.present)))
    topic["unknown_names"] = math.log1p(len(query.names.intersection(keywords.weights).difference(keywords.present)))

    hits = own | {name: np.full(len(slots), value) for name, value in scope.items()}
    hits["score_behind"] = np.log1p(ranking.scores[slots].max() - ranking.scores[slots])
    hits["turn_support"] = support * is_turn
    # No question is labelled with links or plans, so the support from those counts as a match of the hit's own.
    linked = support * ~is_turn
    if query.vector is not None and query.calibration and matches.embedded[slots[0]]:
        similarity = ranking.similarity[slots]
        topic |= _surroundings(ranking, query.vector, query.calibration, float(similarity.max()))
        topic["similarity"] = similarity[lead]
        hits["similarity"] = similarity + linked
        hits["similarity_behind"] = np.maximum(similarity.max() - hits["similarity"], 0)
        hits |= {name: np.full(len(slots), topic[name]) for name in ("background", "spread")}
    else:
        hits["coverage"] = np.minimum(own["coverage"] + linked / weights.KEYWORDS_ONLY_EVIDENCE, 1)
    hits["coverage_behind"] = hits["coverage"].max() - hits["coverage"]
    return topic, hits


def _surroundings(ranking: Ranking, vector: Vectors, calibration: Calibration, best: float) -> Features:
    """Describes how the best similarity stands out in the scope. Any better one belongs to a hit that was skipped."""
    scope = ranking.scope
    slots = scope.in_order[(ranking.matches.embedded & (ranking.similarity <= best))[scope.in_order]]
    every = ranking.similarity[slots]
    top = np.argpartition(-every, _FAR)[:_FAR] if len(slots) > _FAR else np.arange(len(slots))
    top = top[np.argsort(-every[top], kind="stable")]
    # The best is left out of the background, and one unrelated text is added, for the sake of very small scopes.
    count, total, _ = scope.sums(ranking.similarity, slots)
    background = (total - best) / max(count, 1)
    variance = (scope.sums(ranking.similarity - background, slots)[2] - (best - background) ** 2 + 0.03) / (count + 1)
    following = np.concatenate((every[top[1:]], np.full(_FAR, background)))

    passages, sample = ranking.index.passages, scope.sample(slots, _SAMPLE)
    centre = passages.mean_vector(sample)
    nearest = passages.vectors(passages.best_rows(slots[top[:_NEAR]], ranking.matches))
    assert centre is not None and nearest is not None
    # Cosines as seen from the scope's centre, where what all of its texts have in common no longer counts.
    points = np.vstack((centre, vector, nearest))
    products = calibration.scale(points @ points.T)
    trust = len(sample) / (len(sample) + _FEW)
    to_centre = trust * products[0, 1:]
    centred = products[1:, 1:] - to_centre - to_centre[:, None] + trust**2 * products[0, 0]
    lengths = np.sqrt(np.maximum(centred.diagonal(), 0.01))
    cosines = centred[0, 1:] / lengths[0] / lengths[1:]
    return {
        "best": best,
        "near": following[: _NEAR - 1].mean(),
        "far": following[_NEAR - 1 : _FAR - 1].mean(),
        "background": background,
        "spread": math.sqrt(max(variance, 0)),
        "best_centred": cosines.max(),
        "near_centred": cosines.mean(),
        "cohesion": trust**2 * products[0, 0],  # how alike the scope's texts are
        "best_typical": to_centre[1],  # a text that is like all others is also near many queries
        "near_typical": to_centre[1:].mean(),
    }
