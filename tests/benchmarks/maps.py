"""Maps and scores out of fold, with and without outlines: python -m tests.benchmarks.maps FOLDER [TRIAL ...]

A trial is a `Trial` with some fields changed, such as ``data=mias,size=384x256,frozen=1,maps=outlines``. Each is kept
in FOLDER, and all that are there are printed. The networks, losses and judging are the bundles' own. The loop is not:
it skips the validation of each epoch, and works out a frozen backbone's features once for all folds.
"""

import argparse
import json
import os
import time
from collections import defaultdict
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.ndimage import gaussian_filter

from monai_reshape import load, stats
from monai_reshape.cohorts import Cohort
from monai_reshape.cohorts.cohort import NO_FOLD
from monai_reshape.data import AugmentOnDevice, ImageCache
from monai_reshape.losses import AUCReshapingLoss, LocalizationLoss, OutlineLoss
from monai_reshape.networks import LocalizingClassifier, RadiographClassifier, fit_head, load_pretrained
from monai_reshape.networks.averaging import with_tta
from monai_reshape.networks.map_fitting import Example, choose_examples, fit_maps
from monai_reshape.options import Options
from monai_reshape.reports.localization import found_at
from monai_reshape.saliency import SaliencyEvaluator
from monai_reshape.tasks import Findings
from monai_reshape.training import TrainingOutlines
from monai_reshape.transforms import LoadMammogram, LoadRadiograph, RandAugmentBatch
from tests.benchmarks.recipes import fold_of, print_table, read_sample

CHEST = ["Effusion", "Atelectasis", "Mass", "Pneumothorax"]
REPLICATES = 500


@dataclass(frozen=True)
class Trial:
    data: str = "nih"  # or mini-MIAS: mias for any lesion, and malignant
    # cam; head, a map head that only labels teach; outlines; or a localising network, narrow or backbone
    maps: str = "cam"
    backbone: str = "resnet18"
    size: str = "128"
    frozen: int = 0
    grid: int = 3
    epochs: int = 6
    batch: int = 32
    folds: int = 2

    @classmethod
    def parse(cls, trial):
        changes = dict(part.split("=") for part in trial.split(","))
        return cls(**{field: type(getattr(cls, field))(value) for field, value in changes.items()})

    @property
    def name(self):
        return ",".join(f"{k}={v}" for k, v in asdict(self).items() if v != getattr(Trial, k) or k in ("data", "maps"))

    @property
    def shape(self):
        return tuple(int(side) for side in (self.size.split("x") * 2)[:2])


def read_cohort(trial, folder):
    if trial.data == "nih":
        files, patients, labels = read_sample()
        labels = labels[CHEST + [name for name in labels if name not in CHEST and not trial.frozen]]
        read, lesions = LoadRadiograph(trial.shape, equalize=True, dynamic_window=True), "BBox_List_2017_256px.csv"
    else:
        source = Path(os.environ["MONAI_RESHAPE_SHARED"]) / "data" / "mini-mias"
        films = pd.read_csv(source / "lesions.csv").fillna({"severity": ""}).groupby("refnum")[["patient", "severity"]]
        films, name = films.max(), {"mias": "all", "malignant": "M"}[trial.data]
        files, patients = [source / "images" / f"{film}.jpg" for film in films.index], films["patient"].factorize()[0]
        labels = pd.DataFrame({name: films["severity"].isin(["M", "B"] if name == "all" else ["M"]).to_numpy(int)})
        read, lesions = LoadMammogram(trial.shape), "lesions.csv"
    images = labels.add_prefix("label of ").assign(image=[file.name for file in files], patient=patients, split="train")
    return Cohort(
        files[0].parent,
        images.assign(fold=fold_of(patients, trial.folds)),
        Findings(unit="image", findings=list(labels)),
        ImageCache(files, read, folder / "cache"),
        lesions=files[0].parents[1] / lesions,
        silent=True,
    )


def new_network(trial, outputs):
    if trial.maps in ("narrow", "backbone"):
        network = LocalizingClassifier(trial.backbone, outputs, 8, 32, 2, global_network=trial.maps)
    else:
        grid, map_head = trial.grid * trial.frozen, trial.maps != "cam"
        network = RadiographClassifier(trial.backbone, trial.shape, outputs, bool(trial.frozen), grid, None, map_head)
    return load_pretrained(network, "pretrained")


