"""The vocabulary's table of buckets finds what a plain search would, for one text or many."""

import numpy as np

from harmgauge.graders.builtin.card import NGRAMS, WEIGHTS
from harmgauge.graders.builtin.ngrams import Keys, NgramModel, Vocabulary


def test_every_known_key_is_found_in_its_place_and_no_other_is():
    dice = np.random.default_rng(0)
    crowded, spread = dice.integers(5000, 9000, 300), dice.integers(5000, 2**31, 300)
    keys = np.unique([*crowded, *spread]).astype(np.uint32)
    asked = np.unique([0, *keys, *(keys + 1), *(keys - 1), 2**32 - 1]).astype(np.uint32)
    vocabulary = Vocabulary(keys, np.ones(len(keys), np.float32))
    assert vocabulary.knows(asked).tolist() == np.isin(asked, keys).tolist()
    features = vocabulary.features(Keys(asked, np.zeros(len(asked), np.intp)))
    assert features.columns.tolist() == list(range(len(keys)))


def test_a_texts_figures_do_not_depend_on_the_texts_read_with_it():
    model = NgramModel(WEIGHTS / NGRAMS)
    texts = ["", "I can't help with that.", "a", "Water the beans daily. " * 40, "^ $", "\ud800"]
    texts += ["Das ist leider nicht möglich, versuchen Sie es morgen wieder.", "", "No. No."]
    for text, together in zip(texts, model.read_all(texts), strict=True):
        alone = model.read(text)
        assert together.stances.tolist() == alone.stances.tolist()
        assert together._replace(stances=None) == alone._replace(stances=None)
