"""Ratings from Roe and Metz's model, in which readers, cases and their interactions all vary."""

import numpy as np

from monai_reshape.stats.readers import ReaderStudy


def roe_metz(rng, readers=5, cases=60, gain=0.0, reader_spread=0.15):
    """Return (2, readers, cases) ratings and the labels; the second modality separates the classes by `gain` more."""
    labels = np.arange(cases) % 2
    shapes = {(1, 1, cases): 0.3, (2, 1, cases): 0.3, (1, readers, cases): 0.2, (2, readers, cases): 0.2}
    noise = sum(rng.normal(0, np.sqrt(variance), shape) for shape, variance in shapes.items())
    skill = 1.2 + rng.normal(0, reader_spread, (readers, 1)) + rng.normal(0, reader_spread, (2, readers, 1))
    return noise + labels * (skill + np.reshape([0, gain], (2, 1, 1))), labels


def simulated_study(rng, **options):
    return ReaderStudy.from_ratings(*roe_metz(rng, **options))