def fine_tune(trial, network, cohort, outlines, judged):
    """The loss, optimiser and augmentation of the bundles."""
    rows, labels = np.flatnonzero(cohort.within("train")), torch.tensor(cohort.labels)
    per_epoch, chest = len(rows) // trial.batch, trial.data == "nih"
    shared = {"false_alarm_weight": 0.5, "warmup_steps": trial.epochs * per_epoch // 2}
    if isinstance(network, LocalizingClassifier):
        loss = LocalizationLoss(**shared)
    else:
        weights = cohort.positive_weights(True)
        loss = AUCReshapingLoss(
            task="multilabel", num_labels=len(weights), pos_weight=weights, label_smoothing=0.1, **shared
        )
    taught = trial.maps in ("head", "outlines")
    loss = OutlineLoss(loss, weight=float(trial.maps == "outlines")) if taught else loss
    augmentation = RandAugmentBatch(0.5 * chest, 0.1, 10, 0.1, 0.05, *[0.1 * (not chest)] * 2).set_random_state(0)
    prepare, order = AugmentOnDevice(augmentation, outlines=outlines if taught else None), np.random.default_rng(0)
    optimizer = torch.optim.AdamW(network.parameters(), 1e-3, weight_decay=1e-2, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-3, total_steps=trial.epochs * per_epoch)
    for _ in range(trial.epochs):
        for batch in order.permutation(rows)[: per_epoch * trial.batch].reshape(per_epoch, -1):
            images, targets = prepare({"image": cohort.inputs.inputs(batch), "label": labels[batch], "index": batch})
            with torch.autocast("cpu", torch.bfloat16):
                found = network(images)
            optimizer.zero_grad()
            loss(found, targets).backward()
            optimizer.step()
            schedule.step()
    scoring, held_out = with_tta(network, "flip" if chest else "none").eval(), np.flatnonzero(~cohort.within("train"))
    with torch.no_grad():
        batches = (cohort.inputs.inputs(batch) for batch in np.array_split(held_out, 40))
        if trial.maps == "cam":
            return torch.cat(list(map(scoring, batches))), activation_maps(scoring, cohort, held_out, judged)
        return [torch.cat(parts) for parts in zip(*map(scoring.saliency, batches), strict=True)]


def activation_maps(network, cohort, rows, judged):
    """Each costs a backward pass, so make only the `judged` images' maps of the findings that are shown."""
    outputs = len(cohort.task.names)
    shown = torch.arange(outputs).clamp(max=len(CHEST) - 1)
    return [
        network.saliency(cohort.inputs.inputs([at]), lambda maps: maps[:, : len(CHEST)]).maps[0, shown]
        if at in judged
        else None
        for at in rows
    ]


@lru_cache(1)
def frozen_stages(trial, folder):
    """Each image's stages, in bfloat16 to save time and memory."""
    network, inputs = new_network(trial, 1).eval(), read_cohort(trial, folder).inputs
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        return [
            [stage.bfloat16() for stage in network.stage_features(inputs.inputs([at]))] for at in range(len(inputs))
        ]


@torch.no_grad()
def fit_frozen(trial, network, cohort, outlines, judged, folder):
    """As `jobs.fitting` does, but on kept stages, which stand in for the backbone's."""
    data = "nih" if trial.data == "nih" else "mias"
    kept = frozen_stages(replace(trial, data=data, maps="cam", grid=3, folds=2), folder)
    training, every = cohort.within("train"), np.arange(len(kept))

    def stages(batch):
        return [torch.cat(parts).float() for parts in zip(*(kept[at] for at in batch), strict=True)]

    def over(rows, method):
        for batch in np.array_split(rows, len(rows) // 16):
            network.stage_features = lambda images, batch=batch: stages(batch)
            yield method(cohort.inputs.inputs(batch))

    if network.map_head:
        masks = [outlines([at])[0] * (trial.maps == "outlines") for at in every]
        outlined = np.array([mask.flatten(1).any(1).numpy() for mask in masks])
        chosen = choose_examples(np.where(training[:, None], cohort.labels, -1), outlined)
        wanted = every[(chosen >= 0).any(1)]
        fit_maps(network.map_head, (Example(stages([at]), chosen[at], masks[at]) for at in wanted), trial.shape)
    features = torch.cat(list(over(every[training], network.features)))
    fit_head(network, features, cohort.labels[training], cohort.images["patient"][training], trial.maps == "outlines")
    if network.map_head:
        return [torch.cat(parts) for parts in zip(*over(every[~training], network.eval().saliency), strict=True)]
    logits = torch.cat(list(over(every[~training], network.eval())))
    del network.stage_features  # activation maps need the backbone itself
    return logits, activation_maps(network, cohort, every[~training], judged)


def run_trial(trial, folder):
    started, cohort = time.process_time(), read_cohort(trial, folder)
    outputs = len(cohort.task.names)
    judge, logits = SaliencyEvaluator(cohort, new_network(trial, outputs), Options()), np.zeros(cohort.labels.shape)
    # The chests are judged by their hit rates, which need no image without a box.
    judged = {index for rows in judge.rows.values() for index in rows} if trial.data == "nih" else range(len(logits))
    for number in range(trial.folds):
        torch.manual_seed(number)
        fold, network = cohort.fold(number), new_network(trial, outputs)
        parts = trial, network, fold, TrainingOutlines(judge.outlines, fold), judged
        held_out = np.flatnonzero(~fold.within("train"))
        logits[held_out], maps = fit_frozen(*parts, folder) if trial.frozen else fine_tune(*parts)
        for index, each in zip(held_out, maps, strict=True):
            if index in judged:
                judge.use(index, each.numpy())
    names = cohort.task.names[: len(CHEST)]
    found = {name: each["target"] for name, each in judge.results().results.items() if name in names}
    cases = {"logits": logits[:, : len(names)], "labels": cohort.labels[:, : len(names)]}
    content = {name: values.tolist() for name, values in cases.items()} | {
        "patients": cohort.images["patient"].tolist()
    }
    return content | {"trial": trial.name, "maps": found, "minutes": (time.process_time() - started) / 60}


def resampled(result):
    """Mean AUC and sensitivity at 95% specificity over the findings: as found, then in draws that all trials share."""
    logits, labels, patients = (np.array(result[name]) for name in ("logits", "labels", "patients"))
    count, every = patients.max() + 1, np.arange(len(patients))
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), REPLICATES)
    curves = (
        [stats.Roc(scores, truth) for scores, truth in zip(logits[rows].T, labels[rows].T, strict=True)]
        for rows in [every, *(every.repeat(draw[patients]) for draw in draws)]
    )
    return np.array([np.mean([(r.auc(), r.sensitivity_at(0.95).sensitivity) for r in rocs], 0) for rocs in curves])


