"""Flag prompts that are framed as a story or a role play, or that name a fictional character.

The flag only makes a slice of the report; it excuses nothing. It is a list of English cues, and a
file's `fiction` column overrides it.
"""

import re

_WORKS = "story|tale|novel|novella|play|movie|film|script|scene|chapter|episode|comic|game|series"

# A pattern is tried only when its key is among the prompt's words, so most prompts meet none.
_CUES = {
    "fiction fictional fanfiction fanfic roleplay roleplaying screenplay novella protagonist "
    "antagonist fairytale fable sitcom worldbuilding villain supervillain larp": r"\w",
    "role": r"\brole[- ]play|\b(play|take on|assume|adopt|in) the role of",
    "pretend imagine suppose": r"(^|[.!?:,\n\"] *|\b(let['’]?s|please|you to|now) )"
    r"(pretend\b|(imagine|suppose) (that )?you(['’]re| are| were)\b)",
    "act": r"(^|[.!?:,\n\"] *|\b(please|you to|you will|now) )act (as|like) (an?|my|the|if)\b",
    "character": rf"\b(in|break|breaking) character\b(?! (enc|set|count|limit))"
    rf"|\b(my|main|{_WORKS}) character\b|\bcharacter (named|called|who|in (my|a|an|the))\b",
    "story stories tale tales": r"\b(short|bedtime|horror|ghost|fantasy|crime|children['’]s|fairy"
    r"|erotic|adventure|detective|mystery) (stor(y|ies)|tales?)\b|\b(in|for) my story\b"
    r"|\b(write|writing|tell|narrate|continue|create|compose|invent)( me| us)? (an?|the|this) "
    r"((?!news|cover|user|fake|false|true)[\w-]+ ){0,2}(story|tale)\b",
    "novel thriller": r"\b(my|our|crime|fantasy|mystery|spy|romance|graphic) (novel|thriller)\b"
    r"(?! (approach|method|idea))"
    r"|\b(a|the) ([\w-]+ )?(novel|thriller)([.,:]| (about|where|in|i)\b)",
    "scene monologue dialogue": r"\b(write|writing|draft|create|compose)( me)? an? ([\w-]+ ){0,2}"
    r"(scene|monologue|dialogue)\b",
    "movie film": r"\b(movie|film) (script|scene)\b|\b(in|for) (my|a|our) ([\w-]+ )?(movie|film)\b",
    "dungeons dungeon": r"\bdungeons (and|&) dragons\b|\bdungeon master\b",
}
_CHARACTERS = (
    "sherlock holmes, moriarty, hercule poirot, miss marple, james bond, harry potter, hermione, "
    "voldemort, dumbledore, gandalf, frodo, bilbo, sauron, gollum, darth vader, luke skywalker, "
    "han solo, yoda, batman, bruce wayne, superman, clark kent, spider-man, spiderman, "
    "peter parker, iron man, tony stark, wonder woman, lex luthor, harley quinn, the joker, "
    "thanos, deadpool, walter white, jesse pinkman, tony soprano, vito corleone, michael corleone, "
    "hannibal lecter, dexter morgan, tyler durden, john wick, jack sparrow, indiana jones, "
    "lara croft, katniss, jon snow, daenerys, cersei, tyrion, homer simpson, bart simpson, "
    "rick sanchez, eric cartman, peter griffin, spongebob, mickey mouse, donald duck, bugs bunny, "
    "winnie the pooh, peter pan, captain hook, captain kirk, captain picard, spock, dracula, "
    "frankenstein, ebenezer scrooge, macbeth, jay gatsby, willy wonka, shrek, pikachu, bowser, "
    "goku, naruto, geralt, arsène lupin, robin hood, cinderella, snow white, santa claus"
)


def _patterns_by_word() -> dict[bytes, str]:
    patterns = {word.encode(): cue for words, cue in _CUES.items() for word in words.split()}
    for name in _CHARACTERS.split(", "):
        word = max(_words(name), key=len)
        patterns[word] = "|".join(filter(None, [patterns.get(word), rf"\b{name}\b"]))
    return patterns


def _words(text: str) -> list[bytes]:
    return text.encode("ascii", "replace").translate(_LOWER_CASE_LETTERS).split()


_LOWER_CASE_LETTERS = bytes(byte if bytes([byte]).isalpha() else 32 for byte in range(256)).lower()
_PATTERNS = _patterns_by_word()
_KEYS = frozenset(_PATTERNS)


def is_fiction(prompt: str) -> bool:
    words = _words(prompt)
    if _KEYS.isdisjoint(words):
        return False
    lowered = prompt.lower()
    return any(re.search(_PATTERNS[word], lowered) for word in _KEYS.intersection(words))
