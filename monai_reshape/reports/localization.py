"""From each image's marks and overlap to one finding's localisation results."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from monai_reshape.reports.detection import detection_results
from monai_reshape.reports.formatting import count, interval, number, plain
from monai_reshape.stats import detection


class Judged(NamedTuple):
    """One image's map against its lesions.

    Attributes:
        patient: whose image it is.
        matched: its marks. None for an image that has the finding but no visible outlined lesion.
        overlap: at `DICE_THRESHOLDS`. None without a visible outlined lesion.
        occult: how many of its lesions are outlined but cannot be seen.
    """

    patient: str
    matched: detection.MatchedMarks | None
    overlap: detection.Overlap | None
    occult: int = 0


def evaluate_localization(
    test: Sequence[Judged], validation: Sequence[Judged], stored_threshold: float | None = None, seed: int = 0
) -> dict[str, Any]:
    """Return Dice and FROC on the test images, with intervals by patient, as strict JSON.

    Args:
        test: every test image.
        validation: the images on which the Dice threshold is chosen.
        stored_threshold: one chosen earlier, for when `validation` has no outlined lesion.
        seed: of the bootstrap.
    """
    threshold = stored_threshold
    if tuning := [image.overlap for image in validation if image.overlap]:
        threshold = detection.DICE_THRESHOLDS[detection.mean_overlap(tuning).at_thresholds.argmax()]
    outlined = [(image.overlap, image.patient) for image in test if image.overlap]
    results: dict[str, Any] = {
        "outlined_images": len(outlined),
        "images_left_out": sum(image.matched is None for image in test),
        "occult_lesions": sum(image.occult for image in test),
        "dice_threshold": threshold,
    } | dict.fromkeys(["soft_dice", "dice", "froc"])
    if outlined:
        overlaps, patients = zip(*outlined, strict=True)
        results["soft_dice"] = detection.bootstrap_dice([overlap.soft for overlap in overlaps], patients, seed=seed)
        if threshold is not None:
            level = np.abs(detection.DICE_THRESHOLDS - threshold).argmin()
            values = [overlap.at_thresholds[level] for overlap in overlaps]
            results["dice"] = detection.bootstrap_dice(values, patients, seed=seed)
        matched, patients = zip(*((image.matched, image.patient) for image in test if image.matched), strict=True)
        results["froc"] = detection_results(detection.MatchedMarks.concatenate(matched), patients, seed=seed)
    return plain(results)


def localization_text(results: Mapping[str, Any]) -> str:
    """Return a few lines for the terminal, for one finding's results and its name under ``finding``."""
    left_out = f"{count(results['images_left_out'], 'image')} with no visible outlined lesion left out"
    lines = [f"Locating {results['finding']}: {count(results['outlined_images'], 'outlined test image')}; {left_out}"]
    if froc := results["froc"]:
        name = "wAFROC" if "wAFROC" in froc["figures"] else "wAFROC1"
        at_one = next(row for row in froc["rates"] if row["false_positives_per_image"] == 1)
        lines += [
            f"  Dice: soft {interval(results['soft_dice'], number)}, "
            f"at the validation threshold {interval(results['dice'], number)}",
            f"  Lesions found at 1 false mark an image: {interval(at_one['sensitivity'])}; "
            f"{name} {interval(froc['figures'][name], number)}",
        ]
    return "\n".join(lines)
