import json

import numpy as np
import pandas as pd
import pytest

from monai_reshape.stats import detection

AXES = ["coordX", "coordY", "coordZ"]


@pytest.mark.parametrize(("key", "limit"), [("max_100_marks_per_scan", 100), ("all_marks", None)])
def test_agrees_with_the_challenges_script(shared, key, limit):
    folder = shared / "reference/luna16_froc"
    expected = json.loads((folder / "expected.json").read_text())[key]
    marks, *outlines, scans = (
        pd.read_csv(folder / f"{name}.csv") for name in ("submission", "annotations", "annotations_excluded", "scans")
    )
    nodules, excluded = (
        detection.Spheres(table.seriesuid, table[AXES], table.diameter_mm.where(table.diameter_mm > 0, 10) / 2)
        for table in outlines
    )
    matched = detection.match_marks(
        detection.Marks(marks.seriesuid, marks.probability, marks[AXES]),
        nodules,
        scans.seriesuid,
        ignored=excluded,
        max_marks=limit,
    )
    counts = {
        "n_nodules": len(matched.lesion_scores),
        "true_positives": np.isfinite(matched.lesion_scores).sum(),
        "false_positives": len(matched.false_scores),
        "ignored_on_excluded": matched.ignored,
        "ignored_double_detections": matched.repeated,
    }
    assert counts == {name: expected[name] for name in counts}
    for name, interpolate in (("sensitivity", True), ("step_sensitivity", False)):
        found = [
            detection.sensitivity_at_false_positives(matched, rate, interpolate) for rate in detection.LUNA16_RATES
        ]
        assert [point.sensitivity for point in found] == pytest.approx(expected[name], rel=1e-9)
    assert detection.luna16_score(matched) == pytest.approx(expected["cpm"], rel=1e-9)
    curve = detection.detection_curve(matched)
    ours, theirs = np.column_stack([curve.x, curve.y]), np.column_stack(list(expected["curve"].values()))
    assert np.isclose(ours, theirs[:, None], rtol=1e-9, atol=0).all(axis=2).any(axis=1).all()
    assert np.trapezoid(curve.y, curve.x) == pytest.approx(np.trapezoid(*theirs.T[::-1]), rel=1e-9)
