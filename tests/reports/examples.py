"""A made-up table of predictions."""

import numpy as np
import pandas as pd

from monai_reshape import stats


def make_predictions(patients=600, seed=0):
    """Two images a patient; a fifth of the patients are positive, and half are in the test split."""
    rng = np.random.default_rng(seed)
    patient = np.repeat(np.arange(patients), 2)
    label = patient % 5 == 0
    return pd.DataFrame(
        {
            "image": [f"scan{row:04}.png" for row in range(len(patient))],
            "patient": [f"person{number}" for number in patient],
            "split": np.where(patient % 2, "test", "calibration"),
            "label": label.astype(int),
            "score": rng.normal(2.5 * label + rng.normal(size=patients)[patient]),
            "sex": np.where(patient % 3, "F", "M"),
            "age": rng.integers(20, 90, patients)[patient],
        }
    )


def operating_point(predictions, specificity=0.95):
    negatives = predictions.query("split == 'calibration' and label == 0")
    return stats.choose_operating_point(negatives["score"], negatives["patient"], negatives["score"], specificity)
