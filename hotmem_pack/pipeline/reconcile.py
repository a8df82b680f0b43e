"""What an input does to a store. It reads and writes nothing, so every store is held to one rule.

`decide` judges one record. `reconcile` judges them all, and then each origin as a whole: whether
the input is an older copy of it, another source of the same name, or removes too much.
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
from .origins import NO_RECORDS, after_reading, is_elsewhere, is_older, is_roaming
from .plans import Offer, Rules


def decide(pair: Pair, rules: Rules, *, is_authority: bool) -> Action:
    """An authority is a source that holds all of the record's origin, so it may revert a record."""
    offered, held, received = pair.offered, pair.held, pair.received
    current = held.fingerprint if held else None
    if offered.fingerprint == current:
        return "skip"
    if offered.fingerprint == received and not rules.mirror:
        return "skip"  # Only the store has changed, and that stands.
    if held and not (is_authority or rules.mirror or rules.force or rules.rewind):
        theirs, ours = parse_instant(str(offered.updated_at)), parse_instant(str(held.updated_at))
        if theirs and ours and theirs < ours:
            return "skip"
    if received is not None and received != current:
        return "conflict"
    return "update" if held else "add"


def reconcile(
    pairs: Iterable[Pair],
    rows: Iterable[Row],
    offer: Offer,
    held: Mapping[str, StoredOrigin],
    rules: Rules,
    *,
    now: str,
    local: Mapping[str, str] | None = None,
) -> Plan:
    """What to do with each pair, and which rows to remove. Raises `RefusedError`.

    Records that the store has just as they are offered may be left out of `pairs`. `local` has,
    by origin, the token of the folder that feeds the store, if that folder still exists.
    """
    judge = _Judge(offer, held, rules, now, local or {})
    judge.take_pairs(pairs)
    judge.take_rows(rows)
    return judge.conclude()


def _publishes(pair: Pair) -> bool:
    return bool(pair.held and pair.held.audience == "private" != pair.offered.audience)


class _Tally(Struct):
    """What an input would do to one origin."""

    held: int = 0
    added: int = 0
    revived: int = 0
    changed: int = 0
    renamed: int = 0
    removed: int = 0
    gone: list[str] = []

    @property
    def differs(self) -> bool:
        return bool(self.added or self.changed or self.gone)


