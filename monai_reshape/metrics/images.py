"""Taking batches of maps, masks and boxes apart, for the metrics that look at one image at a time."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from monai_reshape.errors import InputError, listing


def as_array(values: Any) -> np.ndarray:
    """Return any tensor or nested list as a NumPy array."""
    if not isinstance(values, torch.Tensor):
        return np.asarray(values)
    values = values.detach().as_subclass(torch.Tensor).cpu()
    return (values.float() if values.dtype == torch.bfloat16 else values).numpy()


def split_batch(y_pred: Any, y: Any) -> tuple[list[Any], list[Any]]:
    """Return each image's prediction and target. A batch is a list, a tensor, or a dictionary of either."""
    predictions, targets = _images(y_pred), _images(y)
    if len(predictions) != len(targets):
        raise InputError(f"got predictions for {len(predictions)} images but targets for {len(targets)}")
    return predictions, targets


def one_channel(image: np.ndarray, channel: int | None, what: str) -> np.ndarray:
    """Return the only channel of a channel-first image, or else the one named."""
    if image.ndim < 3:
        raise InputError(f"a {what} must be (channels, rows, columns), in a batch of those; got {image.shape}")
    if len(image) == 1:
        return image[0]
    if channel is None or not 0 <= channel < len(image):
        raise InputError(f"a {what} has {len(image)} channels; say which shows the lesions with channel=")
    return image[channel]


def _images(batch: Any) -> list[Any]:
    if not isinstance(batch, Mapping):
        return list(batch if isinstance(batch, list | tuple) else as_array(batch))
    columns = {key: _images(values) for key, values in batch.items()}
    if len({len(values) for values in columns.values()}) != 1:
        raise InputError(f"each of {listing(list(batch))} must have one entry for each image of the batch")
    return [dict(zip(columns, image, strict=True)) for image in zip(*columns.values(), strict=True)]
