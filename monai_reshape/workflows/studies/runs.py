"""One run of a study: its folder, its state, and making it."""

import gc
import traceback
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import torch

from monai_reshape.errors import InputError, causes
from monai_reshape.files import is_disk_full, write_text
from monai_reshape.networks.tensor_files import load_tensors
from monai_reshape.run_files import MODEL, PREDICTIONS, REPORT
from monai_reshape.workflows.config import as_written
from monai_reshape.workflows.studies.configs import Bundle, Config, laid_over, reason
from monai_reshape.workflows.studies.options import MAX_SEEDS, StudyOptions
from monai_reshape.workflows.studies.recipes import OtherCohort, Recipe
from monai_reshape.workflows.training import BEFORE_RESHAPING

NOTICES = "notices.txt"  # of scoring the other cohort; written last


@dataclass(frozen=True)
class Run:
    """A recipe on one partition with one seed. Both count from 0."""

    recipe: Recipe
    partition: int
    seed: int
    parent: "Run | None" = None

    def __str__(self) -> str:
        return f"{self.recipe}, partition {self.partition}, seed {self.seed}"

    @property
    def folder(self) -> Path:
        return self.recipe.folder / f"p{self.partition}-s{self.seed}"

    def beside(self, suffix: str) -> Path:
        """Return its ``.log``, ``.lock``, ``.failed`` or ``.unshaped`` file; the folder stays an ordinary run's."""
        return self.folder.with_suffix(suffix)

    @property
    def trained(self) -> bool:
        return (self.folder / (PREDICTIONS if self.recipe.options.get("lean") else REPORT)).exists()

    @property
    def finished(self) -> bool:
        return self.trained and (self.other_folder is None or (self.other_folder / NOTICES).exists())

    @property
    def other_folder(self) -> Path | None:
        """Where the cohort that it is not trained on is scored."""
        return self.folder / self.recipe.other_cohort.folder if self.recipe.other_cohort else None

    @property
    def failure(self) -> str | None:
        """Why its last attempt failed."""
        try:
            return self.beside(".failed").read_text(encoding="utf-8").strip()
        except FileNotFoundError:
            return None

    def make(self, study: StudyOptions, bundle: Bundle) -> None:
        """Train, or go on training, and score the other cohort. An error is kept as its `failure`."""
        self.beside(".failed").unlink(missing_ok=True)
        with self.beside(".log").open("a", encoding="utf-8", errors="backslashreplace") as log, redirect_stdout(log):
            try:
                if not self.trained and BEFORE_RESHAPING in bundle.run(self._training(study)):
                    self.beside(".unshaped").touch()
                if self.recipe.other_cohort:
                    self._score_other_cohort(study, bundle, self.recipe.other_cohort)
            except Exception as error:  # whatever ends one run must not lose the others
                if is_disk_full(causes(error)[-1]):  # it would end all the others too
                    raise
                traceback.print_exc(file=log)
                write_text(self.beside(".failed"), reason(error) + "\n")
        gc.collect()  # engines and their handlers form cycles, which hold on to a GPU's memory

    def _training(self, study: StudyOptions) -> Config:
        repeat, fold = divmod(self.partition, study.folds or 1)
        # No two partitions share a seed, so that their mean also averages over starting weights and batches.
        seed = study.seed + MAX_SEEDS * self.partition + self.seed
        place = {"seed": seed, "split_seed": study.split_seed + repeat, "fold": fold, "output_dir": str(self.folder)}
        config = laid_over(self.recipe.config, place)
        if self.parent is None:
            return config
        if not self.parent.finished:
            raise InputError(f"it starts from {self.parent.recipe}, which failed")
        weights = str(self.parent.folder / MODEL)
        config["imports"].append("$import monai_reshape.workflows.studies as studies")
        network = f"$studies.with_weights({config['network'].removeprefix('$')}, @parent_weights)"
        return (
            config
            | {"network": network, "parent_weights": weights}
            | ({"weights": weights} if "weights" in config else {})
        )

    def _score_other_cohort(self, study: StudyOptions, bundle: Bundle, cohort: OtherCohort) -> None:
        output, evaluate = self.folder / cohort.folder, bundle.shipped("evaluate")
        for leftover in output.glob("*"):  # of a killed attempt; evaluation does not resume
            leftover.unlink()
        options = {name: self.recipe.config.get(name) for name in ("cache_dir", "batch_size", "device", "lean")}
        options |= cohort.options | {"run_dir": str(self.folder), "output_dir": str(output)}
        options |= {"other_patients": study.other_patients, "trust_run": True}  # this study wrote the run's config
        options["inherit_table_options"] = False  # the other cohort may be other rows of the same table
        if self.recipe.options.get("classes"):
            del options["target"]
        notices = bundle.run(laid_over(evaluate, {name: value for name, value in options.items() if name in evaluate}))
        write_text(output / NOTICES, "".join(f"{notice}\n" for notice in notices))


def with_weights(network: torch.nn.Module, file: str) -> torch.nn.Module:
    """Fill the whole of `network`, its head too, from a run's ``model.pt``, and return it."""
    try:
        network.load_state_dict(load_tensors(as_written(file)))
    except RuntimeError:
        raise InputError("its network differs from that of the variant in start_from; give both the same") from None
    return network
