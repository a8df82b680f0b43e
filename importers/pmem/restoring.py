"""Making a store's files equal to a copy of them. Only this ever replaces or removes one."""

from collections import Counter

from hotmem_pack.destination import Export, Spool
from hotmem_pack.record import canonical, fingerprint_of

from .composing import original_file
from .reader import origin_of, read


def restore_own_files(export: Export, records: Spool) -> Spool:
    """Returns the records that an export had added, and that have to be appended again."""
    store, rest = export.existing(), export.keep_open(Spool())
    stored: dict[str, tuple[str, bytes]] = {}
    with export.adding_to(export.path, all_or_none=True) as update:
        for old in read(store) if export.path.is_dir() else ():
            if export.has(old.id):
                stored[old.id] = store.file, fingerprint_of(old)
            elif export.may_remove(old):
                update.allow(store.file)
                update.removals.append(store.file)
        for record in records:
            path, fingerprint = stored.get(record.id, ("", b""))
            if fingerprint == fingerprint_of(record):
                continue
            is_own = record.pack.get("origin") == origin_of(store.namespace)
            if is_own and (original := original_file(export, record)):
                (staged := update.staged / original.path).parent.mkdir(parents=True, exist_ok=True)
                staged.write_bytes(original.data)
                if path:
                    update.allow(path)
            else:
                rest.extend([canonical(record)])
    export.changes |= Counter(change.action for change in update.changes)
    return rest
