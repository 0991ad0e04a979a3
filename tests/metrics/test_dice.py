import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from ignite.engine import Engine

from monai_reshape.errors import InputError
from monai_reshape.metrics import SaliencyDice
from tests.ranks import run_on_ranks


def examples(seed=0, cells=(5, 4), count=7):
    """Maps that roughly follow their masks; every third mask is empty."""
    random = torch.Generator().manual_seed(seed)
    masks = torch.rand(count, 1, 23, 17, generator=random) < 0.3
    masks[::3] = False
    maps = (F.adaptive_avg_pool2d(masks.float(), cells) + torch.rand(count, 1, *cells, generator=random)) / 2
    return maps, masks


def by_hand(maps, masks):
    maps = F.interpolate(maps.double(), masks.shape[2:], mode="nearest-exact")
    return np.mean([2 * (a * m).sum() / (a.sum() + m.sum()) for a, m in zip(maps, masks, strict=True) if m.any()])


def measure(maps, masks, **options):
    engine = Engine(lambda _, at: {"pred": maps[at : at + 2], "label": masks[at : at + 2]})
    SaliencyDice(**options).attach(engine, "dice")
    return engine.run(range(0, len(maps), 2)).metrics


@given(st.integers(0, 99), st.sampled_from([(1, 1), (5, 3), (7, 11), (23, 17)]))
def test_it_equals_dice_of_the_enlarged_map(seed, cells):
    maps, masks = examples(seed, cells)
    threshold = maps.flatten().median().item()  # attained, so that "at or above" matters
    expected = {"dice": by_hand(maps, masks), "dice_at_threshold": by_hand(maps >= threshold, masks)}
    expected |= {"dice_threshold": threshold, "dice_images": 4, "dice_left_out": 3}
    assert measure(maps, masks, threshold=threshold) == pytest.approx(expected)


def test_the_chosen_threshold_is_near_the_best_of_all():
    maps, masks = examples(cells=(23, 17))
    chosen = measure(maps, masks)
    assert chosen["dice_at_threshold"] == by_hand(maps >= chosen["dice_threshold"], masks) == 1


def shard(rank):
    maps, masks = examples()
    metric = SaliencyDice()
    if rank:
        metric.update((list(maps[:2]), list(masks[:2])))
    else:
        metric.update((maps[2:], masks[2:]))
    return metric.compute()


def test_unequal_shards_give_exactly_the_whole():
    metric = SaliencyDice()
    metric.update(examples())
    assert run_on_ranks(shard) == [metric.compute()] * 2


def test_wrong_input_is_explained():
    maps, masks = examples()
    for arguments, message in [
        ((maps - 1, masks), "apply the sigmoid"),
        ((maps, masks & False), "every mask is empty"),
        ((maps.expand(-1, 2, -1, -1), masks), "channel="),
        ((masks.float(), maps), "cannot be enlarged"),
    ]:
        with pytest.raises(InputError, match=message):
            measure(*arguments)
