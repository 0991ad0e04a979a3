"""The only header values that leave the reader. No allowed tag identifies a patient, a site or a date."""

import re
from dataclasses import dataclass, field

from monai_reshape.radiographs.elements import Elements

ALLOWED_TAGS = (
    "Modality",
    "BodyPartExamined",
    "ViewPosition",
    "ImageLaterality",
    "Laterality",
    "PatientOrientation",
    "FieldOfViewHorizontalFlip",
    "PhotometricInterpretation",
    "PresentationIntentType",
    "BurnedInAnnotation",
    "LossyImageCompression",
    "Manufacturer",
    "ManufacturerModelName",
)
# After a damaged length a value runs on into the next elements, whose tags and lengths are not printable.
PRINTABLE = re.compile(r"[ -~]{1,64}")


@dataclass(frozen=True)
class Header:
    """Who and what a file shows. The ids identify a patient: use them to group images, and store them nowhere.

    Attributes:
        patient_id: ``None`` if the file has none.
        study_id: The StudyInstanceUID, or ``None``.
        tags: Those of `ALLOWED_TAGS` that the file has.
    """

    patient_id: str | None = field(default=None, repr=False)
    study_id: str | None = field(default=None, repr=False)
    tags: dict[str, str] = field(default_factory=dict)


def allowed_tags(header: Elements) -> dict[str, str]:
    """The allow-listed tags that the header has."""
    return {keyword: text for keyword in ALLOWED_TAGS if PRINTABLE.fullmatch(text := header.text(keyword))}


def pixel_spacing(header: Elements) -> tuple[float, float] | None:
    """Millimetres between rows and between columns: in the patient if that is known, else at the detector or film."""
    for keyword in ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing"):
        spacing = header.numbers(keyword)
        if len(spacing) in (1, 2) and all(distance > 0 for distance in spacing):
            return spacing[0], spacing[-1]
    return None
