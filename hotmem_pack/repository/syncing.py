"""Bringing one local source and the repository into step, in both directions."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, nullcontext
from functools import cached_property, partial
from itertools import islice

from msgspec.structs import replace

from ..errors import UsageError
from ..pipeline.batches import BATCH_RECORDS
from ..report import Notice
from ..source import Attachment
from ..system.sqlite import scratch_database
from ..system.staging import folder_lock
from .entries import REMOVED, WITHDRAWN, Entry
from .local_copy import keep_copies
from .merging import Merge, resolved
from .recording import Merged, Recorder, Stamps
from .reports import SyncReport
from .rewriting import scrub
from .snapshots import Snapshot, shared
from .sources import LocalSource
from .tables import IS_BEHIND, EntryTable, Row
from .targets import CHANGED, NOT_READ_HERE, UNSAFE, Target
from .timeline import is_later, tips_of

_ATTEMPTS = 8
# In place of the digest of a file that was edited here before it turned private elsewhere.
_EDITED = b"edited"


class Sync:
    def __init__(
        self, source: LocalSource, stamps: Stamps, report: SyncReport, force: bool
    ) -> None:
        self.source, self.report, self.force = source, report, force
        self.copy, self.timeline = source.copy, source.timeline
        self.is_dry = source.repository.dry_run
        self.timeline.use_kept(self.copy.kept)
        self.recorder = Recorder(source, stamps, force=force)
        self._done: set[str] = set()  # The heads that have been merged, or cannot be.
        self._blocked: dict[str, str] = {}
        self._failures = 0

    @cached_property
    def target(self) -> Target:
        source = self.source
        if source.entry.is_sealed or source.target is None:
            raise UsageError(
                f"{source.name} is {source.entry.name}, and `sync` is for Markdown folders, "
                "agents' homes and mounts; use `backup` and `restore`"
            )
        return source.target

    def run(self) -> None:
        copy, recorder = self.copy, self.recorder
        if copy.state.options.get("select"):
            if not self.force:
                raise UsageError(
                    f"{self.source.name} is backed up with --select, and `sync` keeps a whole "
                    "source in step; use another repository, or --force to drop the selection"
                )
            copy.state.options, copy.state.signature = copy.state.options | {"select": None}, None
        copy.state.is_synced = copy.state.is_synced or bool(self.target)
        if not self.is_dry:
            scrub(self.timeline, self.report)
        heads = self._unseen_heads()
        # A project's checkout may come or move while its home stays as it is.
        if heads or copy.state.other_projects or not recorder.is_untouched() or self._is_behind():
            self.source.match_projects(map(self.timeline.header, heads))
            layout = self.source.layout
            with folder_lock(layout.root) if layout else nullcontext():
                self._exchange(heads)
        self._erase_traces()
        self._report_missing()
        if not self.is_dry:
            own = (snapshot.id for snapshot in recorder.snapshots)
            keep_copies(
                copy.kept, self.timeline.worth_keeping([copy.state.base, *own, *self._done])
            )
        copy.save()

    def _exchange(self, heads: list[Snapshot]) -> None:
        recorder = self.recorder
        # Before it is read, so that the files that only it refers to stay here too.
        for key in recorder.edits_of_withdrawn(heads):
            self._keep_as_private(Entry(key, WITHDRAWN))
        if self.copy.state.base in self.timeline.stored.files:
            self.timeline.put_back(self.copy.state.base)
        self._send()
        while heads := self._unseen_heads():
            self._receive(heads[-1])
        recorder.withdrawn = ()
        if not self.is_dry:
            if self._is_behind() and self._catch_up():
                self._send()
            self.timeline.put_back(self.copy.state.base)
            if self.copy.state.base and not recorder.is_base_stored:
                recorder.record(whole=True)
        self._report_blocked()

    def _send(self) -> None:
        before = len(self.recorder.snapshots)
        self.recorder.listed = self.report.room
        self.recorder.record()
        for snapshot in self.recorder.snapshots[before:]:
            self.report.sent += snapshot.added + snapshot.changed + snapshot.removed
            with self.target.viewing():
                for key, action in self.recorder.changed:
                    self._list("sent", action, Entry(key, REMOVED))
        if held := self.recorder.findings.forgotten:
            self._erase_traces()
            blocked = self.target.write(held, {})
            self.report.erased += len(held) - len(blocked)
            for key in blocked:
                self.report.fail(Notice(key, "still-held", f"it was forgotten, but {blocked[key]}"))
            if not (blocked or self.is_dry):
                self.recorder.record()

    def _erase_traces(self) -> None:
        """What was forgotten leaves all that a reading does not show: history and caches."""
        erased = self.copy.state.forgets_erased
        if not self.is_dry and (
            new := [one for one in self.timeline.forgets if one.id not in erased]
        ):
            from .caches import erase_from_caches

            for forgotten in new:
                self.target.erase(forgotten)
            erase_from_caches(new, self.report)
            self.copy.state.forgets_erased = self.timeline.forget_ids

    def _unseen_heads(self) -> list[Snapshot]:
        state, timeline = self.copy.state, self.timeline
        while True:
            seen, heads, faults = [], [], len(timeline.faults)
            for tip in tips_of(timeline.usable.values()):
                if tip.id in state.heads_seen or tip.id == state.base:
                    seen.append(tip.id)
                elif tip.id not in self._done and (header := timeline.readable_header(tip)):
                    base = replace(tip, id=state.base, generation=state.generation)
                    is_old = state.base and is_later(state.vector, base, header.vector, tip)
                    seen.append(tip.id) if is_old else heads.append(tip)
            if len(timeline.faults) == faults:
                state.heads_seen = sorted(seen)
                return sorted(heads, key=lambda head: (head.generation, head.id))

    def _receive(self, head: Snapshot) -> None:
        copy = self.copy
        if not self.timeline.readable_chain(head.id):
            return  # It is no longer usable, so its parents are the heads.
        with ExitStack() as stack:
            result, waiting = (EntryTable(stack.enter_context(scratch_database())) for _ in "ab")
            merge = Merge(copy, self.timeline, self.target, head, result)
            merge.run(waiting)
            self._refuse_unrelated(head, merge)
            if not self._write(merge):
                self._failures += 1
                if self._failures == _ATTEMPTS:
                    raise UsageError(f"{self.source.name} keeps changing; try again")
                self._send()
                return
            self._done.add(head.id)
            if self.is_dry:
                copy.arriving.clear()
                copy.discard()
            elif merge.is_adoption:
                state = replace(
                    copy.state, base=head.id, file=head.file, generation=head.generation
                )
                copy.adopt(replace(state, vector=merge.vector, is_exact=True, signature=None))
                copy.state.records = copy.entries.count("length(digest) = 32")
            else:
                self.recorder.record(Merged(head, merge.vector, result, merge.attachments))

    def _refuse_unrelated(self, head: Snapshot, merge: Merge) -> None:
        state = self.copy.state
        if self.force or merge.shares_keys or not (self.source.has_pages and self.copy.entries):
            return
        is_strange = not shared(state.vector, self.timeline.header(head).vector)
        if is_strange and any(entry.is_there for entry in merge.result):
            raise self.source.unrelated_to(head)

    def _write(self, merge: Merge) -> bool:
        """Write the result into the source, and stage its rows. False if that has changed."""
        copy, findings = self.copy, self.recorder.findings
        self.source.signature = None
        rows = map(partial(self._row_after, merge), merge.result)
        while batch := list(islice(rows, BATCH_RECORDS)):
            copy.staged.put(batch)
            behind = [row for row in batch if row.is_behind]
            self._blocked |= {r.key: NOT_READ_HERE for r in behind if r.key in findings.unread}
            copy.arriving.put(
                row
                for row in behind
                if not (row.local_digest == _EDITED or row.key in findings.edited)
                if row.key not in findings.unread
            )
        copy.save()
        with self.target.viewing():
            actions = self._actions(merge)
        blocked = self.target.write(self._arriving(merge.result), merge.attachments)
        if CHANGED in blocked.values():
            self.recorder.note_arrivals()
            return False
        self._blocked |= blocked
        copy.note_written(blocked)
        self._count(merge, [one for one in actions if one[0] not in blocked])
        return True

    def _row_after(self, merge: Merge, entry: Entry) -> Row:
        old = self.copy.entries.get(entry.key)
        local = old.local_digest if old else REMOVED
        # A file may be read otherwise here than where it was written.
        as_read = None if self.source.layout else entry.fingerprints
        return Row.of(entry, _EDITED if entry.key in merge.withdrawn_edits else local, as_read)

    def _arriving(self, result: EntryTable) -> Iterator[tuple[Entry, bytes]]:
        """The rows are in the order of the entries."""
        entries = iter(result)
        for row in self.copy.arriving.rows():
            yield next(entry for entry in entries if entry.key == row.key), row.local_digest

    def _actions(self, merge: Merge) -> list[tuple[str, str, str]]:
        """The key, the action and the name of the first few that arrive."""
        found: list[tuple[str, str, str]] = []
        for entry, local in self._arriving(merge.result):
            if len(found) == self.report.room:
                break
            action = "removed" if not entry.is_there else "updated" if local else "added"
            action = "merged" if entry.key in merge.merged else action
            found.append((entry.key, action, self.target.name_of(entry)))
        return found

    def _count(self, merge: Merge, actions: Iterable[tuple[str, str, str]]) -> None:
        report = self.report
        report.received += self.copy.arriving.count()
        report.merged += len(merge.merged)
        for _, action, name in actions:
            report.note("received", action, self.copy.state.name, name)
        for key, other in merge.conflicts.items():
            self._conflict(Entry(key, REMOVED), Entry(other, REMOVED))

    def _conflict(self, entry: Entry, copy: Entry) -> None:
        self.report.conflicts += 1
        message = f"both sides changed it; the other version is {self.target.name_of(copy)}"
        self.report.fail(Notice(self.target.name_of(entry), "conflict", message))

    def _list(self, direction: str, action: str, entry: Entry) -> None:
        if self.report.room:
            self.report.note(direction, action, self.copy.state.name, self.target.name_of(entry))

    def _is_behind(self) -> bool:
        return self.copy.entries.has(IS_BEHIND)

    def _catch_up(self) -> bool:
        """Write what could not be written when it came. Says whether anything was."""
        copy, findings, target = self.copy, self.recorder.findings, self.target
        rows = {row.key: row for row in copy.entries.rows(IS_BEHIND)}
        findings.edited.update(key for key, row in rows.items() if row.local_digest == _EDITED)
        self._blocked |= dict.fromkeys(findings.unread & rows.keys(), NOT_READ_HERE)
        for key in rows.keys() - self._blocked.keys() - findings.edited:
            if reason := target.obstacle(key, is_new=not rows[key].local_digest):
                self._blocked[key] = reason
        rows = {k: row for k, row in rows.items() if k not in self._blocked or k in findings.edited}
        if not rows:
            return False
        files, self.source.signature = self.timeline.checked_chain(copy.state.base), None
        stored, attachments = self.timeline.find(files, rows), self.timeline.attachments(files)
        for key, row in rows.items():
            entry = stored.get(key) or Entry(key, REMOVED)
            if key not in findings.edited:
                is_done = not target.write([(entry, row.local_digest)], attachments)
                self.report.received += is_done and bool(entry.is_there or row.local_digest)
            elif entry.digest == WITHDRAWN:
                is_done = self._keep_as_private(entry)
            else:
                is_done = not entry.is_there or self._merge_late(entry, attachments)
            if is_done:
                self._blocked.pop(key, None)
                copy.staged.put([Row.of(entry, entry.digest if entry.is_there else REMOVED)])
                copy.adopt(replace(copy.state, signature=None))
        return True

    def _keep_as_private(self, entry: Entry) -> bool:
        if not self.target.has(entry.key):
            return True
        self.source.signature, is_labelled = None, self.target.make_private(entry.key)
        result = "it stays here, as private" if is_labelled else "it stays here, and is not sent"
        message = f"it has turned private elsewhere, and was edited here; {result}"
        self.report.warn(self.target.name_of(entry), "turned-private", message)
        return is_labelled

    def _merge_late(self, entry: Entry, attachments: dict[str, Attachment]) -> bool:
        """An edit of a version that the repository never had, or no longer has."""
        local, own = self.target.present(entry.key)
        files = {**own, **attachments}
        result, loser = resolved(self.target, None, local, entry, files)
        copy = loser and self.target.copy_of(loser, result, files)
        if self.target.write(
            [*[(one, REMOVED) for one in [copy] if one], (result, local.digest)], files
        ):
            return False
        self.report.merged += not copy
        if copy:
            self._conflict(entry, copy)
        return True

    def _report_blocked(self) -> None:
        first = {reason: key for key, reason in reversed(self._blocked.items())}
        for reason, count in Counter(self._blocked.values()).items():
            others = f", nor {count - 1:,} more" * (count > 1)
            name = self.target.name_of(Entry(first[reason], REMOVED))
            notice = Notice(name, "not-written", f"it is not written here{others}: {reason}")
            self.report.fail(notice) if reason == UNSAFE else self.report.warnings.append(notice)

    def _report_missing(self) -> None:
        """A snapshot that cannot be read, and that no readable one has come after."""
        timeline = self.timeline.stored
        for tip in (
            tips_of(timeline.in_order()) if len(timeline.usable) < len(timeline.files) else ()
        ):
            if tip.id not in timeline.usable and not self._has_seen(tip):
                message = f"{tip.id} of {tip.machine} is not merged, and nothing is deleted for it"
                reason = timeline.obstacle(tip.id)
                self.report.fail(Notice(self.source.name, "not-arrived", f"{message}: {reason}"))

    def _has_seen(self, snapshot: Snapshot) -> bool:
        state = self.copy.state
        return (
            snapshot.id == state.base or state.vector.get(snapshot.writer, 0) >= snapshot.generation
        )
