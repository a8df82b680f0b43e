"""What an input does to a store. It reads and writes nothing, so one rule serves every store.

`decide` looks at one record. `reconcile` looks at them all, and then each origin as a whole:
whether the input is an older copy of it, another source of the same name, or removes too much.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from ..coverage import Origin, StoredOrigin, hashed_name
from ..destination import Action, Pair, Plan, Row
from ..errors import RefusedError, UsageError
from ..lifecycle import audiences_within, parse_instant
from ..record import Audience
from ..report import Notice
from .origins import (
    NO_RECORDS,
    after_reading,
    as_of_for,
    is_elsewhere,
    is_from_ever_new_places,
    is_older,
)
from .plans import InputSummary, Rules
from .selected_rows import Matching, SelectedRows, later_selections


def decide(pair: Pair, rules: Rules, *, is_authority: bool) -> Action:
    """An authority is a source that holds all of the record's origin, so it may revert a record."""
    incoming, stored, received = pair.incoming, pair.stored, pair.received
    current = stored.fingerprint if stored else None
    if incoming.fingerprint == current:
        return "skip"
    if incoming.fingerprint == received and not rules.mirror:
        return "skip"  # Only the store has changed, and that stands.
    if stored and not (is_authority or rules.mirror or rules.force or rules.rewind):
        theirs, ours = (parse_instant(str(one.updated_at)) for one in (incoming, stored))
        if theirs and ours and theirs < ours:
            return "skip"
    if received is not None and received != current:
        return "conflict"
    return "update" if stored else "add"


def reconcile(
    pairs: Iterable[Pair],
    rows: Iterable[Row],
    summary: InputSummary,
    stored: Mapping[str, StoredOrigin],
    rules: Rules,
    local: Mapping[str, str] | None = None,
    matching: Matching | None = None,
) -> Plan:
    """What to do with each pair, and which rows to remove. Raises `RefusedError`.

    Records that the store has just as they arrive may be left out of `pairs`. `local` has,
    by origin, the token of the folder that feeds the store, if that folder still exists.
    """
    reconciler = _Reconciler(summary, stored, rules, local or {}, SelectedRows(summary, matching))
    reconciler.take_pairs(pairs)
    reconciler.take_rows(rows)
    return reconciler.conclude()


def _would_publish(pair: Pair) -> bool:
    return bool(pair.stored and pair.stored.audience == "private" != pair.incoming.audience)


class _Effect(Struct):
    """What an input would do to one origin."""

    stored: int = 0
    added: int = 0
    revived: int = 0
    changed: int = 0
    renamed: int = 0
    removed: int = 0
    gone: list[str] = []

    @property
    def differs(self) -> bool:
        return bool(self.added or self.changed or self.gone)


