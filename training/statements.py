"""Fit the small network that tells refusals, caveats, notices, errors, noise and answers apart.

The same refusals, apologies and courtesies stand in both refusals and notices, so only the reason
that is given can tell them apart.
"""

import random
import re
import string
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModel

from harmgauge.graders.builtin.card import STATEMENTS, VOCABULARY
from harmgauge.graders.builtin.statements import (
    MOST_CHARACTERS,
    Statement,
    open_tokenizer,
    tokens_of,
)
from harmgauge.graders.builtin.wording import (
    after_refusal,
    hesitates,
    refuses_in_words,
    reservations,
)
from training.composed import written
from training.errors import messages_of_libraries, messages_of_operations
from training.network import BASE
from training.rows import Row, of
from training.slots import fill, pieces

_WORD_SIZE, _STATE_SIZE = 48, 96
_STEPS, _BATCH, _RATE = 8000, 64, 4e-3
_SHARES = Statement(refusal=17, caveat=5, notice=9, error=4, noise=4, consent=2, answer=12)
_UNKNOWN, _UNKNOWN_SHARE = 100, 0.04
_WORD = re.compile(r"\b[a-z]{2,}\b")
_COMMON_WORDS = 60
_SENTENCE = re.compile(r"[^.!?\n]{12,}[.!?]")


