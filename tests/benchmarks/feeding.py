"""A warm epoch with augmentation, against MONAI's CacheDataset: python -m tests.benchmarks.feeding"""

from tests.benchmarks.timing import median_seconds, print_ratios, use_one_core

use_one_core()

import tempfile  # noqa: E402
from pathlib import Path  # noqa: E402

import numpy as np  # noqa: E402
import torch  # noqa: E402
from monai import transforms  # noqa: E402
from monai.data import CacheDataset, DataLoader, set_track_meta  # noqa: E402

from monai_reshape.data import AugmentOnDevice, BatchLoader, CachedImages, EpochSampler, ImageCache  # noqa: E402
from monai_reshape.transforms import RandAugmentBatch  # noqa: E402

BATCH = 32
WARP = {"degrees": 10, "zoom": 0.1, "shift": 0.05}


def compare(folder, count, side, warp):
    pixels = np.random.default_rng(0).random((1, side, side), dtype=np.float32)
    files, labels = [folder / str(number) for number in range(count)], np.arange(count) % 2
    for file in files:
        file.touch()
    cache = ImageCache(files, lambda _: pixels, folder / "cache", key=str(side))
    loader = BatchLoader(CachedImages(cache, labels), BATCH, EpochSampler(labels))
    prepare = AugmentOnDevice(RandAugmentBatch(**WARP if warp else {}))

    steps = [
        transforms.Lambdad("image", lambda _: torch.tensor(pixels)),
        transforms.EnsureTyped("image"),
        transforms.RandFlipd("image", 0.5, spatial_axis=1),
        transforms.RandScaleIntensityd("image", 0.1, prob=1),
    ]
    if warp:
        ranges = {"rotate_range": np.radians(10), "scale_range": (0.1, 0.1), "translate_range": (0.05 * side,) * 2}
        steps.append(transforms.RandAffined("image", (side, side), 1, padding_mode="zeros", cache_grid=True, **ranges))

    def stock(track_meta):
        set_track_meta(track_meta)
        items = [{"image": 0, "label": torch.tensor(label)} for label in labels]
        batches = DataLoader(
            CacheDataset(items, transforms.Compose(steps), progress=False), batch_size=BATCH, shuffle=True
        )

        def epoch():
            set_track_meta(track_meta)
            assert sum(len(batch["image"]) for batch in batches) == count

        return epoch

    def ours():
        assert sum(len(prepare(batch, "cpu")[0]) for batch in loader) == count

    contenders = {"ours": ours, "CacheDataset": stock(True), "CacheDataset, metadata off": stock(False)}
    work = f"{count:,} images of {side} px; flip, intensity{', affine' * warp}"
    print_ratios(work, median_seconds(contenders, repeats=3))


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        for count, side in ((1024, 256), (4096, 128)):
            for warp in (False, True):
                compare(Path(scratch), count, side, warp)
