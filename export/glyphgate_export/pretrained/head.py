"""A transformers classifier's head: a square layer, an activation, and the layer of the logits."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from glyphgate.bundle.task import Choices
from glyphgate_export.calibration.folds import folds

# Standardized values are shrunk by this, into the range where the activation is nearly straight.
_SCALE = 0.5
_INVERSE_PENALTY = 0.03
_LEAST_SPREAD = 0.01
_SHRINKAGE = 0.7

Floats = NDArray[np.float64]


@dataclass
class Head:
    square: nn.Linear
    activation: nn.Module
    output: nn.Linear

    @classmethod
    def of(cls, model: Any) -> "Head":
        head, kind = model.classifier, model.config.model_type
        if kind == "distilbert":
            return cls(model.pre_classifier, nn.ReLU(), head)
        if kind == "albert":
            return cls(model.albert.pooler, model.albert.pooler_activation, head)
        if isinstance(head, nn.Linear):
            pooler = model.base_model.pooler
            return cls(pooler.dense, pooler.activation, head)
        return cls(head.dense, getattr(head, "activation", nn.Tanh()), head.out_proj)

    @property
    def layers(self) -> nn.Sequential:
        return nn.Sequential(self.square, self.activation, self.output)

    def add_zero_logit(self) -> None:
        """Puts a logit of 0 before the only one, so that their softmax gives its sigmoid."""
        for name, values in list(self.output.named_parameters()):
            setattr(self.output, name, nn.Parameter(torch.cat([torch.zeros_like(values), values])))
        self.output.out_features = 2

    def reset(self) -> None:
        """What pretraining left in the square layer serves another task, and costs points."""
        self.square.reset_parameters()
        self.output.reset_parameters()

    @torch.no_grad()
    def fit(self, vectors: Tensor, labels: Choices, label_weights: Tensor) -> None:
        """A linear model on the encoder's vectors, which the square layer standardizes.

        A label that has no row here is never chosen.
        """
        factors = _SCALE / vectors.std(0, unbiased=False).clamp(min=_LEAST_SPREAD)
        shifts = -factors * vectors.mean(0)
        self.square.weight.copy_(torch.diag(factors))
        self.square.bias.copy_(shifts)
        features = self.activation(vectors * factors + shifts).double().numpy()
        self.output.weight.zero_()
        self.output.bias.fill_(-20)
        if labels.ndim == 2:
            regression = LogisticRegression(C=_INVERSE_PENALTY, max_iter=500)
            self.output.bias[np.flatnonzero(labels.all(axis=0)).tolist()] = 20
            for label in np.flatnonzero(labels.any(axis=0) & ~labels.all(axis=0)).tolist():
                holds = labels[:, label]
                regression.fit(features, holds, np.where(holds, float(label_weights[label]), 1))
                self.output.weight[label] = self.output.weight.new_tensor(regression.coef_[0])
                self.output.bias[label] = float(regression.intercept_[0])
            return
        present, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
        weights, biases = _tempered_discriminant(features, classes)
        priors = np.log(counts * label_weights.numpy()[present] / len(labels))
        self.output.weight[present.tolist()] = self.output.weight.new_tensor(weights.T)
        self.output.bias[present.tolist()] = self.output.bias.new_tensor(biases + priors)


def _discriminant(features: Floats, members: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """The weights and biases of each class's log-likelihood, by linear discriminant analysis."""
    means = members.T @ features / np.maximum(members.sum(axis=0), 1)[:, None]
    residuals = features - members @ means
    covariance = residuals.T @ residuals / max(len(features), 1)
    shrinkage = _SHRINKAGE * max(float(covariance.diagonal().mean()), _LEAST_SPREAD**2)
    weights = np.linalg.solve(covariance + shrinkage * np.eye(len(covariance)), means.T)
    return weights, -(means.T * weights).sum(axis=0) / 2


def _tempered_discriminant(features: Floats, classes: NDArray[np.intp]) -> tuple[Floats, Floats]:
    """With few rows of each label it beats a logistic regression, but it is far too sure of
    itself. So it is scaled down to what rows that it did not see bear out."""
    members = classes[:, None] == np.arange(classes.max() + 1)
    unseen, priors = np.zeros(members.shape), np.log(members.mean(axis=0))
    for fitted, scored in folds(np.arange(len(classes))):
        weights, biases = _discriminant(features[fitted], members[fitted])
        unseen[scored] = features[scored] @ weights + biases

    def loss(scale: float) -> float:
        return float(-log_softmax(scale * unseen + priors, axis=1)[members].sum())

    scale = minimize_scalar(loss, bounds=(0.01, 1), method="bounded").x
    weights, biases = _discriminant(features, members)
    return scale * weights, scale * biases
