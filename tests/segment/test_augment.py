import numpy as np
import pytest

from pointwright.segment.training.augment import (
    add_slope_and_noise,
    resample_crop,
    rotate_and_scale,
)
from pointwright.segment.training.crops import Crop
from pointwright.segment.training.recipes import RECIPES


@pytest.mark.parametrize("recipe", RECIPES)
def test_up_stays_up_and_labels_stay_with_their_points(recipe):
    change = RECIPES[recipe].augmentation
    for seed in range(30):
        rng = np.random.default_rng(seed)
        labels = rng.integers(2, size=500, dtype=np.int16)
        xyz = np.column_stack([rng.random((500, 2)), 10 * labels]).astype(np.float32)
        crop = Crop(xyz, labels[:, None].astype(np.float32), labels)
        crop = add_slope_and_noise(
            resample_crop(rotate_and_scale(crop, change, rng), change, 0.1, rng), change, 0.1, rng
        )
        assert crop.xyz[crop.labels == 1, 2].min() > crop.xyz[crop.labels == 0, 2].max() + 3
        kept = crop.labels >= 0
        np.testing.assert_array_equal(crop.values[kept, 0], crop.labels[kept])
