"""Early stopping, and the check for a loss that has diverged."""

import math
from typing import Any

import torch

from learning.checkpoints import Checkpoint
from scenedata.errors import UserError


class EarlyStopping:
    """Early stopping that also keeps the weights with the highest validation score.

    Training should stop after ``patience`` checks in a row that gain no more than ``min_gain`` on
    the last score that did.
    """

    def __init__(self, patience: int, min_gain: float = 0.0) -> None:
        self.patience = patience
        self.min_gain = min_gain
        self.best_score = -math.inf
        self.best_epoch = 0
        self.idle_checks = 0
        """Validations since the last gain."""
        self._score_to_beat = -math.inf
        self._best_weights: dict[str, torch.Tensor] = {}

    @property
    def should_stop(self) -> bool:
        """Whether patience has run out."""
        return self.idle_checks >= self.patience

    def update(self, score: float, epoch: int, model: torch.nn.Module) -> None:
        """Take note of the validation ``score`` of ``model`` after ``epoch`` epochs."""
        if score > self._score_to_beat:
            self._score_to_beat, self.idle_checks = float(score) + self.min_gain, 0
        else:
            self.idle_checks += 1
        if score > self.best_score:
            self.best_score, self.best_epoch = float(score), epoch
            self._best_weights.clear()  # first, so that a large table is never held three times
            self._best_weights = {name: value.clone() for name, value in model.state_dict().items()}

    def restore_best(self, model: torch.nn.Module) -> None:
        """Give ``model`` its best weights, if it was ever checked."""
        if self._best_weights:
            model.load_state_dict(self._best_weights)

    def state_dict(self) -> dict[str, Any]:
        """The state for a checkpoint."""
        return dict(vars(self))

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a checkpoint."""
        vars(self).update(state)


def check_loss(loss: float, epoch: int, checkpoint: Checkpoint | None = None) -> None:
    """Stop with a message if ``loss`` is NaN or infinite. Call it before saving a checkpoint."""
    if math.isfinite(loss):
        return
    kept = (
        f" The last good checkpoint is {checkpoint.path}." if checkpoint and checkpoint.path.exists() else ""
    )
    raise UserError(f"The loss became NaN or infinite in epoch {epoch}; try a lower learning rate.{kept}")
