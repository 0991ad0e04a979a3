import numpy as np
import pytest
import torch

from monai_reshape.transforms.augment import RandAugmentBatch

IMAGES = torch.rand(200, 1, 6, 8, generator=torch.Generator().manual_seed(0)) / 2 + 0.1


@pytest.mark.parametrize("degrees", [0, 1e-6])
def test_each_image_gets_its_own_flip_and_gain(degrees):
    before = IMAGES.clone()
    augmented = RandAugmentBatch(flip=0.3, intensity=0.2, degrees=degrees).set_random_state(0)(IMAGES)
    gains = augmented.sum((1, 2, 3), keepdim=True) / IMAGES.sum((1, 2, 3), keepdim=True)
    same, flipped = ((augmented - gains * x).abs().amax((1, 2, 3)) < 1e-4 for x in (IMAGES, IMAGES.flip(-1)))
    assert (same ^ flipped).all()
    assert flipped.float().mean() == pytest.approx(0.3, abs=0.1)
    assert (gains.min(), gains.max()) == pytest.approx((0.8, 1.2), abs=0.02)
    assert torch.equal(IMAGES, before)


def test_rotation_keeps_distances_on_an_oblong_image():
    images = torch.zeros(50, 1, 61, 101)
    images[:, :, 29:32, 69:72] = 1
    turned = RandAugmentBatch(flip=0, intensity=0, degrees=90).set_random_state(0)(images)[:, 0].numpy()
    down, across = ((turned * axis).sum((1, 2)) / turned.sum((1, 2)) for axis in np.mgrid[-30:31, -50:51])
    assert np.hypot(down, across) == pytest.approx(20, abs=0.2)
    assert np.ptp(np.degrees(np.arctan2(down, across))) > 150


def test_the_seed_decides_the_draws():
    first, again, other = (RandAugmentBatch(zoom=0.1, shift=0.1).set_random_state(s)(IMAGES) for s in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