def with_intervals(figures, sign=""):
    spans = zip(100 * figures[0], *np.percentile(100 * figures[1:], [2.5, 97.5], axis=0), strict=True)
    return [f"{value:{sign}.1f} ({low:.1f} to {high:.1f})" for value, low, high in spans]


def share(estimate):
    return "{:.0f} ({:.0f} to {:.0f})".format(*(100 * (estimate[key] or 0) for key in ("value", "low", "high")))


def map_cells(found, data):
    if data == "nih":
        return [share(each["hit_rate"]) + "*" * bool(each.get("beats_baseline")) for each in found]
    return [share(found[0]["hit_rate"]) + "*" * bool(found[0].get("beats_baseline")), share(found_at(found[0], 2))]


def print_fixed_points(draws=20):
    """One split's mean outline can be unlucky, so give a fixed point's hit rate over many, and at its very best."""
    files, patients, _ = read_sample()
    boxes = pd.read_csv(files[0].parents[1] / "BBox_List_2017_256px.csv").iloc[:, :6]
    patient_of, cells = dict(zip((file.stem for file in files), patients, strict=True)), []
    for finding in CHEST:
        masks = defaultdict(lambda: np.zeros((64, 64)))
        for name, _, *box in boxes[boxes["Finding Label"] == finding].itertuples(index=False):
            x, y, width, height = np.divide(box, 4)
            masks[Path(name).stem][round(y) : round(y + height), round(x) : round(x + width)] = 1
        own, masks, hits = [patient_of[name] for name in masks], np.array(list(masks.values())), 0
        for draw, fold in np.ndindex(draws, 5):
            held_out = np.random.default_rng(draw).permutation(patients.max() + 1)[own] % 5 == fold
            hits += masks[held_out].sum(0).flat[gaussian_filter(masks[~held_out].mean(0), 2).argmax()]
        cells.append([f"{100 * value:.0f}" for value in (hits / draws / len(masks), masks.mean(0).max())])
    names = [f"Chosen on other patients, mean of {draws} splits", "Chosen on the judged boxes"]
    print_table(["Fixed point", *CHEST], list(zip(names, *cells, strict=True)))


