"""The trained model that says which sentences of a message are worth keeping. `eval/capture/fit.py` makes its files."""

from treering.service.features.capture.classifier.model import Classifier, Scores, shipped_classifier
from treering.service.features.capture.classifier.windows import Speaker

__all__ = ["Classifier", "Scores", "Speaker", "shipped_classifier"]
