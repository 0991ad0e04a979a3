"""What a run decides, and how a network's outputs become the score for that decision."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd
import torch

from monai_reshape.losses.tasks import binary_scores
from monai_reshape.tables.cells import fold


@dataclass(frozen=True)
class Question:
    """The fields are those of the same name in ``config.yaml``.

    Attributes:
        target: the findings or classes asked for.
        positive: whether their being ``present`` or ``absent`` is the positive class.
        classes: all classes, if the network has an output for each.
        unit: what gets a decision: ``image`` or ``breast``.
    """

    target: list[str]
    positive: str
    classes: list[str] | None
    unit: str

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        return cls(config["target"], config["positive"], config["classes"], config["unit"])

    def __str__(self) -> str:
        return " or ".join(self.target) if self.positive == "present" else f"absence of {' and '.join(self.target)}"

    @property
    def critical_classes(self) -> list[int] | None:
        """Where the targets stand among `classes`."""
        targets = {fold(name) for name in self.target}
        return [index for index, name in enumerate(self.classes) if fold(name) in targets] if self.classes else None

    def scores(self, logits: torch.Tensor) -> pd.DataFrame:
        """Return ``score``, the probability of the positive class, and that of each of `classes`."""
        logits = logits.double()  # in float32 the highest scores, where the threshold lies, would merge
        if not self.classes:
            return pd.DataFrame({"score": binary_scores(logits).sigmoid().numpy()})
        shares = logits.softmax(1).numpy()
        each = pd.DataFrame(shares, columns=[f"probability of {name}" for name in self.classes])
        return each.assign(score=shares[:, self.critical_classes].sum(1))