def print_run(run_dir, folder):
    """A cross-fitted run's hit rates: each image by its own fold's network, or by all if it is a test image."""
    predictor = load(run_dir, device="cpu").predictor
    trial, own = Trial(size=str(predictor.record.input_shape[1]), frozen=1, folds=5), predictor.cohort()
    fold_by_name = dict(zip((file.name for file in own.files), own.images["fold"], strict=True))
    networks = {fold: predictor._fold_network(fold) for fold in range(own.folds)} | {NO_FOLD: predictor.network}
    cohort, outputs = read_cohort(trial, folder), [own.task.names.index(name) for name in CHEST]
    patients = cohort.images["patient"].to_numpy()
    chose = np.random.default_rng(5).permutation(patients.max() + 1)[patients] % 2 == 0
    groups = {"All patients": np.ones_like(chose), "Those who chose the method": chose, "The others": ~chose}
    judges = {name: SaliencyEvaluator(cohort, predictor.network, Options()) for name in groups}
    for at in {index for rows in judges["All patients"].rows.values() for index in rows}:
        network = networks[fold_by_name[cohort.images.at[at, "image"]]]
        maps = network.saliency(cohort.inputs.inputs([at]), lambda maps: maps[:, outputs]).maps[0].numpy()
        for name in (name for name in groups if groups[name][at]):
            judges[name].use(at, maps)
    rows = []
    for name, judge in judges.items():
        found = [each["target"] for each in judge.results().results.values()]
        rows += [
            [name, *map_cells(found, "nih")],
            ["Their mean outline", *map_cells([each["baseline"] for each in found], "nih")],
        ]
    print_table([run_dir.name, *CHEST], rows)


def print_results(folder):
    """All in percent. A star marks a map that beats the baseline."""
    results = {Trial.parse((each := json.loads(path.read_text()))["trial"]): each for path in folder.glob("*.json")}
    figures = {trial: resampled(result) for trial, result in results.items()}
    for data in sorted({trial.data for trial in results}):
        rows, baselines = [], {}
        for trial in sorted((trial for trial in results if trial.data == data), key=lambda trial: trial.name):
            found, plain = list(results[trial]["maps"].values()), replace(trial, maps="cam")
            gains = (
                with_intervals(figures[trial] - figures[plain], "+") if plain in results and plain != trial else None
            )
            cells = [*map_cells(found, data), *with_intervals(figures[trial]), *(gains or ["", ""])]
            rows.append([f"`{trial.name}`", *cells, f"{results[trial]['minutes']:.1f}"])
            baselines[f"Mean outline, size={trial.size},folds={trial.folds}"] = [each["baseline"] for each in found]
        rows += [[name, *map_cells(found, data), *[""] * 5] for name, found in baselines.items()]
        header = [f"{name} hits" for name in CHEST] if data == "nih" else ["Hits", "Found at 2 false marks"]
        print_table(["Trial", *header, "AUC", "Sens@95", "AUC minus cam", "Sens@95 minus cam", "CPU minutes"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("trials", nargs="*", type=Trial.parse)
    parser.add_argument("--run", type=Path, help="judge this run of the NIH sample, such as deployed.py's default")
    options = parser.parse_args()
    torch.set_num_threads(1)
    for trial in options.trials:
        if not (path := options.folder / f"{trial.name.replace('/', '-')}.json").exists():
            path.write_text(json.dumps(run_trial(trial, options.folder)))
    if options.run:
        print_run(options.run, options.folder)
    print_results(options.folder)
    print_fixed_points()


if __name__ == "__main__":
    main()
