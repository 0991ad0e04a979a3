"""One trained run or several, as they score under ``--tta`` and ``--adapt``, with the threshold for that."""

import hashlib
import json
from collections.abc import Sequence
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from monai.engines import SupervisedEvaluator
from torch import nn

from monai_reshape import ranks
from monai_reshape.data import BatchLoader, CachedImages, ImageCache
from monai_reshape.errors import InputError
from monai_reshape.networks.averaging import Ensemble, with_tta
from monai_reshape.run_files import MODEL, OPERATING_POINT
from monai_reshape.stats import OperatingPoint
from monai_reshape.stats.rescored import RescoredPoint, read_point
from monai_reshape.workflows.adaptation import adapted_state
from monai_reshape.workflows.cohorts.cohort import CHANGED_PIXELS
from monai_reshape.workflows.options.trained_run import EnsembleOptions
from monai_reshape.workflows.options.training import trains_on_mirror_images
from monai_reshape.workflows.rescoring import check_members, joint_images, operating_point_of
from monai_reshape.workflows.results import score_images, with_scores
from monai_reshape.workflows.run_folder import RunFolder, parse_file


class Scorer(RunFolder):
    """Stands in for a `RunFolder` of a classifier. What the runs share, it takes from the first.

    Attributes:
        runs: the runs of ``--run_dir``.
        flips: each run's test-time augmentation.
        as_stored: whether these are one run's own scores, so that its stored threshold holds.
        images_dir: where the runs' own images are now.
    """

    def __init__(self, options: EnsembleOptions, device: torch.device | str = "cpu") -> None:
        assert options.run_dir
        super().__init__(options.run_dir[0], options.trust_run)
        self.options, self.device = options, torch.device(device)
        self.runs = [RunFolder(path, options.trust_run) for path in options.run_dir]
        for run in self.runs:
            run.require("classifier")
        check_members(self.runs)
        self.flips = [options.tta or run.tta for run in self.runs]
        self.adapts = getattr(options, "adapt", "none") != "none"
        self.as_stored = self.flips == [self.tta] and not self.adapts
        self.images_dir = options.run_images or Path(self.config["dataset_dir"])

    def network(self) -> nn.Module:
        """Return the network that scores, the same one each time."""
        return self._network

    @cached_property
    def _network(self) -> nn.Module:
        members = [with_tta(run.bare_network(), tta) for run, tta in zip(self.runs, self.flips, strict=True)]
        return (members[0] if len(members) == 1 else Ensemble(members)).eval()

    def images(self) -> pd.DataFrame:
        """Return the runs' images, each in the split in which any run made the most use of it."""
        return joint_images(self.runs)

    @property
    def settings(self) -> dict[str, Any]:
        """How the scores are made, for a report."""
        tta = ", ".join(dict.fromkeys(self.flips))
        return {"tta": tta, "adapt": "entropy" if self.adapts else "none", "runs": len(self.runs)}

    @property
    def notices(self) -> list[str]:
        """What a reader of the scores must know."""
        notices = []
        flipping = [run for run, tta in zip(self.runs, self.flips, strict=True) if tta == "flip"]
        if not all(trains_on_mirror_images(run.config) for run in flipping):
            notices.append("Training showed the network no mirror image, so --tta flip may well lower its sensitivity.")
        if (
            len(self.runs) > 1
            and len({(run.images()["split"] == "train").to_numpy().tobytes() for run in self.runs}) > 1
        ):
            notices.append("The runs have different splits, so only patients whom none of them trained on are used.")
        return notices

    @cached_property
    def operating_point(self) -> OperatingPoint:
        """The run's own, that of ``--operating_point``, or one set anew. Every rank must ask, before `adapt_to`."""
        if self.options.operating_point:
            return self._reused_point(self.options.operating_point)
        if self.as_stored:
            return self.runs[0].operating_point
        ranks.say("Setting the threshold for these options, on the validation and calibration images of training.")
        point = operating_point_of(self.rescore("validation", "calibration"), self.question.unit, self.config)
        return RescoredPoint.of(point, self._digest(), self.adapts)

    def adapt_to(self, files: Sequence[Path], what: str = "of the images to score") -> None:
        """Under ``--adapt``, change `network` for these images."""
        if self.adapts:
            self._adapt(self._network.to(self.device), files, what)

    def rescore(self, *splits: str) -> pd.DataFrame:
        """Return the runs' own images of these splits, with their scores. Every rank must call this."""
        images = self.images()
        images = images[images["split"].isin(splits)].reset_index(drop=True)
        cache, network = self.own_images(images), self._network.to(self.device)
        if self.adapts:
            files = [self.images_dir / name for name in images["image"]]
            self._adapt(network := deepcopy(network), files, f"{' and '.join(splits)} images of the run")
        loader = BatchLoader(CachedImages(cache, images["label"]), self.options.batch_size)
        evaluator = SupervisedEvaluator(self.device, loader, network, decollate=False)
        return with_scores(images, score_images(evaluator, self.question), self.question)

    def own_images(self, images: pd.DataFrame) -> ImageCache:
        """Return some of the runs' own images, if they are what training saw."""
        files = [self.images_dir / name for name in images["image"]]
        mend = "say where they are with --run_images"
        mend += "" if self.as_stored else ", or name an earlier result of these options with --operating_point"
        if lost := sum(not file.is_file() for file in files):
            raise InputError(
                f"these options need the run's held-out images, but {lost:,} of {len(files):,} are no longer in "
                f"{self.images_dir}; {mend}"
            )
        cache = ImageCache(files, self.preprocessing(), self.options.cache_dir, self.preprocessing_key)
        # Another release of a decoder may round a few images differently; other images altogether change them all.
        if (changed := int((images["fingerprint"] != cache.fingerprints).sum())) > len(files) / 2:
            raise InputError(f"{self.images_dir} has the file names of the run's images, but other pixels; {mend}")
        if changed:
            ranks.say(CHANGED_PIXELS.format(changed))
        return cache

    def _adapt(self, network: nn.Module, files: Sequence[Path], what: str) -> None:
        # Training's batches are known to fit in memory, and --batch_size must not change a score.
        size = min(run.config["batch_size"] for run in self.runs)
        network.load_state_dict(adapted_state(network, files, self.preprocessing(), size, what))

    def _reused_point(self, path: Path) -> OperatingPoint:
        path = path / OPERATING_POINT if path.is_dir() else path
        if not path.is_file():
            raise InputError(f"--operating_point: there is no {path}; name the output folder of an earlier job")
        point = read_point(parse_file(path, json.loads), path)
        own = self.as_stored and point == self.runs[0].operating_point
        if not own and getattr(point, "scoring", None) != self._digest():
            raise InputError(
                f"{path} was set for other runs, or another --tta or --adapt; repeat the options that made it, or "
                "leave out --operating_point to set the threshold anew"
            )
        return point

    def _digest(self) -> str:
        weights = [hashlib.sha256((run.path / MODEL).read_bytes()).hexdigest() for run in self.runs]
        parts = [sorted(zip(weights, self.flips, strict=True)), self.preprocessing_key, self.adapts]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
