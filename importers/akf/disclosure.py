"""Who may see each file of a bundle, so that nothing wider gives a private page away."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from hotmem_pack.lifecycle import narrowest
from hotmem_pack.record import AUDIENCES, Audience

from .layout import CONTEXT_RULE, HISTORY, is_page, is_summary, stem_of
from .mentions import Names

_breaks = re.compile(r"[\W_]").finditer


@dataclass(slots=True)
class Claim:
    """What a file says of itself."""

    audience: Audience | None
    names: tuple[str, ...]  # Its titles and ids.
    is_carried: bool  # A record from elsewhere, which is as wide as it says wherever it lies.


class Disclosure:
    """With `has_unseen`, part of the bundle was not read, and may be private."""

    def __init__(self, claims: Mapping[str, Claim], has_unseen: bool) -> None:
        self.claims = claims
        self._pages = {stem_of(path): path for path in claims if is_page(path)}
        self.audiences: dict[str, Audience] = {
            path: self._stated(path, claim)
            for path, claim in claims.items()
            if not self._follows_bundle(path, claim)
        }
        self._secrets = {level: self._names_only_in(level) for level in AUDIENCES[:2]}
        floor = "private" if has_unseen else narrowest(*set(self.audiences.values())) or "private"
        for path in claims.keys() - self.audiences.keys():
            self.audiences[path] = narrowest(floor, claims[path].audience) or floor

    @staticmethod
    def _follows_bundle(path: str, claim: Claim) -> bool:
        if claim.is_carried or path.startswith(HISTORY):
            return False
        return is_summary(path) or (path == CONTEXT_RULE and not claim.audience)

    def _stated(self, path: str, claim: Claim) -> Audience:
        # A revision needs a label of its own: its page may have been private back then.
        audience = claim.audience or "private"
        if path.startswith(HISTORY) and not claim.is_carried:
            pages = [self.claims[page].audience or "private" for page in self.pages_revised(path)]
            return narrowest(audience, *pages or ["private"]) or audience
        return audience

    def pages_revised(self, path: str) -> list[str]:
        """The pages that a path in the history may belong to, the likeliest last."""
        inner = path.removeprefix(HISTORY)
        # As `care/pruning/3.md` or `care/pruning.r3.md`, perhaps in a folder for the revision.
        starts = (
            rest[: end.start()]
            for rest in (inner.partition("/")[2], inner)
            for end in _breaks(rest)
        )
        return [self._pages[start] for start in starts if start in self._pages]

    def _names_only_in(self, level: Audience) -> Names:
        wider = AUDIENCES[AUDIENCES.index(level) + 1 :]
        own = [path for path, audience in self.audiences.items() if audience == level]
        others = [path for path, audience in self.audiences.items() if audience in wider]
        if not (own and others):
            return Names(())
        names = {name for path in own for name in self._names(path)}
        return Names(names.difference(name for path in others for name in self._names(path)))

    def _names(self, path: str) -> Iterator[str]:
        stem = stem_of(posixpath.basename(path))
        yield from (path, stem_of(path))
        yield from (name for name in self.claims[path].names if name != stem)
        if not path.startswith(HISTORY):  # There a name is often just a number.
            yield stem

    def fit_for(self, text: str, audience: Audience) -> Audience:
        """The audience, or a narrower one if the text names what only that one may see."""
        for level in AUDIENCES[: AUDIENCES.index(audience)]:
            if self._secrets[level].occur_in(text):
                return level
        return audience
