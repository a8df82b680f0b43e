"""Whether a text names any of a set of pages, in time that grows only with the text."""

import re
from collections.abc import Iterable
from unicodedata import normalize
from urllib.parse import unquote

# In scripts that are written without spaces, each character is a word.
_UNSPACED = "\u0e00-\u0eff\u2e80-\u9fff\uac00-\ud7af"
_words_in = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+").findall
# The start of a long name is enough to reveal it.
_MAX_NAME_WORDS = 12


def _words(text: str) -> tuple[str, ...]:
    return tuple(_words_in(normalize("NFKC", unquote(text)).casefold()))


class Names:
    """Titles and file names, matched as whole words, whatever the case and punctuation."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = {words[:_MAX_NAME_WORDS] for words in map(_words, names) if words}
        self._lengths: dict[str, set[int]] = {}
        for name in self._names:
            self._lengths.setdefault(name[0], set()).add(len(name))

    def occur_in(self, text: str) -> bool:
        if not self._names:
            return False
        words = _words(text)
        return any(
            words[start : start + length] in self._names
            for start, word in enumerate(words)
            for length in self._lengths.get(word, ())
        )
