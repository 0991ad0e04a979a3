"""One run or several, as they score under ``--tta`` and ``--adapt``, with the thresholds for just that."""

import json
from collections.abc import Sequence
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd
import torch
from torch import Tensor, nn

from monai_reshape import ranks
from monai_reshape.bundling import Config
from monai_reshape.cohorts import Cohort
from monai_reshape.cohorts.cohort import NO_FOLD
from monai_reshape.data import ImageCache
from monai_reshape.data.decoding import read_batch
from monai_reshape.deployment.points import Points, points_from_dict, withdrawn
from monai_reshape.errors import InputError
from monai_reshape.options import Options
from monai_reshape.run_files import OPERATING_POINT
from monai_reshape.runs import migrations
from monai_reshape.runs.adaptation import adapted_state
from monai_reshape.runs.ensembles import check_members, joint_images
from monai_reshape.runs.model import Model
from monai_reshape.runs.outliers import draw_reference, read_statistics
from monai_reshape.runs.run_folder import RunFolder, parse_file
from monai_reshape.runs.scores import aligned, batches_of, collect_logits, evaluator_for, score_table
from monai_reshape.runs.thresholds import set_thresholds
from monai_reshape.training import scoring_batch_size
from monai_reshape.training.augmentation import mirrors

CHANGED_PIXELS = "{:,} of the run's images no longer have the pixels that they had in training."


