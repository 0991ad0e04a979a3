"""Fitting one network of a run, and scoring the cases that it holds out."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from monai_reshape.bundling import Config
from monai_reshape.jobs.plan import fits_in_closed_form
from monai_reshape.losses import AUCReshapingLoss
from monai_reshape.networks import fit_head
from monai_reshape.networks.averaging import with_tta
from monai_reshape.runs import Record
from monai_reshape.runs.outliers import FeatureStatistics, draw_reference
from monai_reshape.runs.scores import batches_of, collect_logits, evaluator_for
from monai_reshape.training import scoring_batch_size
from monai_reshape.training.outlines import fit_frozen_maps
from monai_reshape.training.parts import cached_features

BEFORE_RESHAPING = "The best epoch lies within the loss's warm-up, so reshaping had no part in this model."


class Fitted(NamedTuple):
    """One trained network: its weights, its held-out logits, what ``response.pt`` holds, and the epoch kept."""

    weights: dict[str, Tensor]
    positions: np.ndarray
    logits: Tensor
    statistics: dict[str, Any] | None
    epoch: int | None


def fit(config: Config, record: Record, fold: int | None = None) -> Fitted:
    """Train the network of `config`, or go on training it. A `fold` holds out only its own patients."""
    options, cohort, network, epoch = config.options, config.build("cohort"), config.build("network"), None
    if fits_in_closed_form(network):
        rows = np.flatnonzero(cohort.within("train"))
        inputs = config.build("training_inputs")
        if network.map_head:
            fit_frozen_maps(network, cohort, config.build("training_outlines"), options.seed)
            inputs = cached_features(network, cohort, options.batch_size, cohort.within("train"))
        patients = cohort.images["patient"].iloc[rows]
        fit_head(network, inputs.inputs(rows), cohort.labels[rows], patients, options.train_on_lesions)
    else:
        config.build("train#trainer").run()
        best, loss = config.build("best_epoch"), config.build("loss_function")
        network.load_state_dict(best.weights)
        epoch = best.epoch
        if isinstance(loss, AUCReshapingLoss) and loss.boosts.any() and epoch <= options.warmup * options.epochs:
            cohort.note(BEFORE_RESHAPING)
    statistics = FeatureStatistics(network)
    if record.preprocessing and not options.lean and options.method == "default" and not fold:
        size = scoring_batch_size(options.batch_size, record.input_shape, config.device)
        statistics.fit(cohort, size, quick=fits_in_closed_form(network))
    held_out = ~cohort.within("train") if fold is None else cohort.within("validation")
    has_features = "training_inputs" in config and (options.lean or fold is not None) and not statistics.scorer
    positions, logits = held_out_logits(config, record, network, held_out, statistics, has_features)
    weights = {key: tensor.to("cpu", copy=True) for key, tensor in network.state_dict().items()}
    return Fitted(weights, positions, logits, statistics.content(cohort), epoch)


def held_out_logits(
    config: Config,
    record: Record,
    network: torch.nn.Module,
    selected: np.ndarray,
    statistics: FeatureStatistics | None = None,
    has_features: bool = False,
) -> tuple[np.ndarray, Tensor]:
    """Score the `selected` cases as the run will be deployed: from training's inputs, if it `has_features` for them."""
    cohort, saliency = config.build("cohort"), config.build("saliency") if "saliency" in config else None
    needs_images = record.tta == "flip" or (saliency and saliency.active) or not has_features
    inputs = cohort.inputs if needs_images else config.build("training_inputs")
    scoring = cohort.task.scoring_network(
        with_tta(network, record.tta),
        lambda: statistics and statistics.scorer,
        lambda count: cohort.inputs.inputs(draw_reference(cohort.images["split"], count)),
    )
    size = scoring_batch_size(config.options.batch_size, record.input_shape, config.device)
    batches, handlers = batches_of(inputs, selected, size), filter(None, [saliency, statistics])
    return collect_logits(evaluator_for(scoring, cohort.task, batches, config.device, saliency, list(handlers)))
