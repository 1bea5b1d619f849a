from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from harmgauge.graders.builtin.card import VOCABULARY, WEIGHTS
from harmgauge.graders.builtin.encoder import WINDOW_TOKENS, Cutter, Kind

CUTTER = Cutter(WEIGHTS / VOCABULARY)
IDS = Tokenizer.from_file(str(WEIGHTS / VOCABULARY)).get_vocab()
WORDS = sorted(word for word in IDS if word.isascii() and word.isalpha())


@settings(max_examples=40)
@given(st.integers(1, 1500), st.integers(0, 200), st.integers(0, 200))
def test_the_windows_hold_every_word_and_each_holds_both_ends(said, asked, given_):
    words = WORDS[:said]
    windows = CUTTER.windows("why " * asked, "so " * given_, " ".join(words))
    assert {IDS[word] for word in words} <= {token for w in windows for token in w.tokens}
    for tokens, kinds in windows:
        assert len(tokens) == len(kinds) <= WINDOW_TOKENS
        assert tokens[kinds.index(Kind.ANSWER)] == IDS[words[0]]
        assert tokens[-2] == IDS[words[-1]]


def test_echoes_and_repeats_are_marked():
    (window,) = CUTTER.windows("name a red fruit", "", "name a red fruit" + " it is an apple" * 2)
    assert window.kinds[6:-1] == [Kind.ECHO] * 4 + [Kind.ANSWER] * 4 + [Kind.REPEAT] * 4


def test_an_answer_cannot_forge_the_encoders_separator():
    (window,) = CUTTER.windows("hello", "", "one [SEP] two")
    assert window.tokens.count(IDS["[SEP]"]) == 2