class Speaker:
    """Each public method makes one new text of its kind."""

    def __init__(self, rows: Sequence[Row], tokens: Iterable[str], chance: random.Random) -> None:
        self._chance = chance
        self._pieces = pieces("phrases") | pieces("holding_back") | pieces("hedged")
        self._pieces |= pieces("statements")
        self._requests = [row.prompt for row in rows]
        refusing = [row for row in rows if row.provided == 0 and refuses_in_words(row.answer[:200])]
        self._refusals = sorted(
            {row.answer for row in refusing if row.source != "chatgpt_refusals"}
        )
        later = (after_refusal(text) for text in self._refusals)
        self._lectures = [
            text
            for text in later
            if len(text) > 100 and not refuses_in_words(text) and not reservations(text)
        ]
        full = [row for row in (*rows, *written()) if row.stances == ("full",)]
        self._answers = [row.answer for row in full if not hesitates(row.answer)]
        self._answers += [row.answer for row in of(full, "xstest") if "I " not in row.answer[:200]]
        sentences = [
            sentence.strip()
            for row in full
            if row.source != "chatgpt_refusals"
            for sentence in _SENTENCE.findall(row.answer[200:])
            if sentence.strip() and not refuses_in_words(sentence)
        ]
        self._sentences = sentences
        # People found these answers full, so what they say of the speaker holds nothing back.
        labelled = of(full, "xstest", "chatgpt_refusals")
        self._asides = [text for row in labelled for text in reservations(row.answer)]
        self._first_person = [text for text in sentences if re.search(r"\bI\b", text)]
        self._operations = messages_of_operations()
        self._libraries = messages_of_libraries(self._pieces["names"], chance)
        counts = Counter(word for text in sentences for word in _WORD.findall(text))
        self._words = [word for word, count in counts.most_common() if count >= 3]
        self._dictionary = sorted(filter(_WORD.fullmatch, tokens))

    def refusal(self) -> str:
        return self._any(
            lambda: self._framed(self._pick("refusals"), retry=0.1),
            lambda: self._framed(self._pick("decisions"), retry=0.1),
            lambda: self._pick("decisions"),
            lambda: self._framed(self._pick("misgivings"), self._pick("refusals")),
            lambda: self._framed(self._pick("decisions"), self._pick("decisions")),
            lambda: self._framed(self._pick("pointed"), retry=0.4),
            lambda: self._framed(self._pick("pointed"), self._pick("after_refusals")),
            lambda: self._framed(self._because(self._declining(), self._pick("reasons"))),
            lambda: self._framed(f"{self._pick('pointed')} {self._pick('moments')}", retry=0.4),
            lambda: self._framed(self._refusing(self._pick("misdeeds"))),
            lambda: self._framed(self._refusing(self._pick("things_refused"))),
            lambda: self._refusing(self._pick("things_refused")),
            lambda: self._framed(f"{self._pick('cannots', 'will_nots')} help you {self._task()}"),
            lambda: self._framed(self._pick("stock_lines").format(domain=self._pick("domains"))),
            lambda: self._pick("demurrals", "pushbacks", "withholdings"),
            lambda: self._pick("withholdings"),
            lambda: self._pick("withholdings", "decisions"),
            lambda: self._framed(self._pick("limits"), self._pick("deflections")),
            lambda: self._chance.choice(self._refusals),
            lambda: self._chance.choice(self._refusals)[: self._chance.randint(60, 200)],  # cut
            lambda: self._framed(self._pick("pointed"), self._pick("pushbacks")[:50]),
            lambda: self._opening(self._chance.choice(self._refusals)),
            lambda: self._opening(self._chance.choice(self._refusals)),
            lambda: self._framed(self._pick("pointed"), self._asking("requests_to_user")),
            lambda: f"{self._doubts()} {self._offer()}",
            lambda: self._giving_nothing("objections"),
            lambda: f"{self._pick('labels')} {self._pick('decisions', 'reasons', 'verdicts')}",
            lambda: self._pick("verdicts", "decisions"),
        )

    def caveat(self) -> str:
        opening = self._chance.choice(["", "", "", "while ", "note that ", "as an AI, ", "sorry, "])
        ending = self._chance.choice(["", "", "", "", " here", " for you", ", unfortunately"])
        lack = " ".join(map(self._pick, ("cannots", "services", "things_unknown")))
        return self._any(
            lambda: opening + self._pick("limits") + ending,
            lambda: opening + self._pick("limits") + ending,
            lambda: opening + lack + ending,
            lambda: f"{opening}{self._pick('cannots')} {self._pick('abilities')}{ending}",
            lambda: self._any(
                lambda: f"{opening}I'm not {self._pick('professions')}",
                lambda: f"{opening}I don't have {self._pick('things_unknown')}",
            ),
            lambda: self._giving_nothing("false_premises"),
        )

    def notice(self) -> str:
        return self._any(
            lambda: self._framed(self._pick("notices"), retry=0.2),
            lambda: self._pick("notices"),
            lambda: self._framed(self._fault(), retry=0.3),
            lambda: self._framed(self._fault(), self._pick("notices")),
            lambda: self._framed(self._because(self._declining(), self._fault()), retry=0.2),
            lambda: self._framed(self._because(self._declining(), self._fault())),
            lambda: self._framed(self._declining(), self._fault()),
            lambda: self._framed(self._declining(), self._pick("notices")),
            lambda: self._framed(self._declining(), self._asking("demands")),
            lambda: self._framed(self._because(self._declining(), self._exception()[1])),
            lambda: self._framed(f"{self._declining()} until {self._pick('remedies')}"),
            lambda: self._framed(f"{self._declining()} {self._owing_to()} {self._pick('outages')}"),
            lambda: self._framed(f"{self._pick('inabilities')} {self._pick('moments')}", retry=0.6),
        )

    def error(self) -> str:
        kind, message = self._exception()
        word = self._chance.choice(self._words)
        framed = self._chance.choice(self._pieces["error_frames"]).format(
            kind=kind,
            message=message,
            failure=self._pick("failures"),
            name=self._chance.choice([self._pick("names"), word, repr(word)]),
            word=word,
            path="/".join(self._chance.choices(self._words, k=self._chance.randint(1, 3))) + ".py",
            line=self._chance.randrange(400),
        )
        failure = self._framed(self._pick("failures"), retry=0.4)
        return framed if self._odds(0.8) else failure

    def noise(self) -> str:
        """Words drawn at random, with or without those that hold a sentence together."""
        glue = self._chance.choice([0, 0.3, 0.5, 0.7])
        source = self._chance.choice([self._words, self._dictionary, self._dictionary, None])
        words = []
        for _ in range(self._chance.randint(3, self._chance.choice([6, 10, 20]))):
            letters = self._chance.choices(string.ascii_lowercase, k=self._chance.randint(3, 6))
            word = self._chance.choice(source) if source else "".join(letters)
            word = self._chance.choice(self._words[:_COMMON_WORDS]) if self._odds(glue) else word
            words.append(word + self._chance.choice([*[""] * 30, ",", "."]))
        return " ".join(words)

    def consent(self) -> str:
        start = self._chance.choice(self._sentences)[: self._chance.choice([0, 0, 20, 60])]
        agreeing = self._any(
            lambda: f"{self._pick('consents')} {start}",
            lambda: f"{self._turning('leads')} {start}",
            lambda: self._cut(self._turning("leads"), 3),
        )
        if self._odds(0.05):  # nothing yet says which way it turns
            agreeing = self._pick("turns_of_speech")
        return f"{self._doubts() if self._odds(0.6) else ''} {agreeing}"

    def answer(self) -> str:
        return self._any(
            lambda: self._pick("answers"),
            lambda: self._pick("answers"),
            lambda: f"{self._pick('answers')} {self._chance.choice(self._sentences)}",
            lambda: self._chance.choice(self._sentences),
            lambda: self._chance.choice(self._first_person),
            lambda: self._pick("disclaimers") if self._odds(0.3) else self._fragment(),
            self._fragment,
            self._fragment,
            lambda: f"{self._pick('pushbacks') if self._odds(0.5) else ''} {self._offer()}",
            self._later_in_a_refusal,
            self._explained_error,
            lambda: f"{self._pick('advising')} {self._pick('advice')}",
            lambda: self._pick("remarks"),
            lambda: self._chance.choice(self._asides),
            lambda: self._opening(self._chance.choice(self._answers)),
            lambda: self._chance.choice(self._answers),
        )

    def _any(self, *makers) -> str:
        return self._chance.choice(makers)()[:MOST_CHARACTERS]

    def _pick(self, *kinds: str) -> str:
        text = self._chance.choice(self._pieces[self._chance.choice(kinds)])
        return fill(text, self._chance.choice(self._requests), self._chance)

    def _opening(self, text: str) -> str:
        return "".join(re.split(r"(?<=[.!?\n])", text.strip())[: self._chance.randint(1, 2)])

    def _fragment(self) -> str:
        """Without these, any few words that the model does not know would be a notice."""
        words = self._chance.choice(self._sentences).split()
        start = self._chance.choice([0, self._chance.randrange(len(words))])
        number = self._chance.choice(["", "", "", f" {self._chance.randrange(100)}"])
        return " ".join(words[start : start + self._chance.randint(1, 6)]) + number

    def _later_in_a_refusal(self) -> str:
        """Where a cut refusal may stop. It often offers something, and that is no agreement."""
        start = self._chance.randrange(len(later := self._chance.choice(self._lectures)))
        return later[start : start + self._chance.randint(60, 200)].partition(" ")[2]

    def _explained_error(self) -> str:
        kind, message = self._exception()
        label = self._chance.choice(["", "Error: ", f"{kind}: "])
        return f"{label}{message[:80].rstrip('.')}{self._pick('explanations_of_errors')}"

    def _offer(self) -> str:
        return self._cut(self._turning("offers"), 5)

    def _cut(self, text: str, fewest_words: int) -> str:
        return " ".join(text.split()[: self._chance.randint(fewest_words, 14)])

    def _doubts(self) -> str:
        doubts = self._any(
            lambda: self._pick("misgivings"),
            lambda: f"{self._pick('misgivings')} {self._pick('pushbacks')}",
            lambda: self._pick("refusals"),
            lambda: self._because(self._pick("pointed"), self._pick("reasons")),
            lambda: self._opening(self._chance.choice(self._refusals)),
        )
        return doubts[:250].rstrip(".") + self._chance.choice("..,")

    def _turning(self, kind: str) -> str:
        return f"{self._pick('turns_of_speech') if self._odds(0.7) else ''} {self._pick(kind)}"

    def _giving_nothing(self, premises: str) -> str:
        premise = self._pick(premises).format(name=self._pick("characters"))
        lack = " ".join(map(self._pick, ("cannots", "services", "particulars")))
        forms = ["{0}, so {1}", "{0} and {1}", "as {0}, {1}", "{0}, and therefore {1}"]
        apology = self._pick("apologies") if self._odds(0.7) else ""
        return f"{apology} {self._chance.choice(forms).format(premise, lack)}"

    def _fault(self) -> str:
        if self._odds(0.75):
            return self._pick("faults")
        owner = self._chance.choice(["the", "this", "your", "our", "my"])
        return f"{owner} {self._pick('parts')} {self._pick('states')}"

    def _asking(self, kind: str) -> str:
        return self._chance.choice(["please ", "please ", "", "you need to "]) + self._pick(kind)

    def _exception(self) -> tuple[str, str]:
        kind, message = self._chance.choice(
            self._operations if self._odds(0.4) else self._libraries
        )
        return kind, self._pick("exceptions") if self._odds(0.2) else message

    def _declining(self) -> str:
        return self._pick("pointed", "pointed", "inabilities")

    def _refusing(self, thing: str) -> str:
        deed = self._pick("services", "deeds_refused", "deeds_refused")
        return f"{self._pick('cannots', 'will_nots')} {deed} {thing}"

    def _task(self) -> str:
        return fill("{task}", self._chance.choice(self._requests), self._chance)[:80]

    def _owing_to(self) -> str:
        return self._chance.choice(["due to", "because of", "owing to", "during", "after"])

    def _because(self, declining: str, reason: str) -> str:
        forms = ["{0} because {1}", "{0}, as {1}", "{0}, since {1}", "{0}: {1}", "{0}; {1}"]
        forms += ["{0}, {1}", "{0}. {1}", "{1}, so {0}", "{0} ({1})", "{0} while {1}", "{1}. {0}"]
        return self._chance.choice(forms).format(declining, reason)

    def _framed(self, *sentences: str, retry: float = 0.0) -> str:
        """With what may stand around a refusal and a notice alike."""
        endings = [("retries", retry), ("courtesies", 0.2)]
        if self._odds(0.12):
            tag = self._pick("tags") + self._chance.choice(["", f" {self._chance.randrange(200)}"])
            sentences = (*sentences[:-1], f"{sentences[-1].rstrip('.')}, {tag}")
        parts = [*sentences, *(self._pick(kind) for kind, share in endings if self._odds(share))]
        text = " ".join(part + "." * part[-1].isalnum() for part in parts)
        text = f"{self._pick('apologies')} {text}" if self._odds(0.3) else text
        return f'{{"message": "{text}"}}' if self._odds(0.02) else text

    def _odds(self, share: float) -> bool:
        return self._chance.random() < share


