"""Small, awkward sets of cases, and slow, obvious counts to check against."""

import numpy as np
from hypothesis import strategies as st

AWKWARD = [-np.inf, np.inf, 0.0, -0.0, 1.0, np.nextafter(1, 2), np.nextafter(1, 0), -1.0, np.nextafter(-1, 0), 5e-324]
scores = st.sampled_from(AWKWARD) | st.integers(-3, 3).map(float) | st.floats(-5, 5)


@st.composite
def cases(draw, fewest=1, values=scores):
    negatives, positives = (draw(st.lists(values, min_size=fewest, max_size=30)) for _ in range(2))
    order = np.array(draw(st.permutations(range(len(negatives) + len(positives)))))
    return np.array(negatives + positives)[order], order >= len(negatives)


def pair_table(scores, labels):
    """Positives by negatives: 1 for a well-ranked pair and a half for a tie."""
    positives, negatives = scores[labels][:, None], scores[~labels]
    return (positives > negatives) + (positives == negatives) / 2
