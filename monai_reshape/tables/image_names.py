"""What the name of an image looks like, in a folder and in a table."""

import re
import unicodedata

PATH_COLUMNS = (
    *("image", "img", "file", "path", "filename", "fname", "filepath", "image_name", "image_file", "image_path"),
    *("image_filename", "image_file_path", "image_index", "img_name", "img_path", "dicom", "dicom_path", "dicom_file"),
)
ID_COLUMNS = ("image_id", "img_id", "file_id", "dicom_id", "SOPInstanceUID", "uid", "id", "case", "case_id", "name")
IMAGE_COLUMNS = PATH_COLUMNS + ID_COLUMNS

_IMAGE_EXTENSION = re.compile(r"(?:\.(?:dcm|dicom|dic|ima|png|jpe?g|jp2|tiff?|nii(?:\.gz)?|pgm|bmp|webp))+$", re.I)
_OTHER_FILE = re.compile(
    r"\.(?:[ct]sv|txt|json|xml|xls[xm]?|md|pdf|html?|ya?ml|py|ipynb|zip|tar|log|docx?|npy|pth?)(?:\.gz)?$"
    r"|(?:^|/)(?:dicomdir|licen[cs]e|readme)$",
    re.I,
)
_MASK_FOLDER = re.compile(r"(?:^|[/_ -])(?:masks?|segmentations?)/", re.I)
_PADDED = re.compile(r"(?<![^/])0*([0-9]+)(?:[.,]0+)?(?![^/])")


def has_image_extension(name: str) -> bool:
    """Say whether `name` ends as image files usually do."""
    return bool(_IMAGE_EXTENSION.search(name))


def may_be_image(file: str) -> bool:
    """Say whether `file` could be an image. DICOM files have any name, so this only rules out what plainly is not."""
    return not _OTHER_FILE.search(file)


def is_mask(file: str) -> bool:
    """Say whether `file` lies in a folder of masks, which tend to carry the names of their images."""
    return bool(_MASK_FOLDER.search(file))


def as_posix(name: str) -> str:
    """Return a path as typed in a table with forward slashes, and without quotes, empty parts and dots.

    >>> as_posix(r".\\\\images\\\\a.png")
    'images/a.png'
    """
    return "/".join(part for part in name.strip("\"'").replace("\\", "/").split("/") if part not in ("", ".", ".."))


def loose_path(path: str) -> str:
    """Return a POSIX path without its letter case and image extension."""
    return _IMAGE_EXTENSION.sub("", unicodedata.normalize("NFC", path).casefold())


def without_padding(path: str) -> str:
    """Return a loose path with each part that is a number as a spreadsheet leaves it: 007 and 7.0 become 7."""
    return _PADDED.sub(r"\1", path)
