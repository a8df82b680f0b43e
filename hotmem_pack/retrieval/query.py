"""A query in plain words as terms to look up. Nothing that a user types is syntax."""

import unicodedata
from typing import NamedTuple

from ..errors import UsageError
from ..mount.fulltext import runs, spaced
from .mount_view import storable

MAX_QUERY_CHARACTERS = 10_000
_PREFIX_LETTERS = 5
_LONG_RUN = 16
# From this length, a word is also sought with and without the German ending "en".
_LONG_WORD = 8
# Words that frame a question. They count only in a query that has no others.
_FILLER = """
a about an and any are as at be been but by can could did do does for from had has have how i if
in into is it its me my of on or our s should so t than that the their them then there these they
this those to us was we were what when where which who whom why will with would you your
aber als am auf aus bei das dem den der des ein eine einem einen einer es fur ich im ist mit oder
sich sind und von wann warum welche welcher wenn wer wie wir wird wo zu zum zur
а в во где для же за и из или к как какие какой когда кто ли мы на о об от по почему с такое у
что это я
"""
_RUSSIAN_ENDINGS = ("ами", "ями", "ого", "его", "ому", "ему", "ыми", "ими", "ать", "ять", "ить")
_RUSSIAN_SHORT_ENDINGS = ("ов", "ев", "ам", "ям", "ах", "ях", "ом", "ем", "ых", "их", "ым", "им")


class Term(NamedTuple):
    """`expression` finds the term in a full-text index."""

    text: str
    expression: str
    is_unspaced: bool = False


class Query(NamedTuple):
    """`words` are all that was typed, in order; `terms` are what is looked up."""

    text: str
    words: list[str]
    terms: list[Term]


class _Separators(dict[int, int]):
    """For `str.translate`: all but letters, digits and their marks becomes a space."""

    def __missing__(self, code: int) -> int:
        self[code] = code if unicodedata.category(chr(code))[0] in "LNM" else ord(" ")
        return self[code]


_SEPARATORS = _Separators()


def words_of(text: str) -> list[str]:
    """The words of a text. A run of an unspaced script is one word."""
    text = unicodedata.normalize("NFC", text).translate(_SEPARATORS)
    return (text if text.isascii() else " ".join(runs(text))).split()


def fold(text: str) -> str:
    """Text without case and accents, for comparing."""
    if text.isascii():
        return text.lower()
    parts = unicodedata.normalize("NFKD", text.casefold())
    return "".join(part for part in parts if not "\u0300" <= part <= "\u036f")


_FILLER_WORDS = frozenset(fold(_FILLER).split())


def phrase(text: str) -> str:
    """An expression for these words in a row."""
    text = text.replace('"', " ").replace("\0", " ")
    return f'"{text if text.isascii() else spaced(text)}"'


def parse(text: str) -> Query:
    if len(text) > MAX_QUERY_CHARACTERS:
        raise UsageError(f"the query is over {MAX_QUERY_CHARACTERS:,} characters; shorten it")
    words = words_of(text)
    telling = [word for word in words if fold(word) not in _FILLER_WORDS] or words
    terms = {term.text.lower(): term for word in telling for term in _terms(word)}
    return Query(storable(text.strip()), words, list(terms.values()))


def _terms(word: str) -> list[Term]:
    if not word.isascii() and len(runs(word)) > 1:
        # Where its words end is unknown, so each pair of characters counts, and so does the whole.
        pairs = [word[start : start + 2] for start in range(len(word) - 1)]
        return [Term(part, phrase(part), is_unspaced=True) for part in [word[:_LONG_RUN], *pairs]]
    # The index knows English stems and ignores Latin accents, but none of these other forms.
    stem = _russian_stem(word.lower())
    forms = [stem or word, (stem or word).replace("ё", "е").replace("ß", "ss")]
    if not stem and len(word) >= _LONG_WORD and word.isalpha():
        forms.append(word[:-2] if word.endswith("en") else f"{word.removesuffix('e')}en")
    options = " OR ".join(phrase(form) + "*" * bool(stem) for form in dict.fromkeys(forms))
    return [Term(word, f"({options})")]


def as_prefix(term: Term) -> Term | None:
    """The term as the start of a longer word, where it is long enough to mean something."""
    is_telling = len(term.text) >= _PREFIX_LETTERS and term.text.isalpha() and not term.is_unspaced
    return Term(term.text, f"{phrase(term.text)}*") if is_telling else None


def _russian_stem(word: str) -> str | None:
    """What the inflected forms of a Cyrillic word start with, if that is long enough to tell."""
    if not "а" <= word[-1] <= "џ":
        return None
    cut = 3 if word.endswith(_RUSSIAN_ENDINGS) else 2 * word.endswith(_RUSSIAN_SHORT_ENDINGS)
    stems = (word[: len(word) - cut].rstrip("аеёийоуыьэюя"), word[:-1], word)
    return next((stem for stem in stems if len(stem) >= 4), None)
