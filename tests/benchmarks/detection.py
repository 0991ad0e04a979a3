"""FROC against MONAI's, and the closed-form jackknife against leaving each case out.

python -m tests.benchmarks.detection
"""

from tests.benchmarks.timing import median_seconds, print_ratios, use_one_core

use_one_core()

import numpy as np  # noqa: E402
from monai.metrics import compute_fp_tp_probs_nd, compute_froc_curve_data, compute_froc_score  # noqa: E402

from monai_reshape import stats  # noqa: E402
from monai_reshape.stats.detection.merit import jackknife  # noqa: E402

IMAGES, MARKS_AN_IMAGE, SIDE = 1000, 100, 256


def detections(rng):
    """Labelled masks, half of them with one to three lesions, and each image's marks."""
    masks = np.zeros((IMAGES, SIDE, SIDE), dtype=np.uint8)
    for mask in masks[::2]:
        for label in range(1, rng.integers(2, 5)):
            row, column = 80 * label - 60, rng.integers(SIDE - 24)
            mask[row : row + 24, column : column + 24] = label
    points = rng.integers(SIDE, size=(IMAGES, MARKS_AN_IMAGE, 2))
    on_lesion = masks[np.arange(IMAGES)[:, None], points[..., 0], points[..., 1]] > 0
    scores = 1 / (1 + np.exp(-rng.normal(3 * on_lesion)))
    return masks, points, scores.astype(np.float32)  # the type that networks give, and MONAI's quickest


def froc(rng):
    masks, points, scores = detections(rng)

    def our_matching():
        marks = stats.Marks(np.repeat(np.arange(IMAGES), MARKS_AN_IMAGE), scores.ravel(), points.reshape(-1, 2))
        return stats.match_marks(marks, stats.Masks(np.arange(IMAGES), masks, labelled=True), IMAGES)

    def monai_matching():
        false, true, lesions = zip(*map(compute_fp_tp_probs_nd, scores, points, masks), strict=True)
        return np.concatenate(false), np.concatenate(true), sum(lesions)

    def monai_score(false, true, lesions):
        return compute_froc_score(*compute_froc_curve_data(false, true, lesions, IMAGES), stats.LUNA16_RATES)

    ours, theirs = our_matching(), monai_matching()
    # MONAI drops the lowest threshold, which lies far past the highest rate here.
    assert np.isclose(stats.luna16_score(ours), monai_score(*theirs), rtol=1e-9, atol=0)
    whole = {"ours": lambda: stats.luna16_score(our_matching()), "MONAI": lambda: monai_score(*monai_matching())}
    print_ratios("FROC score of 10^5 marks, with matching to 1,000 masks", median_seconds(whole, repeats=3))
    curve = {"ours": lambda: stats.luna16_score(ours), "MONAI": lambda: monai_score(*theirs)}
    print_ratios("FROC score of 10^5 matched marks", median_seconds(curve, repeats=3))


def reading(rng, cases):
    """One reader's marks: half of the cases have two lesions, and there is one false mark a case on average."""
    lesion_cases = np.repeat(np.arange(cases // 2), 2)
    found = np.where(rng.random(len(lesion_cases)) < 0.8, rng.normal(1, 1, len(lesion_cases)), -np.inf)
    return stats.MatchedMarks(cases, rng.integers(cases, size=cases), rng.normal(size=cases), lesion_cases, found)


def without(marks, case):
    false, true = marks.false_cases != case, marks.lesion_cases != case
    false_cases, lesion_cases = marks.false_cases[false], marks.lesion_cases[true]
    return stats.MatchedMarks(
        marks.cases - 1,
        false_cases - (false_cases > case),
        marks.false_scores[false],
        lesion_cases - (lesion_cases > case),
        marks.lesion_scores[true],
    )


def reader_studies(rng):
    for cases in (1000, 4000):
        marks = reading(rng, cases)
        contenders = {
            "ours": lambda marks=marks: jackknife(marks).left_out,
            "our wAFROC anew for each case": lambda marks=marks: [
                stats.figure_of_merit(without(marks, case)) for case in range(marks.cases)
            ],
        }
        np.testing.assert_allclose(*(function() for function in contenders.values()), rtol=1e-9)
        print_ratios(f"Jackknife of wAFROC, {cases:,} cases", median_seconds(contenders, repeats=3))

    print("\n| Cases | OR test of wAFROC, 2 modalities x 5 readers | Per n log2 n |\n|---|---|---|")
    for cases in (10**3, 10**4, 10**5, 10**6):
        study = stats.ReaderStudy({(m, r): reading(rng, cases) for m in "AB" for r in "12345"})
        seconds = median_seconds({"ours": study.compare}, repeats=3)["ours"]
        print(f"| {cases:,} | {seconds * 1e3:.4g} ms | {seconds / (cases * np.log2(cases)) * 1e9:.0f} ns |", flush=True)


if __name__ == "__main__":
    print("| Work | Ours | Peer | Peer's time | Ratio |\n|---|---|---|---|---|")
    froc(np.random.default_rng(0))
    reader_studies(np.random.default_rng(0))
