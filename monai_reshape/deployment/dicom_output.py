"""Decisions as DICOM objects in their source study. These are the only files that we write with patients' tags."""

import json
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pydicom
from PIL import Image
from pydicom.uid import generate_uid

from monai_reshape import __version__
from monai_reshape.deployment.decisions import FINDING
from monai_reshape.deployment.points import Points, promises
from monai_reshape.errors import InputError, count
from monai_reshape.files import atomic_path

RESEARCH = "Research use only"
SCHEME = "99MONAIRESHAPE"  # private coding schemes begin with 99
UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID")
# Each object copies these from its source, where anonymisers often remove them.
MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
REPORT_SERIES, MAP_SERIES = 9001, 9002


def check_installed() -> None:
    """Raise unless highdicom is there."""
    if find_spec("highdicom") is None:
        raise InputError("--dicom_output needs another package: pip install highdicom")


@dataclass(frozen=True)
class DicomWriter:
    """Writes a structured report (TID 1500) for each study, and a secondary capture of each positive's map.

    Attributes:
        folder: for the files.
        model: the model's name.
        digest: of its weights and preprocessing.
        points: its thresholds.
        overlay_of: returns the picture of an image's map for a finding; None if there are no maps.
    """

    folder: Path
    model: str
    digest: str
    points: Points
    overlay_of: Callable[[str, str], Path] | None = None

    def write(self, decided: pd.DataFrame, images_dir: Path) -> str:
        """Write the objects for a table with a row for each image and finding, and return a line that says so."""
        reports, captures, left = 0, 0, 0
        with warnings.catch_warnings(action="ignore"):  # they quote the headers' values
            names = decided["image"].drop_duplicates()
            studies = {name: header.StudyInstanceUID for name in names if (header := _header(images_dir / name))}
            for _, rows in decided.groupby(decided["image"].map(studies), sort=False):
                sources = {name: _header(images_dir / name) for name in rows["image"].unique()}
                try:
                    objects = {f"{next(iter(sources))}.sr.dcm": self._report(rows, sources)}
                    objects |= self._captures(rows[rows["decision"].eq(1).fillna(False)], sources)
                except (ValueError, TypeError):  # a value that the standard does not allow; its text may identify
                    left += len(sources)
                    continue
                for name, dataset in objects.items():
                    with atomic_path(self.folder / name) as partial:
                        dataset.save_as(partial)
                reports, captures = reports + 1, captures + len(objects) - 1
        left += len(names) - len(studies)
        lacking = f" {count(left, 'image')} got none, for want of a valid DICOM header with its UIDs." * bool(left)
        written = f"{count(reports, 'report')} and {count(captures, 'map')}"
        return f"DICOM: {written} in {self.folder}, with patient tags.{lacking}"

    def _uid(self, *parts: Any) -> str:
        """The same results get the same UIDs, so that an archive keeps them once."""
        thresholds = json.dumps([point and point.to_dict() for point in self.points.values()])
        return _uid_of(repr([self.digest, thresholds, *map(str, parts)]))

    def _report(self, rows: pd.DataFrame, sources: dict[str, Any]) -> pydicom.Dataset:
        from highdicom import sr
        from pydicom.sr.codedict import codes

        device = sr.DeviceObserverIdentifyingAttributes(_uid_of(self.digest), name=f"{self.model}. {RESEARCH}")
        content = sr.MeasurementReport(
            sr.ObservationContext(observer_device_context=sr.ObserverContext(codes.DCM.Device, device)),
            procedure_reported=_code("Classification of radiographs"),
            imaging_measurements=[self._group(row, sources[row["image"]]) for row in rows.to_dict("records")],
            title=codes.DCM.ImagingMeasurementReport,
        )
        evidence = list({each.SOPInstanceUID: each for each in sources.values()}.values())
        instance = self._uid("report", *(each.SOPInstanceUID for each in evidence))
        series = self._series(evidence[0], REPORT_SERIES, "results")
        return sr.ComprehensiveSR(evidence, content, sop_instance_uid=instance, instance_number=1, **series)

    def _group(self, row: dict[str, Any], source: pydicom.Dataset) -> Any:
        from highdicom import sr
        from pydicom.sr.codedict import codes

        point, finding = self.points[row[FINDING]], row[FINDING]
        numbers = {"Score": row["score"], "Threshold": point and point.threshold, "Probability": row.get("probability")}
        numbers["Rule-out threshold"] = point and point.rule_out and point.rule_out.threshold
        answers = {
            1: sr.CodedConcept("10828004", "SCT", "Positive"),
            0: sr.CodedConcept("260385009", "SCT", "Negative"),
        }
        decision = _code("No decision") if pd.isna(row["decision"]) else answers[row["decision"]]
        ruled_out = [_code("Ruled out")] if pd.notna(row.get("ruled_out")) and row["ruled_out"] else []
        notes = [RESEARCH, *([f"No decision: {row['reason']}"] if row["reason"] else promises({finding: point}))]
        return sr.MeasurementsAndQualitativeEvaluations(
            sr.TrackingIdentifier(self._uid("group", source.SOPInstanceUID, finding), finding),
            finding_type=_code(finding),
            algorithm_id=sr.AlgorithmIdentification(self.model, self.digest[:16], notes),
            measurements=[
                sr.Measurement(_code(name), float(value), codes.UCUM.NoUnits)
                for name, value in numbers.items()
                if pd.notna(value)
            ],
            qualitative_evaluations=[
                sr.QualitativeEvaluation(_code("Decision"), each) for each in (decision, *ruled_out)
            ],
            source_images=[sr.SourceImageForMeasurementGroup(source.SOPClassUID, source.SOPInstanceUID)],
        )

    def _captures(self, positives: pd.DataFrame, sources: dict[str, Any]) -> dict[str, pydicom.Dataset]:
        from highdicom import sc

        captures: dict[str, pydicom.Dataset] = {}
        for number, (name, finding) in enumerate(
            positives[["image", FINDING]].to_numpy() if self.overlay_of else (), 1
        ):
            source, picture = sources[name], self.overlay_of(name, finding)  # type: ignore[misc]
            capture = sc.SCImage.from_ref_dataset(
                source,
                np.asarray(Image.open(picture)),
                "RGB",
                bits_allocated=8,
                coordinate_system="PATIENT",
                patient_orientation=("L", "F"),
                sop_instance_uid=self._uid("map", source.SOPInstanceUID, finding),
                instance_number=number,
                **self._series(source, MAP_SERIES, "maps"),
            )
            capture.PatientOrientation = source.get("PatientOrientation", "")  # highdicom asks for one, known or not
            capture.Laterality = source.get("Laterality") or ""
            threshold = getattr(self.points[finding], "threshold", None)
            capture.DerivationDescription = (
                f"{RESEARCH}. {self.model} ({self.digest[:16]}): {finding}, threshold {threshold}"
            )
            reference = pydicom.Dataset()
            reference.ReferencedSOPClassUID, reference.ReferencedSOPInstanceUID = (
                source.SOPClassUID,
                source.SOPInstanceUID,
            )
            capture.SourceImageSequence = [reference]
            captures[(Path(name).parent / f"{picture.stem}.sc.dcm").as_posix()] = capture
        return captures

    def _series(self, source: pydicom.Dataset, number: int, what: str) -> dict[str, Any]:
        return {
            "series_instance_uid": self._uid(what, source.StudyInstanceUID),
            "series_number": number,
            "series_description": f"{RESEARCH}: classifier {what}",
            "manufacturer": "monai_reshape",
            "software_versions": __version__,
            "specific_character_set": "ISO_IR 192",
        }


def _uid_of(text: str) -> str:
    return generate_uid(entropy_srcs=[text])


def _code(meaning: str) -> Any:
    from highdicom import sr

    return sr.CodedConcept(_uid_of(meaning)[-16:].replace(".", "0"), SCHEME, meaning.replace("\\", "/")[:64])


def _header(file: Path) -> Any:
    """The file's data set without pixels, or None if an object could not refer to it."""
    try:
        header: Any = pydicom.dcmread(file, stop_before_pixels=True, force=True)
        if not all(header.get(keyword) for keyword in UIDS):
            return None
        header.update({keyword: "" for keyword in MAY_BE_EMPTY if keyword not in header})
        header.PatientSex = header.PatientSex if header.PatientSex in ("F", "M", "O") else ""
    except Exception:  # a picture of another format, read as DICOM, fails in many ways
        return None
    return header
