"""A transformers classifier's head: a square layer, an activation, and the layer of the logits."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from glyphgate.bundle.task import Choices

# Standardized values are shrunk by this, into the range where the activation is nearly straight.
_SCALE = 0.5
_INVERSE_PENALTY = 0.03
_LEAST_SPREAD = 0.01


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
        """A logistic regression on the encoder's vectors, which the square layer standardizes.

        A label that has no row here is never chosen.
        """
        factors = _SCALE / vectors.std(0, unbiased=False).clamp(min=_LEAST_SPREAD)
        shifts = -factors * vectors.mean(0)
        self.square.weight.copy_(torch.diag(factors))
        self.square.bias.copy_(shifts)
        features = self.activation(vectors * factors + shifts).double().numpy()
        regression = LogisticRegression(C=_INVERSE_PENALTY, max_iter=500)
        self.output.weight.zero_()
        self.output.bias.fill_(-20)
        if labels.ndim == 2:
            self.output.bias[np.flatnonzero(labels.all(axis=0)).tolist()] = 20
            for label in np.flatnonzero(labels.any(axis=0) & ~labels.all(axis=0)).tolist():
                holds = labels[:, label]
                regression.fit(features, holds, np.where(holds, float(label_weights[label]), 1))
                self.output.weight[label] = self.output.weight.new_tensor(regression.coef_[0])
                self.output.bias[label] = float(regression.intercept_[0])
            return
        regression.fit(features, labels, sample_weight=label_weights.numpy()[labels])
        weights, biases = regression.coef_, regression.intercept_
        if len(regression.classes_) == 2:  # it gives the second label's log-odds alone
            weights, biases = (np.concatenate([-part, part]) / 2 for part in (weights, biases))
        present = regression.classes_.tolist()
        self.output.weight[present] = self.output.weight.new_tensor(weights)
        self.output.bias[present] = self.output.bias.new_tensor(biases)
