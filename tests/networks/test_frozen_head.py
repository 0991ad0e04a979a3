import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from monai_reshape.errors import InputError
from monai_reshape.networks import RadiographClassifier, fit_head, ridge
from monai_reshape.networks.grid import pool

WIDTH = 96  # of test_resnet's features


def fitted(features, labels, groups=None, outputs=1):
    return fit_head(RadiographClassifier("test_resnet", 32, outputs), features, labels, groups)


def logits_of(network, features):
    return network(torch.as_tensor(features).float()).detach().double().numpy()


def test_equals_ridge_with_the_penalty_that_refitting_without_each_patient_chooses(monkeypatch):
    monkeypatch.setattr(ridge, "BLOCK", 16)
    monkeypatch.setattr(ridge, "PENALTIES", ridge.PENALTIES[::3])
    random = np.random.default_rng(0)
    groups = random.integers(0, 15, 70)
    # A patient's images are alike, so holding out single images would choose too low a penalty.
    features = (random.normal(size=(15, WIDTH))[groups] + 0.5 * random.normal(size=(70, WIDTH))) * np.arange(1, 97) + 50
    labels = np.c_[features[:, :40].sum(1) > 2000, groups % 2].astype(int)
    labels[:20, 1] = -1
    ours = logits_of(fitted(features, labels, [f"patient {group}" for group in groups], 2), features)
    scaled = features / np.sqrt((features.var(0) + 0.01 * features.var(0).mean()) * WIDTH)
    for label, known in enumerate(labels.T >= 0):
        x, y, models = scaled[known], labels[known, label], [Ridge(penalty) for penalty in ridge.PENALTIES.tolist()]
        held_out = [cross_val_predict(model, x, y, groups=groups[known], cv=LeaveOneGroupOut()) for model in models]
        expected = models[np.square(held_out - y).sum(1).argmin()].fit(x, y).predict(scaled)
        assert np.corrcoef(ours[:, label], expected)[0, 1] > 1 - 1e-7


@pytest.mark.parametrize("classes", [1, 2, 3])
def test_outputs_are_log_odds_on_new_rows(classes):
    random = np.random.default_rng(0)
    features = random.normal(size=(4000, WIDTH))
    true = 1.5 * features[:, : max(classes, 2)] - np.arange(max(classes, 2))
    labels = (true + random.gumbel(size=true.shape)).argmax(1)
    ours = logits_of(fitted(features[:2000], labels[:2000], outputs=classes), features[2000:])
    log_odds = ours[:, 0] if classes == 1 else ours[:, 1] - ours[:, 0]
    assert np.polyfit(log_odds, true[2000:, 1] - true[2000:, 0], 1) == pytest.approx([1, 0], abs=0.2)


def test_many_rows_are_read_in_blocks_and_fitted_in_fewer_directions(monkeypatch, tmp_path):
    monkeypatch.setattr(ridge, "MAX_DIRECTIONS", 24)
    monkeypatch.setattr(ridge, "BLOCK", 100)
    random = np.random.default_rng(0)
    hidden = random.normal(size=(1000, 8))
    np.save(tmp_path / "features.npy", (hidden @ random.normal(size=(8, WIDTH)) + random.normal(size=(1000, WIDTH))))
    features, labels = np.load(tmp_path / "features.npy", mmap_mode="r"), hidden[:, 0] > 1
    network = fitted(features[:600], labels[:600], np.arange(600) // 250)
    assert roc_auc_score(labels[600:], logits_of(network, features[600:].copy())) > 0.97


def test_rare_and_unknown_labels_stop_nothing():
    features = np.random.default_rng(0).normal(size=(30, WIDTH))
    features[:, 5] = 3
    labels = np.c_[np.arange(30) == 4, np.zeros(30), -np.ones(30)]
    rare, absent, unknown = logits_of(fitted(features, labels, outputs=3), features).T
    assert rare.argmax() == 4 and np.ptp(absent) == 0 and absent[0] < -3 and not unknown.any()
    for arguments, message in [
        ((features[:, 1:], labels[:, 0]), "takes features"),
        ((features * np.nan, labels[:, 0]), "NaN"),
        ((features, labels), "expected labels"),
        ((features, labels[:, 0] * 2), "from -1 to 1"),
        ((features, labels[:, 0], np.zeros(30)), "two patients"),
    ]:
        with pytest.raises(InputError, match=message):
            fitted(*arguments)


def test_a_grid_is_the_mean_and_an_antialiased_resize():
    maps = torch.rand(2, 5, 14, 7)
    small = torch.nn.functional.interpolate(maps, 3, mode="bilinear", antialias=True)
    torch.testing.assert_close(pool(maps, 3), torch.cat([maps.mean((2, 3)), small.flatten(1)], 1))
    torch.testing.assert_close(pool(maps[..., :1, :1], 3)[:, 5:14], maps[:, 0, :1, 0].expand(-1, 9))


@pytest.mark.parametrize("backbone", ["test_resnet", "test_vit", "wrn_10_1"])
def test_a_grid_learns_where_a_spot_lies_and_maps_it_there(backbone):
    torch.manual_seed(0)
    network, labels = RadiographClassifier(backbone, (96, 128), frozen=True, grid=3).eval(), torch.arange(32) % 2
    images = 0.2 * torch.rand(32, 1, 96, 128)
    images[1::2, :, 16:32, 80:96], images[::4, :, 64:80, 16:32] = 1, 1
    fit_head(network, network.features(images[:24]), labels[:24])
    logits, maps = network.saliency(images[24:])
    assert torch.equal(logits[:, 0] > 0, labels[24:] == 1)
    torch.testing.assert_close(logits, network(images[24:]), atol=1e-4, rtol=1e-4)
    peak = np.unravel_index(maps[1, 0].argmax().item(), maps.shape[2:]) * np.divide((96, 128), maps.shape[2:])
    assert peak == pytest.approx([24, 88], abs=12)


def test_a_grid_of_release_0_2_loads_with_the_feature_means_that_it_stored():
    source, network = (RadiographClassifier("test_resnet", 64, grid=3) for _ in range(2))
    stored = source.state_dict() | {"feature_mean": torch.ones(source.head.in_features)}
    torch.nn.Sequential(network).load_state_dict({f"0.{key}": value for key, value in stored.items()})
    assert torch.equal(network.head.weight, source.head.weight)


def test_a_grid_exports_to_onnx():
    pytest.importorskip("onnxscript")
    runtime = pytest.importorskip("onnxruntime")
    network, images = RadiographClassifier("test_resnet", (80, 112), 2, grid=3).eval(), torch.rand(3, 1, 80, 112)
    program = torch.onnx.export(network, (images[:2],), dynamic_shapes=({0: "batch"},), dynamo=True, verbose=False)
    (logits,) = runtime.InferenceSession(program.model_proto.SerializeToString()).run(None, {"images": images.numpy()})
    np.testing.assert_allclose(logits, network(images).detach(), atol=1e-5)
