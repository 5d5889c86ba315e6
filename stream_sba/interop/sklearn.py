"""A scikit-learn classifier of whole sequences."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from stream_sba.api import train
from stream_sba.kernel import Array
from stream_sba.recording import Signal
from stream_sba.training.settings import Training


class Classifier(ClassifierMixin, BaseEstimator):
    """X is a list of arrays (n, channels) of any lengths, and y has a label for each. The options are `train`'s.

    After `fit`, `model_` is an ordinary model, which can be saved and streamed.
    """

    def __init__(
        self,
        rate: float = 120.0,
        *,
        method: str = Training.method,
        max_trees: int = Training.max_trees,
        gaussians: int | None = Training.gaussians,
        signal: Signal | None = None,
        seed: int = Training.seed,
    ) -> None:
        self.rate, self.method, self.max_trees = rate, method, max_trees
        self.gaussians, self.signal, self.seed = gaussians, signal, seed

    def fit(self, X: Sequence[ArrayLike], y: ArrayLike, groups: Sequence[Any] | None = None) -> Self:
        self.classes_, indices = np.unique(np.asarray(y), return_inverse=True)
        names = [str(label) for label in self.classes_]
        if len({name.casefold() for name in names}) < len(names):  # training would take 'Walk' for 'walk'
            names = [f"{name} ({i})" for i, name in enumerate(names)]
        groups = None if groups is None else list(groups)
        self.model_ = train(list(X), [names[i] for i in indices], groups=groups, progress=False, **self.get_params())
        self._order = [self.model_.labels.index(name) for name in names]
        return self

    def predict_log_proba(self, X: Sequence[ArrayLike]) -> Array:
        check_is_fitted(self)
        scores = np.array([self.model_.log_likelihoods(frames, rate=self.rate)[self._order] for frames in X])
        scores = self.model_.decoding.scale * scores.reshape(-1, len(self._order))
        return np.asarray(scores - np.logaddexp.reduce(scores, axis=1, keepdims=True))

    def predict_proba(self, X: Sequence[ArrayLike]) -> Array:
        return np.asarray(np.exp(self.predict_log_proba(X)))

    def predict(self, X: Sequence[ArrayLike]) -> Array:
        best = self.predict_log_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])