class _Judge:
    def __init__(
        self,
        offer: Offer,
        held: Mapping[str, StoredOrigin],
        rules: Rules,
        now: str,
        local: Mapping[str, str],
    ) -> None:
        self.offer, self.rules, self.now, self.local = offer, rules, now, local
        names = {
            hashed_name(name): name for name in (*held, *offer.coverage.origins) if name[:1] != "?"
        }
        self.known = held.keys()
        self.held = {names.get(name, name): one for name, one in held.items()}
        self.read = {names.get(name, name): one for name, one in offer.coverage.origins.items()}
        groups = {(one.group, one.read_from): one for one in self.read.values() if one.group}
        for name, one in self.held.items():
            if one.read_from and (sibling := groups.get((one.group, one.read_from))):
                self.read.setdefault(name, sibling)
        # A record from elsewhere that an exported folder holds is judged with that folder.
        self.hosts = {key: name for name, one in self.read.items() for key in one.hosts}
        self.deleted = {key: name for name, one in self.read.items() for key in one.deleted}
        self.dropped = {key: name for name, one in self.read.items() for key in one.dropped}
        self._owners: dict[str, str] = {}
        self.plan = Plan()
        self.tallies: defaultdict[str, _Tally] = defaultdict(_Tally)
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
            owner = self._owner(pair.offered.origin)
            action = decide(
                pair, self.rules, is_authority=self.offer.is_delta or owner in self.read
            )
            if action != "skip" and self._is_stale(pair):
                if pair.is_in_history and not _publishes(pair) and owner not in self.read:
                    restoring.append(action)
                action = "stale"
                self.stale[pair.offered.origin] += 1
            elif action != "skip" and not pair.is_minor:
                tally = self.tallies[owner]
                if pair.held:
                    tally.changed += 1
                    tally.renamed += pair.held.identifier != pair.offered.identifier
                else:
                    tally.added += 1
                    tally.revived += pair.was_removed
            self.plan.actions.append(action)
            self.owners.append(owner)
        # An input that has nothing but old versions is no stale copy: it is `history`, to undo.
        if restoring and len(restoring) == self.offer.count:
            self.plan.actions, self.stale = restoring, Counter()

    def _is_stale(self, pair: Pair) -> bool:
        """Whether a record that no date speaks for would undo what a whole source has done."""
        rules, origin = self.rules, pair.offered.origin
        held, read = self.held.get(origin), self.read.get(origin)
        if not held or rules.mirror or rules.rewind or self.offer.is_delta:
            return False
        if not read:
            return (pair.is_in_history or pair.was_removed or _publishes(pair)) and not rules.force
        # A mount that has since been fed for a wider audience still has its old private records.
        is_outside = pair.offered.audience not in audiences_within(read.audience)
        is_narrowing = pair.held is not None and pair.held.audience != pair.offered.audience
        is_known = pair.offered.audience in audiences_within(held.narrowest)
        return is_outside and is_known and not is_narrowing

    def take_rows(self, rows: Iterable[Row]) -> None:
        offer, rules, coverage = self.offer, self.rules, self.offer.coverage
        mirrors = rules.mirror and not coverage.partial
        if rules.mirror and not mirrors:
            message = "nothing was mirrored away, since an invalid record could be any stored one"
            self.plan.warnings.append(Notice(offer.name, "not-mirrored", message))
        if not (self.read or mirrors or offer.private_ids or offer.screened_ids or offer.is_delta):
            return
        filtered = audiences_within(offer.audience)
        scopes = {name: self._removable(name) for name in self.read}
        for name, origin, audience, is_there in rows:
            owner = self._owner(origin)
            tally = self.tallies[owner]
            tally.held += is_there and audience in scopes.get(owner, ())
            if name in offer.ids or coverage.is_unread(name):
                continue
            # What has turned private, or holds a secret, leaves whatever its origin.
            is_withheld = name in offer.private_ids or name in offer.screened_ids
            if is_withheld and audience in filtered and not mirrors:
                is_owners = origin in self.held and self.held[origin].narrowest not in filtered
                if is_owners and name in offer.screened_ids:
                    continue
            elif not (offer.is_delta or mirrors):
                covering = origin if origin in self.read else self._deleted_from(name, origin)
                if audience not in scopes.get(covering, ()):
                    continue
                if rules.keep:
                    self.plan.kept.append(name)
                    continue
                tally.removed += is_there
            tally.gone.append(name)

    def _deleted_from(self, name: str, origin: str) -> str:
        """What a later export merely left out says nothing of an origin with its own source."""
        key = hashed_name(name) if self.deleted or self.dropped else ""
        return self.deleted.get(key) or ("" if origin in self.held else self.dropped.get(key, ""))

    def _removable(self, name: str) -> tuple[Audience, ...]:
        """The audiences for which the absence of a record shows that it was deleted."""
        read, held = self.read[name], self.held.get(name)
        is_cut_down = held and read.trimmed and not held.trimmed and read.as_of == held.as_of
        return () if read.partial or is_cut_down else audiences_within(read.audience)

    def conclude(self) -> Plan:
        plan = self.plan
        older = {
            name for name in [*self.tallies] if self.tallies[name].differs and self._older(name)
        }
        for name in sorted(older | self.stale.keys()):
            plan.problems.append(
                self._older_copy(name, None if name in older else self.stale[name])
            )
        if older:
            actions = zip(plan.actions, self.owners, strict=True)
            plan.actions = ["stale" if owner in older else action for action, owner in actions]
        for name, tally in sorted(self.tallies.items()):
            if name not in older:
                plan.removals += tally.gone
        plan.origins = {} if self.rules.mirror else dict(self.held)
        groups: defaultdict[str, _Tally] = defaultdict(_Tally)
        for name, read in self.read.items():
            groups[read.group].held += self.tallies[name].held
            groups[read.group].removed += self.tallies[name].removed
        for name in sorted(self.read.keys() - older):
            if not (self.rules.force or self.rules.mirror):
                group = self.read[name].group
                self._refuse_misfit(name)
                self._guard(name, groups[group] if group else self.tallies[name])
            plan.origins[name] = remembered = self._remembered(name)
            # A team's store is not told the name of an origin of which it may see nothing.
            is_shared = remembered.narrowest != "private"
            if is_shared and name not in self.known and not self._has_records(name):
                plan.origins[hashed_name(name)] = replace(plan.origins.pop(name), path="")
        return plan

    def _has_records(self, name: str) -> bool:
        return self.offer.states.get(name, NO_RECORDS) != NO_RECORDS or bool(self.read[name].hosts)

    def _older(self, name: str) -> bool:
        offer, rules = self.offer, self.rules
        held, read = self.held.get(name), self.read.get(name)
        if not held or rules.rewind or rules.mirror or name in offer.coverage.direct:
            return False
        if not read and (rules.force or offer.is_delta):
            return False
        # A delta starts from the store's state, so it may well lead back to an earlier one.
        was_left = not offer.is_delta and (offer.was_left or offer.states.get(name) in held.left)
        return is_older(read or Origin(), held, was_left=was_left, now=self.now)

    def _older_copy(self, name: str, count: int | None) -> Notice:
        read, held = self.read.get(name), self.held[name]
        if count:
            reason = f"the destination has moved on from {count:,} of its records"
        elif read and read.as_of and held.as_of and read.as_of < held.as_of:
            reason = f"it is as of {read.as_of}, and the destination's is as of {held.as_of}"
        else:
            reason = "the destination has had this state, and has moved on"
        what = "those were" if count else "it was"
        message = f"this copy of {name!r} is the older: {reason}, so {what} not loaded"
        return Notice(self.offer.name, "older-copy", f"{message}; --rewind goes back to it")

    def _is_from_rival(self, name: str) -> bool:
        """Whether it was read elsewhere, while the folder that feeds the store still exists."""
        token = self.local.get(name)
        read = self.read[name]
        return bool(token) and read.read_from != token and is_elsewhere(read, self.held[name])

    def _refuse_misfit(self, name: str) -> None:
        read, held, tally = self.read[name], self.held.get(name), self.tallies[name]
        if read.lacks and tally.renamed:
            raise UsageError(
                f"the destination has these records with their {read.lacks}, and "
                f"{self.offer.name} lacks those; give the whole store, or --force to lose them"
            )
        if held and self._is_from_rival(name) and (tally.changed or tally.revived or tally.gone):
            raise RefusedError(
                f"the mount's {name!r} comes from {held.path}, and {self.offer.name} was read "
                "elsewhere and differs. If it is another source of the same name, give it a "
                "--namespace (a package, when it is packed). If it is a copy, sync the two folders "
                "and hydrate that one. --force replaces the mount's records with these"
            )
        if not held and name not in self.offer.coverage.direct:
            for old, token in self.local.items():
                if token == read.read_from and os.path.basename(self.held[old].path) == name:
                    raise RefusedError(
                        f"the mount has the folder {name!r} under the namespace {old!r}; pack it "
                        f"with --namespace {old}, or use --force to load it beside that"
                    )

    def _guard(self, name: str, group: _Tally) -> None:
        """Refuse to remove over half of an origin, or to overwrite it from an unknown place."""
        read, held, tally = self.read[name], self.held.get(name), self.tallies[name]
        if self.offer.is_delta:
            return
        is_direct = name in self.offer.coverage.direct
        counts_changes = False
        if held and not (held.lacks and not read.lacks) and not self._is_at_home(name):
            counts_changes = is_elsewhere(read, held) and (is_direct or not is_roaming(read, held))
            # A store of version 1 knows no place, so other files are the only sign of another one.
            counts_changes |= is_direct and not held.read_from and bool(tally.removed)
        total, count = group.held, group.removed + counts_changes * tally.changed
        if count and 2 * count > total:
            verb = "overwrite or remove" if counts_changes and tally.changed else "remove"
            keep = f"to add and update only, {self.rules.keep_hint}; " * (verb == "remove")
            raise RefusedError(
                f"this would {verb} {count} of the {max(total, count)} records of {name!r}. If it "
                "is another source of the same name, import or pack it with --namespace; "
                f"{keep}to {verb} them, --force"
            )

    def _is_at_home(self, name: str) -> bool:
        return self.read[name].read_from == self.local.get(name)

    def _remembered(self, name: str) -> StoredOrigin:
        offer, rules, held = self.offer, self.rules, self.held.get(name)
        overrules = rules.force or rules.mirror
        if held and self._older(name):
            return held
        if held and self._is_from_rival(name) and not overrules:
            # It stays the local folder's. If it is the same, it shows how late that state held.
            as_of = None if self.tallies[name].differs else self.read[name].as_of
            return replace(held, confirmed_at=min(as_of, self.now)) if as_of else held
        return after_reading(
            held,
            self.read[name],
            state=offer.states.get(name, NO_RECORDS),
            path=offer.coverage.direct.get(name),
            coverage=offer.coverage,
            has_changed=self.tallies[name].differs,
            goes_back=rules.rewind or rules.mirror,
            is_forced=overrules,
            now=self.now,
        )
