"""Naming how two inputs differ."""

import numpy as np
import pytest

from graphlens.programs.calls.transforms import transform

PIXELS = np.random.default_rng(0).integers(0, 256, (1, 3, 12, 16), np.uint8)
IMAGE = PIXELS.astype(np.float32) / 255
MEAN, DEVIATION = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[:, :, None, None]
NORMALISED = (IMAGE - MEAN) / DEVIATION
IMAGENET = "mean [0.485, 0.456, 0.406] and deviation [0.229, 0.224, 0.225]"
TOKENS = np.array([[101, 7, 8, 9, 102], [101, 5, 102, 0, 0]])
CASES = {
    "bgr": (IMAGE, IMAGE[:, ::-1], ["channels reversed"]),
    "larger": (IMAGE, IMAGE * 255, ["is 255 times larger"]),
    "smaller": (IMAGE, IMAGE / 255, ["is 255 times smaller"]),
    "offset": (IMAGE, IMAGE - 0.5, ["is smaller by 0.5"]),
    "signed": (IMAGE, IMAGE * 2 - 1, ["mean 0.5 and deviation 0.5"]),
    "normalised": (IMAGE, NORMALISED, [f"b = (a - mean) / deviation, with {IMAGENET}"]),
    "not normalised": (NORMALISED, IMAGE, [f"a = (b - mean) / deviation, with {IMAGENET}"]),
    "bgr, then normalised": (NORMALISED, (IMAGE[:, ::-1] - MEAN) / DEVIATION, ["channels reversed", "per channel"]),
    "last": (IMAGE, IMAGE.transpose(0, 2, 3, 1), ["channels last"]),
    "first": (IMAGE.transpose(0, 2, 3, 1), IMAGE, ["channels first"]),
    "poured": (IMAGE, IMAGE.transpose(0, 2, 3, 1).reshape(IMAGE.shape), ["channels last in memory"]),
    "mirrored": (IMAGE, IMAGE[..., ::-1], ["reversed along axis 3"]),
    "half": (IMAGE, IMAGE.astype(np.float16), ["is float16, not float32"]),
    "opencv": (IMAGE, PIXELS.transpose(0, 2, 3, 1)[..., ::-1], ["uint8", "channels last", "reversed", "255 times"]),
    "left": (TOKENS, [[101, 7, 8, 9, 102], [0, 0, 101, 5, 102]], ["padding on the left, and a's is on the right"]),
    "left mask": ([[1, 1, 1, 0, 0]], [[0, 0, 1, 1, 1]], ["padding on the left"]),
    "other pad": (TOKENS, np.where(TOKENS, TOKENS, 1), ["padded with 1, and a's with 0"]),
    "longer": (TOKENS, np.pad(TOKENS, [(0, 0), (0, 3)]), ["padded to a length of 8, and a's to 5"]),
    "no start": (TOKENS[:1], TOKENS[:1, 1:], ["lacks the special token 101 at the start"]),
    "no ends": (TOKENS, [[7, 8, 9], [5, 0, 0]], ["lacks the special tokens 101 at the start and 102 at the end"]),
    "extra": ([7, 8, 9], [1, 7, 8, 9], ["extra special token 1 at the start"]),
    "cut": (np.arange(3, 20), np.arange(3, 9), ["only the first 6 of a's 17"]),
    "positions": ([[0, 1, 2]], [[1, 2, 3]], ["is larger by 1"]),
}


@pytest.mark.parametrize("case", CASES)
def test_the_transform_is_named_and_nothing_else(case):
    a, b, expected = CASES[case]
    steps = transform(np.array(a), np.array(b))
    assert len(steps) == len(expected) and all(words in step for words, step in zip(expected, steps, strict=True)), (
        steps
    )


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (IMAGE, np.random.default_rng(1).random(IMAGE.shape, np.float32)),
        (IMAGE, IMAGE**2),
        (IMAGE, np.zeros_like(IMAGE)),
        (IMAGE, np.where(np.arange(IMAGE.size).reshape(IMAGE.shape) == 9, np.nan, IMAGE * 255)),
        (IMAGE, IMAGE[..., ::2]),
        ([[17]], [[34]]),
        ([[7, 8, 9]], [[7, 8, 4]]),
    ],
)
def test_unrelated_values_get_no_name(a, b):
    assert transform(np.array(a), np.array(b)) is None
