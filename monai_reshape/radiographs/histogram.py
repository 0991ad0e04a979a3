"""Intensity normalisation, computed on a histogram: `counts[i]` pixels have the grey level `levels[i]`."""

import numpy as np
from scipy import ndimage

BINS = 256
MEDIAN_BINS = 5
SIGMA_BINS = 2
TAIL_SHARE_OF_PEAK = 0.01
MAX_TAIL_MASS = 0.005


def stretch(levels: np.ndarray, low: float, high: float) -> np.ndarray:
    """Map `low` to 0 and `high` to 1, and clip. An empty range is black."""
    return np.clip((levels - low) / (high - low), 0, 1) if high > low else np.zeros_like(levels)


def dynamic_window(levels: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Stretch the body of the histogram to [0, 1], after Gündel et al. (2021).

    A median filter removes the spikes of black borders and white text, and a Gaussian smooths what is left. The window
    spans the outermost bins above 1% of the peak, but leaves out at most 0.5% of the smoothed histogram at each end:
    beside a large background, anatomy itself can stay below 1% of the peak. An image of spikes alone is left as it is.
    """
    bins = min(BINS, len(np.unique(levels)))  # more bins than levels would make a comb, which the median erases
    histogram, edges = np.histogram(levels, bins, weights=counts)
    histogram = ndimage.median_filter(histogram, MEDIAN_BINS, mode="constant")
    histogram = ndimage.gaussian_filter1d(histogram, SIGMA_BINS, mode="constant")
    beyond = np.minimum(histogram.cumsum(), histogram[::-1].cumsum()[::-1])
    body = np.flatnonzero(
        (histogram > TAIL_SHARE_OF_PEAK * histogram.max()) | (beyond > MAX_TAIL_MASS * histogram.sum())
    )
    return stretch(levels, edges[body[0]], edges[body[-1] + 1]) if len(body) else levels


def equalize(levels: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Map each level to the share of pixels at or below it, counted from the darkest level, which becomes 0."""
    rank = np.unique(levels, return_inverse=True)[1]
    cumulative = np.bincount(rank, counts).cumsum()
    return stretch(cumulative, cumulative[0], cumulative[-1])[rank]