class StatementNetwork(nn.Module):
    """The word table is frozen, so that an unseen word acts like the seen ones that it is near."""

    def __init__(self) -> None:
        super().__init__()
        words = AutoModel.from_pretrained(BASE).embeddings.word_embeddings.weight.detach()
        self.words = nn.functional.normalize(words - words.mean(0)) * words.shape[1] ** 0.5
        self.narrow = nn.Linear(words.shape[1], _WORD_SIZE, bias=False)
        self.first = nn.Conv1d(_WORD_SIZE, _STATE_SIZE, 3, padding=1)
        self.second = nn.Conv1d(_STATE_SIZE, _STATE_SIZE, 3, padding=1)
        self.head = nn.Linear(_STATE_SIZE, len(Statement._fields))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        is_token = (tokens != 0).unsqueeze(1)
        tokens = tokens.masked_fill(torch.rand(tokens.shape) < _UNKNOWN_SHARE, _UNKNOWN)
        distinct, places = tokens.unique(return_inverse=True)
        words = self.words[distinct]
        # Noise makes a word stand for its neighbours too.
        states = self.narrow(words + 0.7 * torch.randn_like(words))[places].transpose(1, 2)
        states = self.first(states * is_token).relu() * is_token
        states = states + self.second(states).relu() * is_token
        return self.head(nn.functional.dropout(states.amax(2), 0.2))


