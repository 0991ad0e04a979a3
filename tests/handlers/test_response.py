import numpy as np
import pandas as pd
import pytest
import torch
from monai.engines import SupervisedEvaluator, SupervisedTrainer
from monai.networks.nets import DenseNet121
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn
from torch.utils.data import DataLoader

from monai_reshape.errors import InputError
from monai_reshape.handlers import ImageResponseCollector, ResponseScoreHandler, response
from monai_reshape.networks.averaging import Ensemble, FlipAveraged
from monai_reshape.response import FeatureRecorder, ImageResponse, extract_features, response_scores
from monai_reshape.stats import roc_auc
from tests.ranks import run_on_ranks

COUNT, WRONG = 120, 24


def problem():
    """Images whose top half says the class; the first labels are flipped."""
    torch.manual_seed(0)
    truth = torch.arange(COUNT) % 2
    images = 0.7 * torch.rand(COUNT, 1, 6, 6)
    images[:, :, :3] += 0.25 * truth[:, None, None, None]
    labels = torch.where(torch.arange(COUNT) < WRONG, 1 - truth, truth)
    items = [{"image": images[i], "label": labels[i], "index": i} for i in range(COUNT)]
    return nn.Sequential(nn.Flatten(), nn.Linear(36, 64), nn.ReLU(), nn.Linear(64, 2)), items, images, labels


def train(network, loader, handlers, epochs):
    optimizer = torch.optim.Adam(network.parameters(), 0.01)
    SupervisedTrainer("cpu", epochs, loader, network, optimizer, nn.CrossEntropyLoss(), train_handlers=handlers).run()


def evaluated(network, items, runs=1, **options):
    handler = ResponseScoreHandler(network, **options)
    evaluator = SupervisedEvaluator("cpu", DataLoader(items, 16), network, val_handlers=[handler])
    for epoch in range(1, runs + 1):
        evaluator.run(epoch)
    return handler.table().sort_values("index")


def test_a_trainer_ranks_the_wrong_labels_first_and_learns_as_it_would(tmp_path):
    (network, items, _, _), (plain, *_) = problem(), problem()
    names = [f"=image {index}" for index in range(COUNT)]
    handler = ResponseScoreHandler(
        network, tmp_path / "ranks.csv", names=names, log_dir=tmp_path, dataset=items, epochs=3
    )
    for model, handlers in ((network, [handler]), (plain, [])):
        torch.manual_seed(1)
        train(model, DataLoader(items, 16, shuffle=True), handlers, epochs=5)
    torch.testing.assert_close(network.state_dict(), plain.state_dict(), rtol=0, atol=0)
    table = pd.read_csv(tmp_path / "ranks.csv")
    assert table["rank"].is_monotonic_increasing and table["image"][0].endswith(f"=image {table['index'][0]}")
    assert roc_auc(-table["rank"], table["index"] < WRONG) > 0.97
    assert handler.state_dict()["sums"][0, 0] == pytest.approx(1 + 1 / 2 + 1 / 3)
    assert EventAccumulator(str(tmp_path)).Reload().Tags()["images"] == ["response/doubtful_labels"]
    assert not any(module._forward_hooks for module in network.modules())


def test_an_image_drawn_many_times_does_not_confirm_its_own_label():
    network, items, _, _ = problem()
    handler = ResponseScoreHandler(network)
    train(network, DataLoader(items + items[:1] * 60, 16, shuffle=True), [handler], epochs=1)
    assert handler.table().set_index("index")["rank"][0] < 0.3


@pytest.mark.parametrize("labelled", [True, False])
def test_an_evaluator_gives_the_functions_scores_afresh_each_run(labelled):
    network, items, images, labels = problem()
    expected = response_scores(network, images, images, labels if labelled else None)
    np.testing.assert_allclose(evaluated(network, items, runs=2, labels=labelled)["score"], expected, atol=1e-4)


