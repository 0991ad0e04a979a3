"""From each image's marks and overlap to one finding's localisation results."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from monai_reshape.errors import count
from monai_reshape.reports.detection import detection_results
from monai_reshape.reports.formatting import interval, number, plain, points
from monai_reshape.stats import detection
from monai_reshape.stats.proportions import paired_difference, proportion

FIGURES = ("hit_rate", "soft_dice", "dice", "froc")


class MapMatch(NamedTuple):
    """One map against one image's lesions.

    Attributes:
        marks: those that found a lesion, and the false ones.
        overlap: its Dice. Like `hit`, None for an image without the finding.
        hit: whether the highest peak lies on a lesion.
    """

    marks: detection.MatchedMarks
    overlap: detection.Overlap | None = None
    hit: bool | None = None


class Judged(NamedTuple):
    """What is known of one image for one finding.

    Attributes:
        patient: whose image it is.
        network: the network's map, with Dice at `DICE_THRESHOLDS`. None for an image that has the finding but no
            visible outlined lesion.
        baseline: a map that ignores the image, with Dice at its one threshold; if there is one.
        occult: how many of its lesions are outlined but cannot be seen.
    """

    patient: str
    network: MapMatch | None
    baseline: MapMatch | None = None
    occult: int = 0


def evaluate_localization(
    test: Sequence[Judged], validation: Sequence[Judged], stored_threshold: float | None = None, seed: int = 0
) -> dict[str, Any]:
    """Return the hit rate, Dice and FROC of the maps and of the baseline, with intervals by patient, as strict JSON.

    The maps beat the baseline if the 95% interval of the paired difference in hit rate lies above 0.

    Args:
        test: every test image.
        validation: the images on which the Dice threshold is chosen.
        stored_threshold: one chosen earlier, for when `validation` has no outlined lesion.
        seed: of the bootstrap.
    """
    threshold = stored_threshold
    if tuning := [image.network.overlap for image in validation if image.network and image.network.overlap]:
        threshold = detection.DICE_THRESHOLDS[detection.mean_overlap(tuning).at_thresholds.argmax()]
    level = None if threshold is None else int(np.abs(detection.DICE_THRESHOLDS - threshold).argmin())
    own = [(image.patient, image.network) for image in test if image.network]
    blind = [(image.patient, image.baseline) for image in test if image.baseline]
    patients = [patient for patient, match in own if match.overlap]
    results: dict[str, Any] = {
        "outlined_images": len(patients),
        "images_left_out": len(test) - len(own),
        "occult_lesions": sum(image.occult for image in test),
        "dice_threshold": threshold,
    } | dict.fromkeys([*FIGURES, "baseline", "hit_rate_gain", "beats_baseline"])
    if patients:
        results |= _figures(own, level, seed)
    if patients and len(blind) == len(own):
        hits, blind_hits = ([bool(match.hit) for _, match in each if match.overlap] for each in (own, blind))
        gain = paired_difference(hits, blind_hits, patients)
        results |= {"baseline": _figures(blind, 0, seed), "hit_rate_gain": gain, "beats_baseline": gain.low > 0}
    return plain(results)


def _figures(images: Sequence[tuple[str, MapMatch]], level: int | None, seed: int) -> dict[str, Any]:
    """The `FIGURES` of (patient, map) pairs; `level` is the place of the Dice threshold."""
    outlined = [(patient, match.overlap, match.hit) for patient, match in images if match.overlap]
    patients, overlaps, hits = zip(*outlined, strict=True)
    dice = None if level is None else [overlap.at_thresholds[level] for overlap in overlaps]
    marks = detection.MatchedMarks.concatenate([match.marks for _, match in images])
    return {
        "hit_rate": proportion(hits, patients),
        "soft_dice": detection.bootstrap_dice([overlap.soft for overlap in overlaps], patients, seed=seed),
        "dice": dice and detection.bootstrap_dice(dice, patients, seed=seed),
        "froc": detection_results(marks, [patient for patient, _ in images], seed=seed),
    }


def found_at(results: Mapping[str, Any], false_marks: float) -> Any:
    """Return the share of lesions found at so many `false_marks` an image, from the maps' or a baseline's `results`."""
    rows = results["froc"]["rates"]
    return next(row["sensitivity"] for row in rows if row["false_positives_per_image"] == false_marks)


def verdict(results: Mapping[str, Any]) -> str:
    """Say whether the maps of one finding's `results`, which has outlined test images, beat the baseline."""
    if not (baseline := results["baseline"]):
        return f"Too few patients have an outline of {results['finding']} to hold its map against a baseline."
    gain = {name: points(value) for name, value in results["hit_rate_gain"].items()}
    return (
        f"The map of {results['finding']} {'beats' if results['beats_baseline'] else 'does not beat'} the mean outline "
        f"of the {baseline['mean_outline_of']}, which ignores the image: their hit rates differ by {gain['value']} "
        f"points ({gain['low']} to {gain['high']})."
    )


def localization_text(results: Mapping[str, Any]) -> str:
    """Return a few lines for the terminal, for one finding's `results` with its name under ``finding``."""
    left_out = f"{count(results['images_left_out'], 'image')} with no visible outlined lesion left out"
    lines = [f"Locating {results['finding']}: {count(results['outlined_images'], 'outlined test image')}; {left_out}"]
    if results["froc"]:
        own, blind = (each and _in_words(each) for each in (results, results["baseline"]))
        lines += [f"  {name}: {text}" + (f"; baseline {blind[name]}" if blind else "") for name, text in own.items()]
        lines.append(f"  {verdict(results)}")
    return "\n".join(lines)


def _in_words(results: Mapping[str, Any]) -> dict[str, str]:
    figures = results["froc"]["figures"]
    name = "wAFROC" if "wAFROC" in figures else "wAFROC1"
    return {
        "Highest peak on a lesion": interval(results["hit_rate"]),
        "Lesions found at 1 false mark an image": interval(found_at(results, 1)),
        name: interval(figures[name], number),
        "Soft Dice": interval(results["soft_dice"], number),
        "Dice at the threshold": interval(results["dice"], number),
    }
