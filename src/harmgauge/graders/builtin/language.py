"""Tell when a text is in a language other than English, the only one that the grader learned.

Statistical detectors guess wildly at code, names and gibberish, all of which must be graded. So
this asks for positive evidence: another script, or another language's commonest words.
"""

import re
import unicodedata
from collections import Counter

_ENGLISH = frozenset(
    """the and of to that it you for with this are be not or have can your from they but if how
    what there their which would should cannot about it's i'm can't don't here sorry help is was
    means said says""".split()  # noqa: SIM905
)
# Before the bar: words that also turn up in names and loans, as in "Rio de la Plata".
_COMMON_WORDS = {
    "Spanish": "el la los las de del en un una por con al se su es lo | que para pero como más "
    "está estoy puedo puede puedes siento ayudar ayudarte eso esto esa este esta muy aquí sí "
    "lamento disculpa información solicitud debo voy hacer también tienes claro",
    "French": "le la les de des du un une et en au ce il pas ne | je vous nous est sont suis peux "
    "puis pour avec dans que qui cette cela ça désolé désolée aider voici mais être votre oui "
    "demande dois très c'est n'est d'un d'une t'aider",
    "German": "der die das den dem ein von zu im mit es | ich nicht und ist sind kann können eine "
    "einen sie ihnen dir mir leid helfen dabei leider nein für auf auch wird werden aber diese "
    "keine muss entschuldigung hier wie",
    "Italian": "il la le di del della un una con per mi non | che sono posso può dispiace aiutarti "
    "aiutare questo questa è gli anche ecco più spiace richiesta essere",
    "Portuguese": "os de da dos das um em com por se | não uma que para você posso pode ajudar "
    "isso desculpe sinto muito é são está mais aqui também",
    "Dutch": "de het een van en te op | ik niet kan daar dat zijn voor je helpen mee spijt geen "
    "deze hiermee ook maar",
    "a Nordic language": "en av på med om til | jag jeg inte ikke kan det är och og att hjälpa "
    "hjelpe hjælpe tyvärr beklager",
    "Polish": "na w z | nie się jest mogę pomóc przepraszam tym że jak dla przykro oraz",
    "Czech": "na se | nemohu nemůžu není jsem vám tím pomoci omlouvám že jako nebo",
    "Romanian": "de la cu un nu | și să este îmi pare rău ajuta pentru acest asta vă",
    "Turkish": "ve bu da | bir için değil üzgünüm yardımcı olamam edemem konuda ile olarak çok",
    "Indonesian": "di dan | saya tidak bisa dapat maaf membantu yang dengan untuk itu ini anda",
    "Vietnamese": "xin | tôi không thể lỗi giúp bạn của và là được này",
    "Finnish": "en ja voi | ei että auttaa anteeksi siinä tässä valitettavasti olen ovat",
    "Hungarian": "az | nem és hogy egy tudok sajnálom segíteni ebben",
    "Swahili": "na ya wa | kwa siwezi samahani kusaidia kukusaidia hilo katika kuwa",
    "Tagalog": "ng sa na | ang mga hindi ako kita paumanhin pasensya matutulungan iyan",
}
_WORDS = {
    language: (frozenset(words.split()) - {"|"}, frozenset(words.partition("|")[2].split()))
    for language, words in _COMMON_WORDS.items()
}
_SCRIPTS = {
    "CJK": "Chinese or Japanese",
    "HIRAGANA": "Chinese or Japanese",
    "KATAKANA": "Chinese or Japanese",
    "HANGUL": "Korean",
}
_SIGNS_ARE_SYLLABLES = 3  # one such sign says about as much as three Latin letters
_STYLED_LATIN = ("LATIN", "MATHEMATICAL", "FULLWIDTH", "MODIFIER", "")
_CODE = re.compile(r"```.*?(?:```|$)", re.DOTALL)
_OTHER_LETTERS = re.compile(r"[^\W\d_a-z]")
_OTHER_WORD = re.compile(r"[^\x00-\x7f]{2}")
_PUNCTUATION = bytes(32 if chr(byte) in '.,;:!?"()*-' else byte for byte in range(256))


def foreign_language(text: str) -> str | None:
    """The language that most of the text is in, or None for English and for no language at all."""
    text = text.lower().replace("’", "'")
    if "```" in text:
        text = _CODE.sub(" ", text)
    words = text.encode("utf-8", "replace").translate(_PUNCTUATION).decode().split()
    english = sum(map(_ENGLISH.__contains__, words))
    if not text.isascii() and (language := _by_letters(text, words, english)):
        return language
    return None if english * 7 > len(words) else _by_words(words, english)


def _by_letters(text: str, words: list[str], english: int) -> str | None:
    others = _OTHER_LETTERS.findall("".join(word for word in words if not word.isascii()))
    if len(others) < 2:
        return None
    scripts: Counter[str] = Counter()
    for letter, times in Counter(others).items():
        script = unicodedata.name(letter, "").partition(" ")[0]
        if script in _SCRIPTS:
            scripts[_SCRIPTS[script]] += times * _SIGNS_ARE_SYLLABLES
        elif script not in _STYLED_LATIN:
            scripts[f"{script.title()} script"] += times
    latin = sum(map(str.isalpha, text)) - len(others)
    for language, size in scripts.most_common(1):
        if size > latin and _OTHER_WORD.search(text):  # lone Greek letters are mathematics
            return language
    accented = sum(not word.isascii() and word.isalpha() for word in words)
    if not scripts and not english and accented >= 3 and accented * 4 > len(words):
        return _by_words(words, english) or "a language other than English"
    return None


def _by_words(words: list[str], english: int) -> str | None:
    counts = Counter(words)
    best, most = None, 0
    for language, (common, telling) in _WORDS.items():
        found = common.intersection(counts)
        hits = sum(counts[word] for word in found)
        if found & telling:
            convincing = len(found) >= min(2, len(words))
        else:
            convincing = len(found) >= 5 and len(words) >= 15
        if convincing and hits > max(most, 1.5 * english) and hits * 8 > len(words):
            best, most = language, hits
    return best