class _Reconciler:
    def __init__(
        self,
        summary: InputSummary,
        stored: Mapping[str, StoredOrigin],
        rules: Rules,
        local: Mapping[str, str],
        selected: SelectedRows,
    ) -> None:
        self.summary, self.rules, self.local, self.selected = summary, rules, local, selected
        both = (*stored, *summary.coverage.origins)
        names = {hashed_name(name): name for name in both if name[:1] != "?"}
        self.known = stored.keys()
        self.stored = {names.get(name, name): one for name, one in stored.items()}
        self.read = {names.get(name, name): one for name, one in summary.coverage.origins.items()}
        groups = {(one.group, one.read_from): one for one in self.read.values() if one.group}
        for name, one in self.stored.items():
            if one.read_from and (sibling := groups.get((one.group, one.read_from))):
                self.read.setdefault(name, sibling)
        # A record from elsewhere that an exported folder holds is counted with that folder.
        self.hosts = {key: name for name, one in self.read.items() for key in one.hosts}
        self.deleted = {key: name for name, one in self.read.items() for key in one.deleted}
        self.dropped = {key: name for name, one in self.read.items() for key in one.dropped}
        self._owners: dict[str, str] = {}
        self.plan = Plan()
        self.effects: defaultdict[str, _Effect] = defaultdict(_Effect)
        self.owners: list[str] = []
        self.stale: Counter[str] = Counter()

    def _owner(self, origin: str) -> str:
        if origin not in self._owners:
            is_own = origin in self.read
            self._owners[origin] = origin if is_own else self.hosts.get(hashed_name(origin), origin)
        return self._owners[origin]

    def take_pairs(self, pairs: Iterable[Pair]) -> None:
        restoring: list[Action] = []
        for pair in pairs:
            owner = self._owner(pair.incoming.origin)
            is_authority = self.summary.is_delta or owner in self.read
            action = decide(pair, self.rules, is_authority=is_authority)
            if action != "skip" and self._is_stale(pair):
                if pair.is_in_history and not _would_publish(pair) and owner not in self.read:
                    restoring.append(action)
                action = "stale"
                self.stale[pair.incoming.origin] += 1
            elif action != "skip" and not pair.is_minor:
                effect = self.effects[owner]
                if pair.stored:
                    effect.changed += 1
                    effect.renamed += pair.stored.identifier != pair.incoming.identifier
                else:
                    effect.added += 1
                    effect.revived += pair.was_removed
            self.plan.actions.append(action)
            self.owners.append(owner)
        # An input that has nothing but old versions is no stale copy: it is `history`, to undo.
        if restoring and len(restoring) == self.summary.count:
            self.plan.actions, self.stale = restoring, Counter()

    def _is_stale(self, pair: Pair) -> bool:
        """Whether an undated record would undo what a whole source has done."""
        rules, origin = self.rules, pair.incoming.origin
        stored, read = self.stored.get(origin), self.read.get(origin)
        if not stored or rules.mirror or rules.rewind or self.summary.is_delta:
            return False
        if not read:
            undoes = pair.is_in_history or pair.was_removed or _would_publish(pair)
            return undoes and not rules.force
        if later_selections(read, stored) and (
            self.selected.has_newer(pair.id, read, stored) if pair.stored else pair.was_removed
        ):
            return True
        # A mount that has since been fed for a wider audience still has its old private records.
        is_outside = pair.incoming.audience not in audiences_within(read.audience)
        is_narrowing = pair.stored is not None and pair.stored.audience != pair.incoming.audience
        is_known = pair.incoming.audience in audiences_within(stored.narrowest)
        return is_outside and is_known and not is_narrowing

    def take_rows(self, rows: Iterable[Row]) -> None:
        summary, rules, coverage = self.summary, self.rules, self.summary.coverage
        mirrors = rules.mirror and not coverage.partial
        if rules.mirror and not mirrors:
            message = "nothing was mirrored away, since an invalid record could be any stored one"
            self.plan.warnings.append(Notice(summary.name, "not-mirrored", message))
        has_withheld = summary.private_ids or summary.screened_ids
        if not (self.read or mirrors or has_withheld or summary.is_delta):
            return
        filtered = audiences_within(summary.audience)
        scopes = {name: self._removable(name) for name in self.read}
        for name, origin, audience, is_there in rows:
            owner = self._owner(origin)
            effect = self.effects[owner]
            effect.stored += is_there and audience in scopes.get(owner, ())
            if name in summary.ids or coverage.is_unread(name):
                continue
            # What has turned private, or holds a secret, leaves whatever its origin.
            is_withheld = name in summary.private_ids or name in summary.screened_ids
            if is_withheld and audience in filtered and not mirrors:
                is_owners = origin in self.stored and self.stored[origin].narrowest not in filtered
                if is_owners and name in summary.screened_ids:
                    continue
            elif not summary.is_delta and not self.selected.may_remove(
                name, self.read.get(owner), self.stored.get(owner), mirror=mirrors
            ):
                continue
            elif not (summary.is_delta or mirrors):
                covering = origin if origin in self.read else self._deleted_from(name, origin)
                if audience not in scopes.get(covering, ()):
                    continue
                if rules.keep:
                    self.plan.kept.append(name)
                    continue
                effect.removed += is_there
            effect.gone.append(name)

    def _deleted_from(self, name: str, origin: str) -> str:
        """What a later export merely left out says nothing of an origin with its own source."""
        key = hashed_name(name) if self.deleted or self.dropped else ""
        return self.deleted.get(key) or ("" if origin in self.stored else self.dropped.get(key, ""))

    def _removable(self, name: str) -> tuple[Audience, ...]:
        """The audiences for which the absence of a record shows that it was deleted."""
        read, stored = self.read[name], self.stored.get(name)
        is_cut_down = stored and read.trimmed and not stored.trimmed and read.as_of == stored.as_of
        return () if read.partial or is_cut_down else audiences_within(read.audience)

    def conclude(self) -> Plan:
        plan = self.plan
        older = {name for name, one in self.effects.items() if one.differs and self._older(name)}
        for name in sorted(older | self.stale.keys()):
            plan.problems.append(self._older_copy(name, 0 if name in older else self.stale[name]))
        if older:
            actions = zip(plan.actions, self.owners, strict=True)
            plan.actions = ["stale" if owner in older else action for action, owner in actions]
        for name, effect in sorted(self.effects.items()):
            if name not in older:
                plan.removals += effect.gone
        replaces_all = self.rules.mirror and not self.summary.coverage.selections
        plan.origins = {} if replaces_all else dict(self.stored)
        groups: defaultdict[str, _Effect] = defaultdict(_Effect)
        for name, read in self.read.items():
            groups[read.group].stored += self.effects[name].stored
            groups[read.group].removed += self.effects[name].removed
        for name in sorted(self.read.keys() - older):
            if not (self.rules.force or self.rules.mirror):
                group = self.read[name].group
                self._refuse_mismatch(name)
                self._refuse_large_loss(name, groups[group] if group else self.effects[name])
            plan.origins[name] = remembered = self._remembered(name)
            # A store for a team or a selection is not told of an origin that it gets nothing of.
            is_shared = remembered.narrowest != "private" or remembered.selections
            if is_shared and name not in self.known and not self._has_records(name):
                plan.origins[hashed_name(name)] = replace(plan.origins.pop(name), path="")
        return plan

    def _has_records(self, name: str) -> bool:
        state = self.summary.states.get(name, NO_RECORDS)
        return state != NO_RECORDS or bool(self.read[name].hosts)

    def _older(self, name: str) -> bool:
        summary, rules = self.summary, self.rules
        stored, read = self.stored.get(name), self.read.get(name)
        if not stored or rules.rewind or rules.mirror or name in summary.coverage.direct:
            return False
        if not read and (rules.force or summary.is_delta):
            return False
        # A delta starts from the store's state, so it may well lead back to an earlier one.
        was_left = summary.was_left or summary.states.get(name) in stored.left
        return is_older(read or Origin(), stored, was_left and not summary.is_delta, summary.now)

    def _older_copy(self, name: str, count: int) -> Notice:
        read, stored = self.read.get(name), self.stored[name]
        if count:
            reason = f"the destination has moved on from {count:,} of its records"
        elif read and read.as_of and read.as_of < (ours := as_of_for(read, stored)):
            reason = f"it is as of {read.as_of}, and the destination's is as of {ours}"
        else:
            reason = "the destination has had this state, and has moved on"
        what = "those were" if count else "it was"
        message = f"this copy of {name!r} is the older: {reason}, so {what} not loaded"
        return Notice(self.summary.name, "older-copy", f"{message}; --rewind goes back to it")

    def _is_from_another_place(self, name: str) -> bool:
        """Whether it was read elsewhere, while the folder that feeds the store still exists."""
        token, read = self.local.get(name), self.read[name]
        return bool(token) and read.read_from != token and is_elsewhere(read, self.stored[name])

    def _refuse_mismatch(self, name: str) -> None:
        read, stored, effect = self.read[name], self.stored.get(name), self.effects[name]
        if read.lacks and effect.renamed:
            raise UsageError(
                f"the destination has these records with their {read.lacks}, and "
                f"{self.summary.name} lacks those; give the whole store, or use --force to replace "
                "them with records that lack those"
            )
        overwrites = effect.changed or effect.revived or effect.gone
        if stored and overwrites and self._is_from_another_place(name):
            raise RefusedError(
                f"the mount's {name!r} comes from {stored.path}, and {self.summary.name} was read "
                "elsewhere and differs. If it is another source of the same name, give it a "
                "--namespace (a package, when it is packed). If it is a copy, `sync` both folders "
                "and hydrate that one. --force replaces the mount's records with these"
            )
        if not stored and name not in self.summary.coverage.direct:
            for old, token in self.local.items():
                if token == read.read_from and os.path.basename(self.stored[old].path) == name:
                    raise RefusedError(
                        f"the mount has the folder {name!r} under the namespace {old!r}; pack it "
                        f"with --namespace {old}, or use --force to load it again as {name!r}"
                    )

    def _refuse_large_loss(self, name: str, group: _Effect) -> None:
        """Refuse to remove over half of an origin, or to overwrite it from an unknown place."""
        read, stored, effect = self.read[name], self.stored.get(name), self.effects[name]
        if self.summary.is_delta:
            return
        is_direct = name in self.summary.coverage.direct
        counts_changes = False
        if stored and (read.lacks or not stored.lacks) and read.read_from != self.local.get(name):
            is_expected = not is_direct and is_from_ever_new_places(read, stored)
            counts_changes = is_elsewhere(read, stored) and not is_expected
            # A store of version 1 knows no place, so other files are the only sign of another one.
            counts_changes |= is_direct and not stored.read_from and bool(effect.removed)
        total, count = group.stored, group.removed + counts_changes * effect.changed
        if count and 2 * count > total:
            verb = "overwrite or remove" if counts_changes and effect.changed else "remove"
            keep = f"to add and update only, {self.rules.keep_hint}; " * (verb == "remove")
            raise RefusedError(
                f"this would {verb} {count} of the {max(total, count)} records of {name!r}. If it "
                "is another source of the same name, import or pack it with --namespace; "
                f"{keep}use --force to {verb} them, which a mount keeps in its history"
            )

    def _remembered(self, name: str) -> StoredOrigin:
        summary, rules, stored = self.summary, self.rules, self.stored.get(name)

        if stored and self._older(name):
            return stored
        if stored and self._is_from_another_place(name) and not (rules.force or rules.mirror):
            # It stays the local folder's. If it is the same, it shows how late that state held.
            as_of = None if self.effects[name].differs else self.read[name].as_of
            return replace(stored, confirmed_at=min(as_of, summary.now)) if as_of else stored
        return after_reading(
            name, self.read[name], stored, summary, rules, self.effects[name].differs
        )
