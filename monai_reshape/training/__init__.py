"""The parts that the bundles put around MONAI's trainer, so that any network, loss and optimiser fits it."""

from monai_reshape.training.inferer import TrainingInferer, scoring_batch_size
from monai_reshape.training.monitor import TrainingMonitor
from monai_reshape.training.outlines import TrainingOutlines, with_map_terms
from monai_reshape.training.parts import (
    binary_weights,
    distributed,
    has_momentum,
    is_better,
    key_metric,
    needs_scaler,
    prepare_network,
    training_inputs,
    with_fused_steps,
)
from monai_reshape.training.targets import with_matching_targets

__all__ = [
    "TrainingInferer",
    "TrainingMonitor",
    "TrainingOutlines",
    "binary_weights",
    "distributed",
    "has_momentum",
    "is_better",
    "key_metric",
    "needs_scaler",
    "prepare_network",
    "scoring_batch_size",
    "training_inputs",
    "with_fused_steps",
    "with_map_terms",
    "with_matching_targets",
]
