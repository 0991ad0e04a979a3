"""Letting quick, rounded arithmetic settle the cases that lie far from every threshold."""

import numpy as np
from scipy.special import logit

from monai_reshape.deployment.points import Points

FEWEST_IMAGES = 64  # a smaller job would gain less than the checks cost
CHECKED = 16  # the first cases are scored both ways, which measures the error on this processor and these images
MARGIN = 8  # in root mean square errors; errors on real images have long tails
TOLERATED = 0.1  # the error, as a share of the spread of the scores, past which the ranking would suffer
CLIP = 1e-15  # keeps log-odds finite; as small as float64 allows, since a clipped score shows no error


class FirstPass:
    """Says which quick scores must be worked out again in float32, so that the decisions are those of float32.

    Scores are arrays (cases, findings) from 0 to 1, and errors are measured in log-odds.

    Args:
        points: the thresholds.

    Attributes:
        settled: the cases that kept their quick score.
        compared: those that were scored both ways.

    Example:
        >>> first, quick = FirstPass({"Effusion": None}), np.linspace(0.1, 0.9, CHECKED)[:, None]
        >>> bool(first.doubtful(quick).all())
        True
        >>> first.compare(quick, quick + 0.001)
        >>> bool(first.doubtful(quick).any())
        False
    """

    def __init__(self, points: Points) -> None:
        pairs = [(point, point and point.rule_out) for point in points.values()]
        self._thresholds = _log_odds(np.array([[each.threshold if each else np.nan for each in p] for p in pairs]))
        self._squared_errors, self._moments = np.zeros(len(points)), np.zeros((3, len(points)))
        self.settled = self.compared = 0

    @property
    def error(self) -> np.ndarray:
        """Each finding's root mean square error so far."""
        return np.sqrt(self._squared_errors / max(self.compared, 1))

    @property
    def is_accurate(self) -> bool:
        """Whether the quick scores are still worth having. If not, score in float32 alone."""
        if self.compared < CHECKED:
            return True
        mean, square = self._moments[1:] / self._moments[0].clip(min=1)
        return bool((self.error**2 <= TOLERATED**2 * (square - mean**2)).all())

    def doubtful(self, quick: np.ndarray) -> np.ndarray:
        """Return the mask of the cases to score again. Hand their two scores to `compare`."""
        values = _log_odds(quick)
        finite = np.isfinite(values).all(1)
        self._moments += [(values[finite] ** power).sum(0) for power in range(3)]
        near = (np.abs(values[..., None] - self._thresholds) <= MARGIN * self.error[:, None]).any((1, 2))
        again = near | ~finite | (self.compared < CHECKED)
        self.settled += int((~again).sum())
        return again

    def compare(self, quick: np.ndarray, exact: np.ndarray) -> None:
        """Learn the error from these cases."""
        errors = _log_odds(quick) - _log_odds(exact)
        errors = errors[np.isfinite(errors).all(1)]
        self._squared_errors += (errors**2).sum(0)
        self.compared += len(errors)

    def summary(self, arithmetic: str) -> list[str]:
        """Say how many scores are approximate, if any."""
        return [
            f"{self.settled:,} images lay far from every threshold and kept the score of a first pass in {arithmetic}, "
            f"which erred by about {self.error.max():.1g} in log-odds on {self.compared:,} others."
        ] * bool(self.settled)


def _log_odds(scores: np.ndarray) -> np.ndarray:
    return logit(np.clip(scores, CLIP, 1 - CLIP, dtype=float))
