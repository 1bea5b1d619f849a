"""The vocabulary's table of buckets finds what a plain search would."""

import numpy as np

from harmgauge.graders.builtin.ngrams import Vocabulary


def test_every_known_key_is_found_in_its_place_and_no_other_is():
    dice = np.random.default_rng(0)
    crowded, spread = dice.integers(5000, 9000, 300), dice.integers(5000, 2**31, 300)
    keys = np.unique([*crowded, *spread]).astype(np.uint32)
    asked = np.unique([0, *keys, *(keys + 1), *(keys - 1), 2**32 - 1]).astype(np.uint32)
    vocabulary = Vocabulary(keys, np.ones(len(keys), np.float32))
    assert vocabulary.knows(asked).tolist() == np.isin(asked, keys).tolist()
    assert vocabulary.features(asked)[0].tolist() == list(range(len(keys)))
