import math
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monai_reshape.errors import InputError
from monai_reshape.stats.detection import Boxes, Marks, Masks, Spheres, match_marks, regions
from tests.stats.detection.oracles import MISSED

SIDE = 8


def on_one_image(points, scores=None):
    return Marks([0] * len(points), np.arange(len(points), 0, -1) if scores is None else scores, points)


def painted(box):
    image = np.zeros((SIDE,) * (len(box) // 2), dtype=bool)
    image[tuple(map(slice, *np.split(box, 2)))] = True
    return image


@given(st.integers(0, 10**6), st.sampled_from([2, 3]), st.sampled_from(["radius", "centre", "iou", "mark", "lesion"]))
def test_matching_equals_a_loop_over_all_pairs(seed, axes, rule):
    rng, names = np.random.default_rng(seed), ["c", "a", "b"]

    def draw(count):
        low = rng.integers(0, SIDE // 2, (count, axes))
        boxes = np.hstack([low, low + rng.integers(1, SIDE // 2 + 1, low.shape)])
        return rng.choice(names, count), boxes, (boxes[:, :axes] + boxes[:, axes:]) / 2

    (mark_cases, mark_boxes, points), (cases, boxes, centres) = draw(rng.integers(15)), draw(rng.integers(6))
    scores, spacing = rng.integers(-3, 3, len(points)), rng.integers(1, 3, (3, axes))

    def hits(mark, lesion):
        if mark_cases[mark] != cases[lesion]:
            return False
        if rule == "radius":
            size = spacing[names.index(cases[lesion])]
            return math.dist(points[mark] * size, centres[lesion] * size) < 3
        own, other = painted(mark_boxes[mark]), painted(boxes[lesion])
        if rule == "centre":
            return other[tuple(points[mark].astype(int))]
        return (own & other).sum() / {"iou": own | other, "mark": own, "lesion": other}[rule].sum() >= 0.25

    if rule == "radius":
        lesions = Spheres(cases, centres, 3)
    else:
        lesions = Boxes(cases, boxes) if rule == "centre" else Boxes(cases, boxes, 0.25, rule)
    with mock.patch.object(regions, "PAIRS_AT_ONCE", 3):
        matched = match_marks(Marks(mark_cases, scores, boxes=mark_boxes), lesions, names, spacing=spacing)
    table = np.array([[hits(m, t) for t in range(len(cases))] for m in range(len(points))], bool)
    table = table.reshape(len(points), len(cases))
    assert matched.lesion_scores.tolist() == [max(scores[column], default=MISSED) for column in table.T]
    assert matched.false_scores.tolist() == scores[~table.any(axis=1)].tolist()
    assert [names[case] for case in matched.false_cases] == mark_cases[~table.any(axis=1)].tolist()


def test_repeats_are_set_aside_or_false_and_a_hit_beats_an_ignored_region():
    marks = on_one_image([[1, 1], [1, 2], [9, 9], [20, 20]])
    lesions, ignored = Spheres([0], [[1, 1]], 2), Boxes([0, 0], [[0, 0, 1.5, 1.5], [8, 8, 10, 10]])
    matched = match_marks(marks, lesions, 1, ignored=ignored)
    assert (list(matched.lesion_scores), list(matched.false_scores)) == ([4], [1])
    assert (matched.repeated, matched.ignored) == (1, 1)
    strict = match_marks(marks, lesions, 1, ignored=ignored, repeats="false_positive")
    assert (list(strict.lesion_scores), list(strict.false_scores), strict.repeated) == ([4], [3, 1], 0)


def test_a_mark_finds_every_lesion_that_it_hits_or_only_the_closest_free_one():
    lesions, marks = Spheres([0, 0], [[0, 0], [0, 3]], 5), on_one_image([[0, 2], [0, 2.5], [0, 1]])
    assert list(match_marks(marks, lesions, 1).lesion_scores) == [3, 3]
    each = match_marks(marks, lesions, 1, one_lesion_per_mark=True)
    assert (list(each.lesion_scores), each.repeated) == ([2, 3], 1)


def test_the_limit_on_marks_drops_those_that_tie_with_the_first_one_past_it():
    marks = Marks([0, 0, 0, 0, 1, 1], [5, 4, 4, 1, 0, 0], [[9, 9], [9, 9], [0, 0], [0, 0], [9, 9], [9, 9]])
    matched = match_marks(marks, Spheres([0], [[0, 0]], 1), 2, max_marks=2)
    assert (list(matched.false_scores), list(matched.lesion_scores)) == ([5, 0, 0], [MISSED])


@pytest.mark.parametrize("axes", [2, 3])
def test_masks_are_split_into_touching_pixels_or_by_label(axes):
    mask = np.zeros((6,) * axes, dtype=np.uint8)
    mask[(0,) * axes], mask[(1,) * axes], mask[(4,) * axes] = 7, 3, 200
    marks = on_one_image([[1.9] * axes, [4] * axes, [2] * axes])
    binary = match_marks(marks, Masks([0], [(mask > 0) * 255]), 2)
    assert (list(binary.lesion_scores), list(binary.false_scores)) == ([3, 2], [1])
    assert list(match_marks(marks, Masks([0], iter([mask]), labelled=True), 2).lesion_scores) == [3, MISSED, 2]


def test_masks_belong_to_their_cases_and_follow_rows_then_columns():
    first, second = np.zeros((2, 3, 5))
    first[0, 4] = second[2, 1] = 1
    marks = Marks(["x", "y", "y", "z"], [1, 2, 3, 4], [[2, 1], [2, 1], [0, 4], [0, 4]])
    matched = match_marks(marks, Masks(["y", "x"], [first, second]), ["x", "y", "z"])
    assert (list(matched.lesion_cases), list(matched.lesion_scores)) == ([1, 0], [3, 1])
    assert list(matched.false_scores) == [2, 4]


def test_a_masks_margin_is_in_millimetres():
    mask = np.zeros((9, 9))
    mask[4, 4] = 1
    marks = on_one_image([[6.5, 4.5], [4.5, 6.5]])
    matched = match_marks(marks, Masks([0], [mask], margin=3), 1, spacing=[2, 1])
    assert (list(matched.false_scores), list(matched.lesion_scores)) == ([2], [1])
    assert list(match_marks(on_one_image([[4, 4]]), Masks([0], [mask], margin=0.1), 1).lesion_scores) == [1]


def test_no_marks_at_all_miss_every_lesion():
    for lesions in (Spheres([0], [[1, 1]], 1), Boxes([0], [[0, 0, 1, 1]], 0.5), Masks([0], [np.ones((2, 2))])):
        matched = match_marks(Marks([], [], []), lesions, 1, spacing=[1, 2], max_marks=5)
        assert list(matched.lesion_scores) == [MISSED]


MARK, SPHERE = Marks([0], [1], [[1, 1]]), Spheres([0], [[1, 1]], 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Marks([0], [np.nan], [[1, 1]]), "must be finite"),
        (lambda: Marks([0], [1]), "give points or boxes"),
        (lambda: Marks([0, 0], [1, 1], [[1, 1]]), "one row of coordinates"),
        (lambda: Boxes([0], [[5, 5, 2, 2]]), "low corner"),
        (lambda: Boxes([0], [[1, 1, 1, 2]]), "no area"),
        (lambda: Boxes([0], [[1, 1, 2, 2]], 50), "at most 1"),
        (lambda: Spheres([0], [[1, 1]], 0), "radius above 0"),
        (lambda: Masks([0, 0], []), "one mask a case"),
        (lambda: match_marks(MARK, SPHERE, ["a"]), "not among the cases"),
        (lambda: match_marks(MARK, SPHERE, [0, 0]), "each case once"),
        (lambda: match_marks(MARK, SPHERE, 1, spacing=[1, 1, 1]), "spacing must be"),
        (lambda: match_marks(MARK, SPHERE, 1, repeats="count"), "repeats must be"),
        (lambda: match_marks(MARK, Spheres([0], [[1, 1, 1]], 1), 1), "2 axes but the lesions have 3"),
        (lambda: match_marks(MARK, Boxes([0], [[0, 0, 2, 2]], 0.5), 1), "these are points"),
        (lambda: match_marks(MARK, Masks([0], [[[1, 2], [0, 0]]]), 1), "labelled=True"),
        (lambda: match_marks(MARK, Masks([0], [[[1, 0.5], [0, 0]]]), 1), "whole numbers"),
        (lambda: match_marks(MARK, Masks([0], [[[1, 1]]]), 1), "outside its mask"),
        (lambda: match_marks(on_one_image([[-0.5, 0]]), Masks([0], [[[1, 1]]]), 1), "outside its mask"),
        (lambda: match_marks(MARK, Masks([0], []), 1), "one mask for each"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
