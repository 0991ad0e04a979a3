"""Ignite handlers for MONAI's trainer and evaluator."""

from monai_reshape.handlers.resume import ResumeHandler
from monai_reshape.handlers.scores import OutputCollector, ValidationThresholdHandler
from monai_reshape.handlers.training import BestEpochHandler, FiniteLossHandler, ReseedHandler, SharedBuffersHandler

__all__ = [
    "BestEpochHandler",
    "FiniteLossHandler",
    "OutputCollector",
    "ReseedHandler",
    "ResumeHandler",
    "SharedBuffersHandler",
    "ValidationThresholdHandler",
]
