"""What is exported: a network with its threshold, its description, and the evidence for it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any

import numpy as np
import pandas as pd
import torch
from monai.utils import ensure_tuple_rep
from torch import Tensor, nn

from monai_reshape.data.decoding import read_batch
from monai_reshape.errors import InputError
from monai_reshape.networks.averaging import Ensemble, FlipAveraged
from monai_reshape.run_files import CONFIG, PREDICTIONS
from monai_reshape.stats import OperatingPoint
from monai_reshape.tables import parse_numbers, read_table
from monai_reshape.workflows.config import CODE_MARKS
from monai_reshape.workflows.rescoring import SAME_SPLIT
from monai_reshape.workflows.run_folder import RunFolder
from monai_reshape.workflows.scorer import Scorer

CHECKED = 6  # images or rows


@dataclass(frozen=True)
class Model:
    """All that an export is made from.

    Attributes:
        run: the first run, or what stands in for all.
        network: in eval mode, with any averaging.
        point: the threshold for its scores.
        components: the configs of ``network_def`` and, for images, ``preprocessing``.
        shape: of one input.
        test: the test split, with its scores.
        settings: how the scores are made, beyond what the run's config says.
        examples: given the exported preprocessing, returns a few test inputs and the scores that the run gave them.
            None if the run's data is gone.
    """

    run: RunFolder
    network: nn.Module
    point: OperatingPoint
    components: dict[str, Any]
    shape: tuple[int, ...]
    test: pd.DataFrame
    settings: dict[str, Any]
    examples: Callable[[Any], tuple[Tensor, np.ndarray]] | None


def image_model(run: Scorer) -> Model:
    """Return an image classifier for export. Every rank must call this."""
    members = [
        _wrapped(FlipAveraged, network=network) if tta == "flip" else network
        for network, tta in zip((portable(each, "network_def") for each in run.runs), run.flips, strict=True)
    ]
    network = members[0] if len(members) == 1 else _wrapped(Ensemble, members=members)
    components = {"preprocessing": portable(run, "preprocessing"), "network_def": network}
    if run.images().query("split == 'test'")["label"].nunique() < 2:
        raise InputError(f"these runs share no test patients of both classes for the model card; {SAME_SPLIT}")
    point, test = run.operating_point, stored_test_scores(run) if run.as_stored else run.rescore("test")
    chosen = spread_over_scores(test)
    files = [run.images_dir / name for name in chosen["image"]]

    def examples(preprocessing: Any) -> tuple[Tensor, np.ndarray]:
        return read_batch(files, preprocessing), chosen.get("image_score", chosen["score"]).to_numpy()

    present = all(file.is_file() for file in files)
    if run.options.run_images and not present:
        raise InputError(f"--run_images {run.images_dir} does not hold the run's images, such as {files[0].name}")
    size = (
        examples(run.preprocessing())[0].shape[1:] if present else (1, *ensure_tuple_rep(run.config["image_size"], 2))
    )
    return Model(
        run, run.network().cpu(), point, components, tuple(size), test, run.settings, examples if present else None
    )


def stored_test_scores(run: RunFolder) -> pd.DataFrame:
    """Return the test split with the scores that training gave it."""
    stored = read_table(run.path / PREDICTIONS)
    scores = {column: parse_numbers(stored, column) for column in ("score", "image_score") if column in stored}
    return run.images().query("split == 'test'").merge(stored[["image"]].assign(**scores), on="image")


def spread_over_scores(test: pd.DataFrame) -> pd.DataFrame:
    """Return a few rows, from the lowest score to the highest."""
    return test.sort_values("score").iloc[np.unique(np.linspace(0, len(test) - 1, CHECKED).astype(int))]


def random_examples(model: Model) -> tuple[Tensor, np.ndarray]:
    """Return random inputs, and the scores that the run's network gives them."""
    inputs = torch.rand(CHECKED, *model.shape, generator=torch.Generator().manual_seed(0))
    return inputs, scores_of(model, model.network, inputs)


def scores_of(model: Model, network: Any, inputs: Tensor) -> np.ndarray:
    """Return the score of each input under `network`."""
    with torch.no_grad():
        logits = network.saliency(inputs).logits if model.run.question.benign else network(inputs)
    return model.run.question.scores(logits)["score"].to_numpy()


def portable(run: RunFolder, name: str) -> Any:
    """Return a component of a run's config, if it can stand alone on another machine."""
    for text in _texts(run.config[name]):
        if text.startswith((*CODE_MARKS, "~")) or any(p(text).is_absolute() for p in (PurePosixPath, PureWindowsPath)):
            raise InputError(
                f"{name} in {run.path / CONFIG} depends on {text!r}, which an export cannot take along; "
                "write a plain value there"
            )
    return run.config[name]


def _texts(item: Any) -> Iterator[str]:
    if isinstance(item, str):
        yield item
    elif isinstance(item, dict | list):
        for value in item.values() if isinstance(item, dict) else item:
            yield from _texts(value)


def _wrapped(wrapper: type, **arguments: Any) -> dict[str, Any]:
    return {"_target_": f"{wrapper.__module__}.{wrapper.__name__}", **arguments}
