import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

from monai_reshape.errors import InputError
from monai_reshape.stats.detection import heat_map_peaks


@given(
    arrays(np.int8, array_shapes(min_dims=2, max_dims=3, max_side=6), elements=st.integers(-2, 2), fill=st.nothing())
)
def test_there_is_one_peak_on_each_flat_region_without_a_higher_neighbour(values):
    points, scores = heat_map_peaks(values)
    pixels, around, tops = tuple(points.astype(int).T), np.ones((3,) * values.ndim), 0
    for level in np.unique(values)[1:]:
        labels, count = ndimage.label(values == level, around)
        for region in (labels == label for label in range(1, count + 1)):
            is_top = values[ndimage.binary_dilation(region, around)].max() == level
            assert region[pixels].sum() == is_top
            tops += is_top
    assert len(scores) == tops
    assert scores.tolist() == sorted(values[pixels], reverse=True)


def test_a_saturated_blob_is_marked_in_its_middle_and_a_terrace_not_at_all():
    values = np.zeros((15, 15))
    values[1:14, 1:14], values[5:10, 7:12] = 0.5, 1
    assert heat_map_peaks(values).points.tolist() == [[7.5, 9.5]]


def test_distance_threshold_and_limit():
    values = np.array([[9, 0, 8, 0, 7, 0, 0, 0, 1]])
    assert heat_map_peaks(values, min_distance=3).scores.tolist() == [9, 7, 1]  # 7 is near only to a dropped peak
    assert heat_map_peaks(values, min_distance=3, image_shape=(2, 18)).scores.tolist() == [9, 8, 7, 1]
    assert heat_map_peaks(values, threshold=7).scores.tolist() == [9, 8, 7]
    assert heat_map_peaks(values, min_distance=3, max_peaks=2).scores.tolist() == [9, 7]


def test_nan_and_a_wrong_image_shape_are_errors():
    with pytest.raises(InputError, match="finite"):
        heat_map_peaks([[np.nan, 1]])
    with pytest.raises(InputError, match="cannot cover"):
        heat_map_peaks([[0, 1]], image_shape=(1, 4, 4))
