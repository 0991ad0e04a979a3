"""What a run decides, and how a network's outputs become the score for that decision."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd
import torch

from monai_reshape.losses.tasks import Task, binary_scores
from monai_reshape.tables.cells import fold

BENIGN_SCORE = "probability of benign"


@dataclass(frozen=True)
class Question:
    """The fields are those of the same name in ``config.yaml``.

    Attributes:
        target: the findings or classes asked for.
        positive: whether their being ``present`` or ``absent`` is the positive class.
        classes: all classes, if the network has an output for each.
        unit: what gets a decision: ``image`` or ``breast``.
        benign: the findings of a localising network's second output, if it has one.
    """

    target: list[str]
    positive: str
    classes: list[str] | None
    unit: str
    benign: list[str] | None = None

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        return cls(config["target"], config["positive"], config["classes"], config["unit"], config.get("benign"))

    def __str__(self) -> str:
        return " or ".join(self.target) if self.positive == "present" else f"absence of {' and '.join(self.target)}"

    @property
    def critical_classes(self) -> list[int] | None:
        """Where the targets stand among `classes`."""
        targets = {fold(name) for name in self.target}
        return [index for index, name in enumerate(self.classes) if fold(name) in targets] if self.classes else None

    @property
    def findings(self) -> list[str]:
        """The name of each of `finding_maps`."""
        return [" or ".join(names) for names in (self.target, self.benign) if names]

    def labels(self, present: pd.Series) -> pd.Series:
        """Turn whether the target is present into 1 for the positive class and 0 for the other."""
        return (present == (self.positive == "present")).astype(int)

    def finding_maps(self, maps: torch.Tensor) -> torch.Tensor:
        """Turn a map for each output into the log-odds that a cell shows each of `findings`."""
        if not self.classes:
            return maps if self.positive == "present" else -maps
        cells = maps.movedim(1, -1).flatten(0, 2)
        log_odds, _ = Task("multiclass", self.critical_classes).questions(cells, cells.new_zeros(len(cells)))
        return log_odds.view(len(maps), 1, *maps.shape[2:])

    def scores(self, logits: torch.Tensor) -> pd.DataFrame:
        """Return ``score``, the probability of the positive class, and that of each of `classes` or of `benign`."""
        logits = logits.double()  # in float32 the highest scores, where the threshold lies, would merge
        if self.benign:
            return pd.DataFrame(logits.sigmoid().numpy(), columns=["score", BENIGN_SCORE])
        if not self.classes:
            return pd.DataFrame({"score": binary_scores(logits).sigmoid().numpy()})
        shares = logits.softmax(1).numpy()
        each = pd.DataFrame(shares, columns=[f"probability of {name}" for name in self.classes])
        return each.assign(score=shares[:, self.critical_classes].sum(1))