@pytest.mark.parametrize("shuffled", [True, False])
def test_large_sets_are_judged_in_blocks(shuffled, monkeypatch):
    monkeypatch.setattr(response, "BLOCK", 45)
    network, items, _, _ = problem()
    order = np.random.default_rng(0).permutation(COUNT) if shuffled else np.argsort([item["label"] for item in items])
    table = evaluated(network, [items[index] for index in order], shuffled=shuffled)
    assert len(table) == COUNT and roc_auc(-table["rank"], table["index"] < WRONG) > 0.85


def on_unequal_shards(rank):
    response.BLOCK = 45
    network, items, _, _ = problem()
    return evaluated(network, [items[:100], items[100:]][rank])["score"].to_numpy()


def test_ranks_with_unequal_shards_agree_with_one_process(monkeypatch):
    monkeypatch.setattr(response, "BLOCK", 45)
    expected = evaluated(*problem()[:2])["score"]
    for scores in run_on_ranks(on_unequal_shards, 2):
        np.testing.assert_allclose(scores, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda item: {"image": item["image"], "label": item["label"]}, "'index'"),
        (lambda item: {"image": item["image"], "index": item["index"]}, "no 'label'"),
        (lambda item: item | {"label": item["image"]}, "pass labels=False"),
    ],
)
def test_batches_that_cannot_be_ranked(change, message):
    network, items, _, _ = problem()
    with pytest.raises(InputError, match=message):
        evaluated(network, list(map(change, items)))


def test_a_network_without_readable_layers_is_an_error_unless_optional(tmp_path, capsys):
    network, items = nn.LayerNorm(6), problem()[1]
    with pytest.raises(InputError, match="no convolutional or dense layer"):
        evaluated(network, items)
    assert evaluated(network, items, optional=True, path=tmp_path / "ranks.csv").empty
    assert capsys.readouterr().out.count("no response scores") == 1 and not list(tmp_path.iterdir())


@pytest.mark.parametrize("width", [1, 2])
def test_masked_labels_are_not_taken_for_wrong_ones(width):
    network, items, _, labels = problem()
    rows = torch.stack([labels, 1 - labels], 1)[:, :width].float()
    rows[-30:, 0], rows[-10:] = -1, -1
    table = evaluated(network, [item | {"label": row} for item, row in zip(items, rows, strict=True)])
    assert roc_auc(-table["rank"], table["index"] < WRONG) > 0.97
    assert (table["score"][table["index"] >= COUNT - 10] == 0).all()


class OwnModule(nn.Module):
    """Uses a layer twice, overwrites its input, and returns (N,)."""

    def __init__(self):
        super().__init__()
        self.conv, self.out = nn.Conv2d(1, 1, 3, padding=1), nn.LazyLinear(1)

    def forward(self, images):
        return self.out(input=self.conv(self.conv(images).relu_()).flatten(1))[:, 0]


@pytest.mark.parametrize(
    "build", [OwnModule, lambda: DenseNet121(spatial_dims=2, in_channels=1, out_channels=2, block_config=(1, 1))]
)
@pytest.mark.parametrize("wrap", [FlipAveraged, lambda network: Ensemble([network, FlipAveraged(network)])])
def test_other_peoples_networks_can_be_averaged_and_read(build, wrap):
    _, items, images, _ = problem()
    images = images.repeat(1, 1, 3, 3)
    items = [item | {"image": image} for item, image in zip(items, images, strict=True)]
    network = build().eval()
    network(images)
    alone, averaged = (evaluated(each, items)["score"] for each in (network, wrap(network)))
    np.testing.assert_allclose(averaged, alone, atol=1e-5)
    scorer = ImageResponse.fit(extract_features(FeatureRecorder(wrap(network)), images[:60]).features)[0]
    collector = ImageResponseCollector(wrap(network))
    collector.use(scorer)
    SupervisedEvaluator("cpu", DataLoader(items[60:], 16), wrap(network), val_handlers=[collector]).run()
    expected = response_scores(network, images[60:], images[:60])
    np.testing.assert_allclose(list(collector.gathered().values()), expected, rtol=1e-3)
    with pytest.raises(InputError, match="gives no maps"):
        wrap(network).saliency(images)
