"""An operating point for scores that are not a run's own: flipped, adapted, or averaged over several runs."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from monai_reshape.stats.thresholds import OperatingPoint


@dataclasses.dataclass(frozen=True)
class RescoredPoint(OperatingPoint):
    """An `OperatingPoint` that says which scores it belongs to.

    Attributes:
        scoring: A digest of the weights, the preprocessing and the options.
        adapted: Whether the network adapts to the images that it scores. Nothing is then guaranteed.
    """

    scoring: str
    adapted: bool

    @classmethod
    def of(cls, point: OperatingPoint, scoring: str, adapted: bool) -> "RescoredPoint":
        """Return `point` for these scores."""
        values = dataclasses.asdict(point) | {"guaranteed": point.guaranteed and not adapted}
        return cls(**values, scoring=scoring, adapted=adapted)

    @property
    def promise(self) -> str:
        if not self.adapted:
            return super().promise
        return (
            "Not guaranteed: the network adapted to these images, so each score depends on the others, and on how many "
            f"are positive. Specificity may be far from {self.specificity * 100:g}%; measure it on labelled images."
        )


def read_point(stored: Mapping[str, Any], source: object) -> OperatingPoint:
    """Rebuild either kind of point from the content of an `operating_point.json`. Messages name `source`."""
    point = OperatingPoint.from_dict(stored, source)
    return RescoredPoint.of(point, stored["scoring"], bool(stored.get("adapted"))) if "scoring" in stored else point
