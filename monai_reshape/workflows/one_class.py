"""The ``one_class`` bundle: an autoencoder learns normal images alone, and the response score finds the others."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from monai.inferers import Inferer
from torch import Tensor, nn

from monai_reshape.data.decoding import Preprocessing, read_batch
from monai_reshape.data.phantoms import FINDING
from monai_reshape.data.splits import split_by_patient
from monai_reshape.errors import InputError
from monai_reshape.networks.autoencoder import IMAGE_SIZES
from monai_reshape.radiographs import NotAnImageError, read_radiograph
from monai_reshape.response import FeatureRecorder, FineTuning, fine_tuned_responses
from monai_reshape.response.image_response import MIN_REFERENCE
from monai_reshape.tables import list_files
from monai_reshape.workflows.cohorts.cohort import Cohort
from monai_reshape.workflows.cohorts.identities import Identities
from monai_reshape.workflows.cohorts.phantoms import phantom_cohort
from monai_reshape.workflows.cohorts.reading import read_cohort
from monai_reshape.workflows.cohorts.splitting import check_and_show_splits
from monai_reshape.workflows.options import option
from monai_reshape.workflows.options.training import IntensityOptions
from monai_reshape.workflows.options.values import choice, whole
from monai_reshape.workflows.question import Question
from monai_reshape.workflows.run_folder import RunFolder
from monai_reshape.workflows.unusual import TrainingMoments, draw_reference, read_response

PAPER_REFERENCES = 1000


@dataclass(frozen=True)
class OneClassOptions(IntensityOptions):
    """The options of the ``one_class`` bundle's ``train.yaml``."""

    method: str = option(choice("default", "paper", "reconstruction"))
    image_size: int = option(lambda name, value: int(choice(*map(str, IMAGE_SIZES))(name, value)))
    width: int = option(whole(1, 256))

    def check(self) -> None:
        super().check()
        if self.labels:
            self.require(target="what is abnormal, as the name of a 0/1 column or a value of the label column")
        if self.batch_size < 2:
            raise InputError("the autoencoder's batch normalisation needs a --batch_size of 2 or more")


def one_class_cohort(options: OneClassOptions) -> Cohort:
    """Return the images, split so that only the test split has abnormal ones. Without a target all are normal."""
    question = Question(options.target or ["Abnormal"], options.positive, None, "image")
    if not options.dataset_dir:
        cohort = phantom_cohort(options, "chest", Question([FINDING], options.positive, None, "image"))
    elif options.target:
        cohort = read_cohort(options, options.dataset_dir, options.labels, question)
    else:
        names = [name for name in list_files(options.dataset_dir) if _may_be_image(options.dataset_dir / name)]
        if not names:
            raise InputError(f"there is no image below {options.dataset_dir}; check --dataset_dir")
        cohort = Cohort(options.dataset_dir, pd.DataFrame({"image": names, "label": 0}), question)
        Identities(cohort.folder, cohort.images, cohort.note).add_patients()
    return cohort.split_with(lambda: _split(cohort, options))


def _split(cohort: Cohort, options: OneClassOptions) -> None:
    images = cohort.images
    # A patient with an abnormal image goes wholly to the test split, unless the table says where.
    drawn = ("split" in images) | (images.groupby("patient")["label"].transform("max") == 0)
    splits = split_by_patient(images[drawn], options.fractions, options.split_seed)
    images["split"] = splits.reindex(images.index, fill_value="test")
    if (unused := (images["label"] == 1) & (images["split"] != "test")).any():
        cohort.note(f"{unused.sum():,} abnormal images outside the table's test split are not used.")
        cohort.keep(~unused)
    normal = cohort.images.query("label == 0")["split"].value_counts()
    if normal.get("train", 0) < MIN_REFERENCE or not {"validation", "test"} <= set(normal.index):
        raise InputError(
            f"there are too few normal images to train, validate and test on ({normal.to_dict()}); add patients who "
            "have normal images only, and check that --target names what is abnormal"
        )
    check_and_show_splits(cohort)


def _may_be_image(file: Path) -> bool:
    try:
        read_radiograph(file, max_pixels=1)  # every image is past this limit, so none is decoded before the cache
    except InputError as error:
        return not isinstance(error, NotAnImageError)  # the cache reports damaged images, all together
    return True


class OneClassInferer(Inferer):
    """An evaluator's inferer that returns the logarithm of an image's response, as (N, 1); higher is more abnormal.

    The bundles report the sigmoid of a network's output, so a response r appears as the score r / (1 + r).

    Args:
        run: says the method. The default needs its ``response.pt``, and the paper's its training images.
        preprocessing: for those images.
        moments: during training, the `TrainingMoments` handler, which has not yet stored its file.
    """

    def __init__(self, run: RunFolder, preprocessing: Preprocessing, moments: TrainingMoments | None = None) -> None:
        self.run, self.preprocessing, self.moments = run, preprocessing, moments

    def __call__(self, inputs: Tensor, network: Any, *args: Any, **kwargs: Any) -> Tensor:
        method = {"default": self._default, "paper": self._paper, "reconstruction": self._error}
        responses = method[self.run.config["method"]](inputs, network).double()
        return responses.clamp(min=torch.finfo(torch.float32).tiny).log()[:, None]

    def _default(self, images: Tensor, network: nn.Module) -> Tensor:
        recorder = FeatureRecorder(network, list(self._scorer.layers))
        with recorder.recording(len(images)):
            network(images)
        return -self._scorer(recorder.take())

    def _paper(self, images: Tensor, network: nn.Module) -> Tensor:
        settings = FineTuning(lr=self.run.config["lr"])
        return -fine_tuned_responses(network, images, self._reference, settings=settings).scores

    def _error(self, images: Tensor, network: nn.Module) -> Tensor:
        return (network(images) - images).square().flatten(1).mean(1)

    @cached_property
    def _scorer(self) -> Any:
        return self.moments.scorer if self.moments else read_response(self.run)[0]

    @cached_property
    def _reference(self) -> Tensor:
        if self.moments:
            return self.moments.cache.inputs(draw_reference(self.moments.cohort.images["split"], PAPER_REFERENCES))
        images, folder = self.run.images(), Path(self.run.config["dataset_dir"])
        files = [folder / name for name in images["image"].iloc[draw_reference(images["split"], PAPER_REFERENCES)]]
        try:
            return read_batch(files, self.preprocessing, "Reading the reference")
        except InputError as error:
            raise InputError(f"--method paper needs the run's training images, but {error}; put them back") from None