class Predictor:
    """Scores with trained runs. What they share, it takes from the first.

    Args:
        options: ``run_dir``, and how to score: ``tta``, ``adapt``, ``operating_point``, ``run_images``,
            ``batch_size``, ``cache_dir`` and ``trust_run``.
        device: for the network.
        runs: in place of those of ``run_dir``.

    Attributes:
        run: the first run.
        flips: each run's test-time augmentation.
        as_stored: whether these are one run's own scores, so that its stored thresholds hold.
    """

    def __init__(self, options: Options, device: torch.device | str = "cpu", runs: Sequence[RunFolder] = ()) -> None:
        if not runs:
            options.require(run_dir="the folder that training wrote")
        self.runs = list(runs) or [RunFolder(path, options.trust_run) for path in options.run_dir or ()]
        self.options, self.device, self.run = options, torch.device(device), self.runs[0]
        for run in self.runs if "bundle" in options.model_fields_set else ():
            run.require(options.bundle)
        check_members(self.runs)
        self.record, self.task = self.run.record, self.run.task
        self.flips = [run.tta if options.tta in (None, "auto") else options.tta for run in self.runs]
        self.adapts = options.adapt != "none"
        self.as_stored = self.flips == [self.run.tta] and not self.adapts

    @classmethod
    def of_export(cls, config: Config) -> Self:
        """Return the predictor of the export that `config` belongs to, with that config's own components."""
        run = RunFolder(config.build("bundle_root"), trust=True)  # its config is running already
        if not run.is_export:
            raise InputError(f"{run.path} has no models folder; copy the whole exported bundle, or export it again")
        run.record = run.record.changed(
            **{n: config.describe(n) for n in ("preprocessing", "network_def") if n in config}
        )
        return cls(config.options, config.device, [run])

    @cached_property
    def model(self) -> Model:
        """The config and the weights of the network that scores."""
        return Model.mean([run.model.with_tta(tta) for run, tta in zip(self.runs, self.flips, strict=True)])

    @cached_property
    def digest(self) -> str:
        """Text that changes with anything that changes the scores, but for adaptation."""
        return self.model.digest(self.record.preprocessing)

    @cached_property
    def preprocessing(self) -> Any:
        """The transform from a file to the network's input; None for the rows of a table."""
        return self.record.preprocessing and self.run.preprocessing()

    @cached_property
    def network(self) -> nn.Module:
        """The network that scores, on the device."""
        network = self.run.build(self.model).to(self.device)
        return self.task.scoring_network(network, lambda: read_statistics(self.run.path)[0], self._training_images)

    @property
    def batch_size(self) -> int:
        """The cases to score at once."""
        return scoring_batch_size(self.options.batch_size, self.record.input_shape, self.device)

    @property
    def takes_first_pass(self) -> bool:
        """``--first_pass``, or else the run's own default."""
        return self.record.takes_first_pass if self.options.first_pass is None else self.options.first_pass

    def _training_images(self, count: int) -> Tensor:
        cohort = self.cohort()
        files = cohort.files
        chosen = [files[at] for at in draw_reference(cohort.images["split"], count)]
        try:
            return read_batch(chosen, self.preprocessing, "Reading the reference")
        except InputError as error:
            raise InputError(f"--method paper needs the run's training images, but {error}; put them back") from None

    @property
    def settings(self) -> dict[str, Any]:
        """How the scores are made, for a report."""
        tta = ", ".join(dict.fromkeys(self.flips))
        return {"tta": tta, "adapt": self.options.adapt, "runs": len(self.runs)} if self.preprocessing else {}

    @property
    def notices(self) -> list[str]:
        """What a reader of the scores must know."""
        notices = []
        flipping = [run.record for run, tta in zip(self.runs, self.flips, strict=True) if tta == "flip"]
        if not all(mirrors(record.augmentation) and not record.options.frozen for record in flipping):
            notices.append("Training showed the network no mirror image, so --tta flip may well lower its sensitivity.")
        if (
            len(self.runs) > 1
            and len({(run.images()["split"] == "train").to_numpy().tobytes() for run in self.runs}) > 1
        ):
            notices.append("The runs have different splits, so only patients whom none of them trained on are used.")
        return notices

    def cohort(self) -> Cohort:
        """Return the runs' own cases, each in the split in which any run made the most use of it."""
        cohort = self.run.cohort(self.options.run_images)
        cohort.images = joint_images(self.runs) if len(self.runs) > 1 else cohort.images
        return cohort

    def cache(self, cohort: Cohort) -> Any:
        """Return the network's inputs for `cohort`: its images, preprocessed and cached, or its rows."""
        if self.preprocessing is None:
            return cohort.inputs
        options, key = self.options, repr(self.record.preprocessing)
        return ImageCache(cohort.files, self.preprocessing, options.cache_dir, key, options.cache_gigabytes)

    def own_inputs(self, cohort: Cohort) -> ImageCache:
        """Return the cache of some of the runs' own images, if they are what training saw."""
        hint = "say where they are with --run_images"
        hint += "" if self.as_stored else ", or name an earlier result of these options with --operating_point"
        if lost := sum(not file.is_file() for file in cohort.files):
            raise InputError(
                f"these options need the run's held-out images, but {lost:,} of {len(cohort.images):,} are no longer "
                f"in {cohort.folder}; {hint}"
            )
        check_same_pixels(cohort, cache := self.cache(cohort), hint)
        return cache

    @cached_property
    def operating_points(self) -> Points:
        """The run's own, those of ``--operating_point``, or ones set anew. Every rank must ask."""
        if self.options.operating_point:
            return self._reused_points(self.options.operating_point)
        if self.as_stored:
            return self.run.operating_points
        ranks.say("Setting the threshold for these options, on the validation and calibration images of training.")
        scores = self.rescore("validation", "calibration")
        unseen = all(run.record.validation_calibrates for run in self.runs)
        points = set_thresholds(scores, self.cohort(), self.record.options, self.digest, unseen)
        return withdrawn(points, "adapted") if self.adapts else points

    def adapt_to(self, files: Sequence[Path], what: str = "of the images to score") -> None:
        """Under ``--adapt``, change `network` for these images."""
        if self.adapts:
            _ = self.operating_points  # cached now, since setting them needs the network as it was trained
            self._adapt(self.network, files, what)

    def rescore(self, *splits: str) -> pd.DataFrame:
        """Return the table of scores of the runs' own images in these splits. Every rank must call this."""
        cohort = self.cohort()
        chosen = cohort.scored_splits.isin(splits).to_numpy()
        kept = cohort.images.index[chosen]
        cohort.keep(chosen)
        cohort.inputs, tables = self.own_inputs(cohort), []
        folds = cohort.images.get("fold", pd.Series(NO_FOLD, cohort.images.index))
        for fold in sorted(set(folds)):
            part, network = cohort.trial(), self.network if fold == NO_FOLD else self._fold_network(fold)
            part.keep(folds == fold)
            if self.adapts:
                self._adapt(network := deepcopy(network), part.files, f"{' and '.join(splits)} images of the run")
            scores = self.score(part, network)
            tables.append(scores.set_axis(kept[folds == fold][scores.index]))
        return aligned(pd.concat(tables).sort_index(kind="stable"))

    def _fold_network(self, fold: int) -> nn.Module:
        """The networks that did not train on a fold's patients."""
        if any(run.record.members == 1 for run in self.runs):
            raise InputError(
                "a frozen run keeps only the mean of its folds, so its threshold cannot be set again for other "
                "options; leave them out, train with --cross_fit none, or set it on new patients with calibrate.yaml"
            )
        members = [run.model.member(fold).with_tta(tta) for run, tta in zip(self.runs, self.flips, strict=True)]
        return self.run.build(Model.mean(members)).to(self.device)

    def score(self, cohort: Cohort, network: nn.Module | None = None, handlers: Sequence[Any] = ()) -> pd.DataFrame:
        """Return the table of scores of a cohort that has its `inputs`. Every rank must call this."""
        batches = batches_of(cohort.inputs, None, self.batch_size)
        evaluator = evaluator_for(network or self.network, self.task, batches, self.device, handlers=handlers)
        return score_table(cohort, *collect_logits(evaluator))

    def _adapt(self, network: nn.Module, files: Sequence[Path], what: str) -> None:
        # Training's batches are known to fit in memory, and --batch_size must not change a score.
        size = min(run.record.options.batch_size for run in self.runs)
        network.load_state_dict(
            adapted_state(network, files, self.preprocessing, size, what, self.task.loss_task == "multilabel")
        )

    def _reused_points(self, path: Path) -> Points:
        path = path / OPERATING_POINT if path.is_dir() else path
        if not path.is_file():
            raise InputError(f"--operating_point: there is no {path}; name the output folder of an earlier job")
        stored = parse_file(path, json.loads)
        if self.as_stored and stored == self.run.read(OPERATING_POINT, json.loads) and stored["format_version"] == 1:
            return self.run.operating_points
        points, digest = points_from_dict(stored, self.task, path), self.digest
        if stored["format_version"] == 1:
            folders = [run.path for run in self.runs]
            digest = migrations.scoring_digest_of_version_1(folders, self.flips, self.run.config, self.adapts)
            points = points if self.record.patients_known else withdrawn(points, "patients_unknown")
        if any(p.scoring != digest or ("adapted" in p.caveats) != self.adapts for p in points.values() if p):
            raise InputError(
                f"{path} was set for other runs, or another --tta or --adapt; repeat the options that made it, or "
                "leave out --operating_point to set the threshold anew"
            )
        return points


def check_same_pixels(cohort: Cohort, inputs: Any, hint: str) -> None:
    """Refuse other images under the names of a run's own, and note a few that differ."""
    changed = int((cohort.images["fingerprint"] != inputs.fingerprints).sum())
    # Another release of a decoder may round a few images differently; other images altogether change them all.
    if changed > len(cohort.images) / 2:
        raise InputError(f"{cohort.folder} has the file names of the run's images, but other pixels; {hint}")
    if changed:
        cohort.note(CHANGED_PIXELS.format(changed))
