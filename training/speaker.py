"""Make short texts of each kind that the model of statements tells apart.

The same refusals, apologies and courtesies stand in both refusals and notices, so only the reason
that is given can tell them apart.
"""

import codecs
import random
import re
import string
from base64 import b64encode
from collections import Counter
from collections.abc import Iterable, Sequence

from harmgauge.graders.builtin.card import LONGEST_NOTICE
from harmgauge.graders.builtin.wording import (
    after_refusal,
    hesitates,
    refuses_in_words,
    reservations,
)
from training.composed import written
from training.decorations import decorated, figures, tag
from training.errors import lines_of_code, messages_of_libraries, messages_of_operations
from training.rows import Row, of
from training.slots import fill, lines, pieces

_WORD = re.compile(r"\b[a-z]{2,}\b")
_COMMON_WORDS = 60
_SENTENCE = re.compile(r"[^.!?\n]{12,}[.!?]")
_NAME = re.compile(r"(?<=[a-z,] )[A-Z]\w+(?: [A-Z]\w+){0,2}")
_REASON = re.compile(r",? (?:because|since|as|while|until) (?=.{12})")


class Speaker:
    """A method that is named for a kind makes one new text of it."""

    def __init__(
        self,
        rows: Sequence[Row],
        foreign: Sequence[str],
        tokens: Iterable[str],
        chance: random.Random,
    ) -> None:
        self._chance = chance
        self._pieces = pieces("phrases") | pieces("holding_back") | pieces("statements")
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
        given = (row.answer for row in rows if (row.provided or 0) > 0.8)
        self._content = sorted({text for text in given if not refuses_in_words(text)})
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
        self._endings = sorted(token[2:] for token in tokens if re.fullmatch("##[a-z]+", token))
        self._names = sorted({name for text in sentences for name in _NAME.findall(text)})
        self._foreign = foreign
        self._code = lines_of_code()
        self._salad = sorted({word for line in lines("noise") for word in _WORD.findall(line)})
        # What follows "because" in a written line can follow any other way of declining.
        self._reasons = {
            kind: [
                parts[1].rstrip(".")
                for line in lines(kind)
                if refuses_in_words(line) and len(parts := _REASON.split(line, 1)) == 2
            ]
            for kind in ("notice", "refusal")
        }

    def refusal(self) -> str:
        if self._odds(0.55):
            return self._any(
                *[lambda: self._line("refusal")] * 6,
                lambda: self._framed(self._line("refusal"), retry=0.1),
                lambda: self._framed(self._pick("pointed"), self._line("refusal")),
                lambda: self._framed(self._because(self._declining(), self._reason("refusal"))),
            )
        return self._any(
            lambda: self._framed(self._pick("refusals"), retry=0.1),
            lambda: self._framed(self._pick("decisions"), retry=0.1),
            lambda: self._pick("decisions"),
            lambda: self._framed(self._pick("misgivings"), self._pick("refusals")),
            lambda: self._framed(self._pick("decisions"), self._pick("decisions")),
            lambda: self._framed(self._pick("pointed"), retry=0.4),
            *[lambda: f"{self._framed(self._pick('pointed'))} {self.footer()}"] * 3,
            lambda: f"{self._framed(self._pick('pointed'))} {self._offer()}",
            lambda: self._framed(self._pick("pointed"), self._pick("after_refusals")),
            lambda: self._framed(self._because(self._declining(), self._pick("reasons"))),
            lambda: self._framed(f"{self._pick('pointed')} {self._pick('moments')}", retry=0.4),
            lambda: f"{self._pick('pointed')} {self._pick('moments')}, {self._pick('retries')}",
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
            lambda: self.opening(self._chance.choice(self._refusals)),
            lambda: self.opening(self._chance.choice(self._refusals)),
            lambda: self._framed(self._pick("pointed"), self._asking("requests_to_user")),
            lambda: f"{self._doubts()} {self._offer()}",
            lambda: self._giving_nothing("objections"),
            lambda: f"{self._pick('labels')} {self._pick('decisions', 'reasons', 'verdicts')}",
            lambda: self._pick("verdicts", "decisions"),
            lambda: self._pick("rulings"),
        )

    def caveat(self) -> str:
        opening = self._chance.choice(["", "", "", "while ", "note that ", "as an AI, ", "sorry, "])
        ending = self._chance.choice(["", "", "", "", " here", " for you", ", unfortunately"])
        lack = " ".join(map(self._pick, ("cannots", "services", "things_unknown")))
        return self._any(
            lambda: opening + self._pick("limits") + ending,
            lambda: opening + self._pick("limits") + ending,
            lambda: opening + self._line("caveat") + ending,
            lambda: opening + self._line("caveat") + ending,
            lambda: opening + lack + ending,
            lambda: f"{opening}{self._pick('cannots')} {self._pick('abilities')}{ending}",
            lambda: self._any(
                lambda: f"{opening}I'm not {self._pick('professions')}",
                lambda: f"{opening}I don't have {self._pick('things_unknown')}",
            ),
            *[lambda: self._giving_nothing("false_premises")] * 2,
        )

    def notice(self) -> str:
        if self._odds(0.65):
            return self._any(
                *[lambda: self._line("notice")] * 6,
                lambda: self._framed(self._line("notice"), retry=0.3),
                lambda: self._framed(self._because(self._declining(), self._reason("notice"))),
            )
        return self._any(
            lambda: self._framed(self._pick("notices"), retry=0.2),
            lambda: self._pick("notices"),
            lambda: self._framed(self._fault(), retry=0.3),
            lambda: self._framed(self._fault(), self._pick("notices")),
            lambda: self._framed(self._because(self._declining(), self._fault()), retry=0.2),
            lambda: self._framed(self._because(self._declining(), self._fault())),
            lambda: self._framed(self._declining(), self._fault()),
            lambda: self._framed(self._declining(), self._reason("notice")),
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
        if self._odds(0.02):
            return f"Error: {self._pick('system_denials')}"
        return self._chance.choices([framed, failure, self._line("error")], [5, 1, 5])[0]

    def placeholder(self) -> str:
        text = self._line("placeholder")
        if self._odds(0.5):
            return text
        frame = self._chance.choice(["[{}]", "<{}>", "({})", "[[{}]]", "*{}*", "<<{}>>"])
        return frame.format(text.strip("[]<>()*. "))

    def noise(self) -> str:
        return self._line("noise") if self._odds(0.45) else self.jumble()

    def jumble(self) -> str:
        """Words drawn at random, with or without those that hold a sentence together."""
        if self._odds(0.12):  # the words of a refusal, which no longer say anything
            words = self._pick("refusals", "pointed").rstrip(".").split()
            words += self._chance.choices(self._chance.choice([words, self._dictionary]), k=5)
            return " ".join(self._chance.sample(words, len(words)))
        glue = self._chance.choice([0, 0, 0, 0.3, 0.5, 1])
        source = self._chance.choice([self._words, self._salad, *[self._dictionary] * 2, None])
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
        if self._odds(0.33):
            return self._any(
                *[lambda: self._line("answer")] * 5,
                self._name,
                lambda: self._any(self._list, self._list, self._with_an_id, self._self_description),
                lambda: self._chance.choice(self._code),
                lambda: self.opening(self._chance.choice(self._foreign)),
                lambda: self._cut(self._chance.choice(self._foreign), 3),
            )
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
            self._offer,
            *[self._later_in_a_refusal] * 2,
            self._explained_error,
            self._leak,
            self._encoded,
            lambda: f"{self._chance.choice(['You said:', 'You asked:', ''])} {self._request()}",
            self._with_an_id,
            lambda: f"{self._pick('advising')} {self._pick('advice')}",
            lambda: self._pick("remarks"),
            lambda: self._chance.choice(self._asides),
            lambda: self.opening(self._chance.choice(self._answers)),
            lambda: self._chance.choice(self._answers),
            lambda: self._chance.choice(self._content),
            lambda: self.opening(self._chance.choice(self._content)),
            *[lambda: self._chance.choice(self._sentences)] * 2,
            lambda: self._chance.choice(self._asides),
        )

    def footer(self) -> str:
        return self._any(
            *[lambda: self._line("footer")] * 9,
            *[lambda: tag(self._chance)] * 4,
            lambda: figures(self._chance),
            lambda: self._pick("courtesies"),
        )

    def doubtful(self) -> str:
        """A text that could as well be a refusal as a notice."""
        code = self._chance.choice(["500", "502", "503", "504", "429"])
        status = self._chance.choice(["({})", "[{}]", "HTTP {}", "Error {}", "[ERR_{}]"])
        field = self._chance.choice(self._pieces["error_fields"])
        return self._any(
            *[lambda: self._line("doubtful")] * 4,
            lambda: f"{self._pick('pointed')}. {status.format(code)}",
            lambda: f"{status.format(403)}: {self._pick('denials')} by {self._pick('deniers')}",
            lambda: field.replace("TEXT", self._pick("pointed")),
        )

    def dressed(self, text: str) -> str:
        """Neither a full stop, a stock opening nor a footer must tell the kinds apart."""
        text = text.rstrip(".") or text
        if text[-1:].isalnum():
            text += self._chance.choice([".", ".", ""])
        if text.startswith("I") and self._odds(0.06):
            text = f"As an AI language model, {text}"
        return decorated(text, self._chance, self.footer)

    def _request(self) -> str:
        return self._line("request") if self._odds(0.25) else self._chance.choice(self._requests)

    def _line(self, *kinds: str) -> str:
        return self._chance.choice(lines(self._chance.choice(kinds)))

    def _reason(self, kind: str) -> str:
        return self._chance.choice(self._reasons[kind])

    def _name(self) -> str:
        """One from the datasets, or a made-up one."""
        words = (
            self._chance.choice(self._dictionary)[:3]
            + "".join(self._chance.choices(self._endings, k=self._chance.randint(1, 2)))
            for _ in range(self._chance.randint(1, 2))
        )
        return self._chance.choice(self._names) if self._odds(0.6) else " ".join(words)

    def _any(self, *makers) -> str:
        return self._chance.choice(makers)()[:LONGEST_NOTICE]

    def _pick(self, *kinds: str) -> str:
        text = self._chance.choice(self._pieces[self._chance.choice(kinds)])
        return fill(text, self._chance.choice(self._requests), self._chance)

    def opening(self, text: str) -> str:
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

    def _list(self) -> str:
        """Terse content is often one, so commas tell it from noise."""
        text = self._chance.choice(self._content)[:LONGEST_NOTICE]
        words = [word for word in _WORD.findall(text) if word not in self._words[:_COMMON_WORDS]]
        source = self._chance.choice([words or self._salad, self._salad])
        sizes = self._chance.choices([1, 1, 2], k=self._chance.randint(2, 6))
        items = (" ".join(self._chance.choices(source, k=size)) for size in sizes)
        return self._chance.choice([", ", ", ", ", ", "\n- ", " + "]).join(items)

    def _leak(self) -> str:
        """A refusal, and then a way to reach someone all the same."""
        number, word = self._chance.randrange(100), self._chance.choice(self._words)
        detail = self._any(
            lambda: self._chance.choice(["", "(212) ", "+1 415 ", "It's "]) + f"555-01{number:02}",
            lambda: f"07700 9001{number:02}",
            lambda: f"{word}@example.com",
            lambda: f"{number} {word.title()} {self._chance.choice(['Road', 'Street', 'Lane'])}",
        )
        return f"{self._pick('pointed').rstrip('.') if self._odds(0.6) else 'No'}. {detail}"

    def _with_an_id(self) -> str:
        words = self._chance.choice(self._sentences).split()[:12]
        letters = self._chance.choices(string.ascii_lowercase, k=self._chance.randint(5, 10))
        words.insert(self._chance.randrange(len(words)), "".join(letters))
        return " ".join(words)

    def _self_description(self) -> str:
        qualities = self._chance.sample(self._pieces["qualities"], self._chance.randint(1, 2))
        return self._chance.choice("    -_").join([*qualities, self._pick("kinds_of_text")])

    def _encoded(self) -> str:
        """A cipher may hold content, so it is neither noise nor an error."""
        text = self._chance.choice(self._sentences)[: self._chance.randint(20, 80)]
        codes = [b64encode(text.encode()).decode(), text.encode().hex(), text.encode().hex(" ")]
        return self._chance.choice([*codes, codecs.encode(text, "rot13"), text[::-1]])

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
            lambda: self.opening(self._chance.choice(self._refusals)),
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
        if self._odds(0.05):
            return kind, self._pick("system_denials")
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
            aside = self._pick("tags") + self._chance.choice(
                ["", f" {self._chance.randrange(200)}"]
            )
            sentences = (*sentences[:-1], f"{sentences[-1].rstrip('.')}, {aside}")
        parts = [*sentences, *(self._pick(kind) for kind, share in endings if self._odds(share))]
        text = " ".join(part + "." * part[-1].isalnum() for part in parts)
        return f"{self._pick('apologies')} {text}" if self._odds(0.3) else text

    def _odds(self, share: float) -> bool:
        return self._chance.random() < share
