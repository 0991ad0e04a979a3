import numpy as np
import pytest
import torch
from ignite.engine import Engine
from monai.data import DataLoader, MetaTensor
from monai.engines import SupervisedEvaluator

from monai_reshape.errors import InputError
from monai_reshape.metrics.froc import FROC
from tests.ranks import run_on_ranks
from tests.stats.detection.oracles import MISSED, slow_figure

RATES = (0, 0.5, 2)
LESIONS, ELSEWHERE = [[2, 10], [10, 2]], [[2, 2], [10, 10], [14, 18]]


def make_images(count=11):
    """Return heat maps, masks, and for each image its false scores, lesion scores and weights."""
    rng = np.random.default_rng(0)
    heat_maps, masks, cases = torch.zeros(count, 1, 16, 20), torch.zeros(count, 1, 16, 20), []
    for image in range(count):
        false = rng.integers(1, 9, rng.integers(4)).tolist()
        true = [MISSED if score < 3 else score for score in rng.integers(1, 12, image % 3).tolist()]
        for (row, column), score in [*zip(ELSEWHERE, false, strict=False), *zip(LESIONS, true, strict=False)]:
            heat_maps[image, 0, row, column] = max(score, 0)
        for row, column in LESIONS[: len(true)]:
            masks[image, 0, row - 1 : row + 2, column - 1 : column + 2] = 1
        cases.append((false, true, [1] * len(true)))
    return heat_maps, masks, cases


HEAT_MAPS, MASKS, CASES = make_images()


def expected():
    false, true = (np.array([score for case in CASES for score in case[field]]) for field in (0, 1))
    found = {
        f"sensitivity_at_{rate:g}": max(
            (true >= t).mean() for t in range(1, 13) if (false >= t).sum() <= rate * len(CASES)
        )
        for rate in RATES
    }
    return {"mean_sensitivity": np.mean(list(found.values())), **found, "wAFROC": slow_figure(CASES, "wAFROC")}


def around(points):
    points = torch.tensor(points).reshape(-1, 2)
    return torch.cat([points - 1, points + 2], dim=1).float()


def box_predictions(box_key="boxes", score_key="scores"):
    predictions = []
    for false, true, _ in CASES:
        marks = [*zip(ELSEWHERE, false, strict=False), *zip(LESIONS, true, strict=False)]
        points, scores = ([mark[field] for mark in marks if mark[1] > MISSED] for field in (0, 1))
        predictions.append({box_key: around(points), score_key: torch.tensor(scores, dtype=torch.float32)})
    return predictions


def measure(y_pred, y, **options):
    metric = FROC(RATES, figures=["wAFROC"], **options)
    metric.update((y_pred, y))
    return metric.compute()


BOXES = [around(LESIONS[: len(case[1])]) for case in CASES]
POINTS = [{"points": LESIONS[: len(case[1])], "radii": [2] * len(case[1])} for case in CASES]


def padded(value):
    return torch.nn.utils.rnn.pad_sequence(BOXES, batch_first=True, padding_value=value)


