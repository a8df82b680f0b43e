"""Which files a refresh need not read: those that no other file has given another record."""

from collections.abc import Callable, Collection, Iterator

from hotmem_pack.folders import File, Recall
from hotmem_pack.record import Record
from hotmem_pack.source import Source

from .assets import AssetAudiences
from .linking import Linker
from .notes import Notes
from .prescan import Prescan


class Names:
    """The aliases and titles by which pages are linked to. Many folders never need them."""

    def __init__(self, scan: Prescan, copies: Collection[str]) -> None:
        self._scan, self._copies = scan, copies
        self.are_used = False

    def __call__(self) -> Iterator[tuple[str, list[str], str]]:
        self.are_used = True
        return (names for names in self._scan.other_names() if names[0] not in self._copies)


class Refresh:
    def __init__(
        self,
        source: Source,
        recall: Recall[Notes],
        scan: Prescan,
        copies: Collection[str],
        names: Names,
        linker: Linker,
        assets: AssetAudiences,
        role_of: Callable[[str], str],
    ) -> None:
        self.recall, self.ids, self.names = recall, scan.ids, names
        self.linker, self.assets, self.role_of = linker, assets, role_of
        # Their records take something from a second file.
        self.dependent = {*copies, *scan.attachments}
        layout = [sorted(recall.notes), scan.ids, list(copies), source.has(".obsidian")]
        self.has_new_links = recall.has_changed("layout", layout)
        # An attachment has the id of its page, so a link to that page starts to show it.
        attached = {path: (scan.ids[path], file.path) for path, file in scan.attachments.items()}
        self.has_new_attachments = recall.has_changed("attachments", attached)
        self.has_new_assets = recall.has_changed("assets", assets.paths)
        self.marks_names = recall.was_marked("names")
        if self.marks_names:
            self.has_new_links |= recall.has_changed("names", list(names()))

    def passes_over(self, file: File) -> bool:
        path = file.path
        notes = self.recall.notes[path]
        if not notes.role or path in self.dependent or self.has_new_attachments:
            return False
        if self.has_new_assets and notes.shown:
            if notes.is_carried:
                return False
            notes.shown.named = None
        if self.has_new_links and not (
            notes.role == self.role_of(path)
            and self.linker.answers_alike(path, notes.targets, notes.links)
        ):
            return False
        was_private = notes.is_private_asset
        if was_private is not None and was_private != self.assets.is_private(path):
            return False
        if not self.recall.pass_over(path, self.ids[path]):
            return False
        self.assets.note(file, notes.shown)
        return True

    def note(self, path: str, *, has_warned: bool) -> None:
        """For a file that has just been read."""
        notes = self.recall.notes[path]
        notes.role, (notes.targets, notes.links) = self.role_of(path), self.linker.summary()
        if has_warned or path in self.dependent:
            self.recall.troubled.add(path)

    def finish(self, read_again: Callable[[str], Record]) -> None:
        self.recall.finish(read_again)
        if self.names.are_used and not self.marks_names:
            self.recall.has_changed("names", list(self.names()))
