"""Multi-reader multi-case studies: modalities against each other, a model against readers, and sample sizes."""

from monai_reshape.stats.effects import Effect
from monai_reshape.stats.readers.comparison import ModalityComparison
from monai_reshape.stats.readers.power import SampleSize
from monai_reshape.stats.readers.standalone import MatchedSpecificity, ModelComparison, ReaderPoint
from monai_reshape.stats.readers.study import ReaderStudy

__all__ = [
    "Effect",
    "MatchedSpecificity",
    "ModalityComparison",
    "ModelComparison",
    "ReaderPoint",
    "ReaderStudy",
    "SampleSize",
]
