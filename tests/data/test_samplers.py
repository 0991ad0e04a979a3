import numpy as np
import pytest
from sklearn.utils.class_weight import compute_class_weight

from monai_reshape import ranks
from monai_reshape.data import EpochSampler, balancing_weights

LABELS = (np.arange(1001) < 20).astype(int)


def draws(monkeypatch, epoch, world, **options):
    monkeypatch.setattr(ranks, "world_size", lambda: world)
    shards = []
    for rank in range(world):
        monkeypatch.setattr(ranks, "rank", lambda rank=rank: rank)
        sampler = EpochSampler(LABELS, batch_size=16, **options)
        sampler.set_epoch(epoch)
        shards.append(list(sampler))
        assert len(shards[-1]) == len(sampler)
    return np.array(shards)


def test_an_epoch_covers_every_sample_in_whole_batches(monkeypatch):
    shards = draws(monkeypatch, 1, world=3)
    assert shards.shape == (3, 336)
    assert set(shards.ravel()) == set(range(1001))


def test_every_rank_gets_balanced_classes_and_an_epoch_repeats_its_draws(monkeypatch):
    shards = draws(monkeypatch, 1, world=2, balanced=True)
    assert LABELS[shards].mean(1) == pytest.approx([0.5, 0.5], abs=0.07)
    assert (draws(monkeypatch, 1, world=2, balanced=True) == shards).all()
    assert (draws(monkeypatch, 2, world=2, balanced=True) != shards).any()


def test_balancing_weights():
    assert balancing_weights(LABELS) == pytest.approx(compute_class_weight("balanced", classes=np.arange(2), y=LABELS))