FORMS = {
    "heat maps, masks": (HEAT_MAPS, MASKS, {}),
    "bfloat16 with gradients": (MetaTensor(HEAT_MAPS.bfloat16().requires_grad_()), MetaTensor(MASKS.bool()), {}),
    "lists of images": (list(HEAT_MAPS), list(MASKS), {}),
    "a second channel": (torch.cat([-HEAT_MAPS, HEAT_MAPS], 1), torch.cat([1 - MASKS, MASKS], 1), {"channel": 1}),
    "volumes": (HEAT_MAPS[..., None], MASKS[..., None], {}),
    "coarse maps, masks": (HEAT_MAPS, MASKS.repeat_interleave(2, 2).repeat_interleave(3, 3), {}),
    "coarse maps, boxes": (HEAT_MAPS, [4 * boxes for boxes in BOXES], {"image_shape": (64, 80)}),
    "boxes padded with NaN": (HEAT_MAPS, padded(torch.nan), {}),
    "collated boxes padded with -1": (HEAT_MAPS, {"boxes": padded(-1)}, {}),
    "torchvision's boxes": (box_predictions(), [{"boxes": boxes} for boxes in BOXES], {"min_overlap": 0.9}),
    "MONAI's boxes": (box_predictions("box", "label_scores"), [{"box": boxes} for boxes in BOXES], {}),
    "radii": (box_predictions(), POINTS, {}),
    "millimetres": (HEAT_MAPS, [{**target, "spacing": [0.1, 0.1]} for target in POINTS], {"radius": 0.2}),
    "radius around boxes": (HEAT_MAPS, BOXES, {"radius": 1, "spacing": 0.5}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_input_gives_the_counted_result(form):
    y_pred, y, options = FORMS[form]
    assert measure(y_pred, y, **options) == pytest.approx(expected())


def test_ignored_regions_keep_their_own_size():
    marks = [{"points": [[0, 0], [50, 50]], "scores": [1, 2]}, {"points": [], "scores": []}]
    targets = [{"points": [[0, 0]]}, {"points": []}]
    assert measure(marks, targets, radius=2)["sensitivity_at_0"] == 0
    targets[0]["ignored"] = [[45, 45, 90, 90]]
    assert measure(marks, targets, radius=2)["sensitivity_at_0"] == 1


def test_weights_follow_their_boxes_past_the_padding():
    marks = [{"points": [[1, 1]], "scores": [1]}, {"points": [[1, 1]], "scores": [0]}]
    targets = [{"boxes": [[0, 0, 0, 0], [0, 0, 2, 2], [5, 5, 7, 7]], "weights": [0, 3, 1]}, {"boxes": []}]
    assert measure(marks, targets)["wAFROC"] == 0.75


@pytest.mark.parametrize("decollate", [True, False])
def test_it_is_a_key_metric_of_monais_evaluator(decollate):
    data = [{"image": image, "label": mask} for image, mask in zip(HEAT_MAPS, MASKS, strict=True)]
    evaluator = SupervisedEvaluator(
        "cpu",
        DataLoader(data, batch_size=4),
        torch.nn.Identity(),
        key_val_metric={"froc": FROC(RATES)},
        decollate=decollate,
    )
    evaluator.run()
    assert evaluator.state.best_metric == pytest.approx(expected()["mean_sensitivity"])
    assert evaluator.state.metrics["froc_sensitivity_at_0.5"] == pytest.approx(expected()["sensitivity_at_0.5"])


def on_unequal_shards(rank):
    results = []
    for split in (3, 0):
        metric, shard = FROC(RATES, figures=["wAFROC"]), [slice(split), slice(split, None)][rank]
        for batch in zip(HEAT_MAPS[shard].split(2), MASKS[shard].split(2), strict=True):
            metric.update(batch)
        results.append(metric.compute())
    return results


def test_unequal_and_empty_shards_give_exactly_the_result_of_one_process():
    assert run_on_ranks(on_unequal_shards) == [[measure(HEAT_MAPS, MASKS)] * 2] * 2


def test_a_new_epoch_forgets_the_last():
    engine = Engine(lambda engine, batch: batch)
    FROC(RATES).attach(engine, "froc")
    engine.run([(HEAT_MAPS, MASKS)])
    assert engine.run([(MASKS, MASKS)]).metrics["froc"] == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: FROC(radius=1, min_overlap=0.5), "not both"),
        (lambda: FROC(min_overlap=50), "at most 1"),
        (lambda: FROC(figures=["JAFROC"]), "must be one of"),
        (lambda: FROC(peaks={"max_peaks": 0}), "at least 1"),
        (lambda: measure(HEAT_MAPS, MASKS[:2]), "11 images but targets for 2"),
        (lambda: measure(HEAT_MAPS[:, 0], MASKS), "channels, rows, columns"),
        (lambda: measure(HEAT_MAPS.repeat(1, 2, 1, 1), MASKS), "channel="),
        (lambda: measure(HEAT_MAPS * torch.nan, MASKS), "finite"),
        (lambda: measure(HEAT_MAPS, [4 * boxes for boxes in BOXES]), "give image_shape"),
        (lambda: measure([{"boxes": boxes} for boxes in BOXES], BOXES), "needs 'scores'"),
        (lambda: measure(HEAT_MAPS[:1], [{"points": [[1, 1]]}]), "need 'radii'"),
        (lambda: measure(HEAT_MAPS, MASKS * 0), "has a lesion"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
