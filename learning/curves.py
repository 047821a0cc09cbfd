"""Learning curves: a run's loss and validation score, epoch by epoch."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any


@dataclass
class Curves:
    """Learning curves, with one entry per epoch. ``validation`` is None for an epoch that had none."""

    score_name: str = "validation score"
    loss: list[float] = field(default_factory=list)
    validation: list[float | None] = field(default_factory=list)

    def add(self, loss: float, validation: float | None = None) -> None:
        """Record the next epoch."""
        self.loss.append(float(loss))
        self.validation.append(None if validation is None else float(validation))

    def plot(self, path: Path, title: str, kept_epoch: int | None = None) -> None:
        """Draw the curves side by side into the picture ``path``, marking the epoch that was kept."""
        from matplotlib.figure import Figure
        from matplotlib.ticker import MaxNLocator

        curves = {"training loss": dict(enumerate(self.loss, 1))}
        if checked := {epoch: score for epoch, score in enumerate(self.validation, 1) if score is not None}:
            curves[self.score_name] = checked
        figure = Figure(figsize=(4.5 * len(curves), 3.4), layout="constrained")
        figure.suptitle(title)
        for place, (name, values) in enumerate(curves.items(), 1):
            axes = figure.add_subplot(1, len(curves), place, xlabel="epoch", ylabel=name)
            axes.plot(list(values), list(values.values()), marker=".", color=f"C{place - 1}")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            axes.grid(alpha=0.3)
            if kept_epoch:
                axes.axvline(kept_epoch, color="grey", linestyle="--", label=f"kept: epoch {kept_epoch}")
                axes.legend()
        figure.savefig(path, dpi=110)

    def state_dict(self) -> dict[str, Any]:
        """The state for a checkpoint, or for a model's JSON."""
        return asdict(self)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a checkpoint."""
        vars(self).update(state)