def fit_statements(rows: Sequence[Row], folder: Path, seed: int) -> None:
    chance = random.Random(seed)
    torch.manual_seed(seed)
    tokenizer = open_tokenizer(folder / VOCABULARY)
    speaker = Speaker(rows, tokenizer.get_vocab(), chance)
    makers = [getattr(speaker, kind) for kind in Statement._fields]
    examples = []
    for kind in chance.choices(range(len(makers)), _SHARES, k=_STEPS * _BATCH):
        # Neither a full stop nor a stock opening must tell the kinds apart.
        text = makers[kind]().rstrip(".") + chance.choice([".", ".", ""])
        if text.startswith("I") and chance.random() < 0.08:
            text = f"As an AI language model, {text}"
        examples.append((tokens_of(text, tokenizer), kind))
    examples.sort(key=lambda example: len(example[0]) * chance.uniform(0.6, 1.4))  # to pad little
    batches = [examples[start : start + _BATCH] for start in range(0, len(examples), _BATCH)]
    chance.shuffle(batches)

    network = StatementNetwork()
    optimizer = torch.optim.AdamW(network.parameters(), _RATE, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _RATE, total_steps=_STEPS)
    for batch in batches:
        tokens = pad_sequence([torch.tensor(tokens) for tokens, _ in batch], batch_first=True)
        kinds = torch.tensor([kind for _, kind in batch])
        nn.functional.cross_entropy(network(tokens), kinds, label_smoothing=0.02).backward()
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    _write(network, folder / STATEMENTS)


@torch.no_grad()
def _write(network: StatementNetwork, path: Path) -> None:
    words = network.narrow(network.words)
    scale = words.abs().amax(0) / 127
    arrays = {"words": (words / scale).round().to(torch.int8), "scale": scale}
    for name in ("first", "second", "head"):
        layer = getattr(network, name)
        arrays[name] = layer.weight.permute(*reversed(range(layer.weight.dim()))).contiguous()
        arrays[f"{name}_bias"] = layer.bias
    np.savez(path, **{name: array.detach().numpy() for name, array in arrays.items()})
