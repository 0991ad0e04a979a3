"""Ignite handlers for MONAI's trainer and evaluator."""

from monai_reshape.handlers.features import ImageResponseCollector
from monai_reshape.handlers.response import ResponseScoreHandler
from monai_reshape.handlers.resume import ResumeHandler
from monai_reshape.handlers.scores import OutputCollector, ValidationThresholdHandler
from monai_reshape.handlers.training import BestEpochHandler, FiniteLossHandler, ReseedHandler, SharedBuffersHandler

__all__ = [
    "BestEpochHandler",
    "FiniteLossHandler",
    "ImageResponseCollector",
    "OutputCollector",
    "ReseedHandler",
    "ResponseScoreHandler",
    "ResumeHandler",
    "SharedBuffersHandler",
    "ValidationThresholdHandler",
]
