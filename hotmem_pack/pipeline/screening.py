"""What is withheld from a team beyond its labels: secrets, and files that nothing refers to."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from itertools import chain

from ..destination import Spool
from ..lifecycle import needs_referrer, referred_ids
from ..record import Record, to_json
from ..system.files import is_text
from ..system.ignoring import matcher
from ..system.references import FileNames
from ..system.threads import Worker
from .batches import BATCH_RECORDS, Batch
from .opened import OpenedSource
from .secret_scan import Secret, scanner, secret_in_attachment, secrets_in

# Reading goes on while the scanner starts, which takes about as long as this many batches.
_BATCHES_AHEAD = 24
_MAX_REFERRING_BYTES = 16 << 20
Withhold = Callable[[Record, bytes], None]


def scanned(
    source: OpenedSource, batches: Iterator[Batch], withhold: Withhold | None
) -> Iterator[Batch]:
    """The batches without the records that hold a secret. With no `withhold`, those only warn."""
    is_allowed = matcher(source.options.get("allow_secrets", ()))

    def without_secrets(batch: Batch, secrets: dict[int, Secret]) -> Batch:
        for position, record in enumerate(batch.records if source.attachments else ()):
            attachment = source.attachments.get(record.attachment or "")
            if attachment and (secret := secret_in_attachment(attachment)):
                secrets.setdefault(position, secret)
        dropped = set()
        for position, secret in sorted(secrets.items()):
            record = batch.records[position]
            if not is_allowed(name := record.source_uri or record.identifier or record.id):
                _warn(source, name, record, secret, is_withheld=withhold is not None)
                if withhold:
                    withhold(record, batch.fingerprints[position])
                    dropped.add(position)
        return batch.without(dropped)

    waiting: deque[tuple[Batch, Future[dict[int, Secret]]]] = deque()
    with Worker(backlog=_BATCHES_AHEAD + 2) as worker:
        if not source.memo or source.memo.is_first:  # A refresh may have nothing to scan.
            worker.submit(scanner)
        for batch in batches:
            waiting.append((batch, worker.submit(secrets_in, batch.records)))
            while waiting and (waiting[0][1].done() or len(waiting) > _BATCHES_AHEAD):
                batch, secrets = waiting.popleft()
                yield without_secrets(batch, secrets.result())
        for batch, secrets in waiting:
            yield without_secrets(batch, secrets.result())


def _warn(
    source: OpenedSource, name: str, record: Record, secret: Secret, is_withheld: bool
) -> None:
    if secrets_in([Record(fact_text=name)]):
        name = f"a record of {source.name}"
    where = f"{name}:{secret.line}" if secret.line and record.source_uri else name
    result = "is withheld" if is_withheld else "would be withheld from a team"
    message = (
        f"it has what looks like a secret ({secret.rule}), so it {result}; take that out, "
        "or release it with --allow-secrets"
    )
    source.warn("secret", message, where)


def referred_to(
    source: OpenedSource, batches: Iterator[Batch], withhold: Withhold, withhold_passed: Withhold
) -> Iterator[Batch]:
    """The batches without the files that have no label, and that no record that travels names."""
    is_included = matcher(source.options.get("include", ()))

    def is_unlabelled(record: Record) -> bool:
        return needs_referrer(record) and not is_included(record.source_uri)

    files = Batch()
    with Spool() as travelling:
        for batch in batches:
            records = batch.records
            ours = [at for at, record in enumerate(records) if "pack" in record.metadata]
            unlabelled = {at for at in ours if is_unlabelled(records[at])}
            travelling.extend(batch.lines[at] for at in ours if at not in unlabelled)
            files.extend(batch.only(sorted(unlabelled)))
            yield batch.without(unlabelled)
        # Of the records that a refresh passed over, there are only outlines.
        passed = source.memo.passed_outlines() if source.memo else []
        old_files = [(one, fingerprint) for one, fingerprint in passed if is_unlabelled(one)]
        old_pages = (one for one, _ in passed if one.metadata and not is_unlabelled(one))
        all_files = [*files.records, *(one for one, _ in old_files)]
        wanted = _wanted(source, all_files, chain(travelling, old_pages))
    for outline, fingerprint in old_files:
        if outline.id not in wanted:
            withhold_passed(outline, fingerprint)
    kept = []
    for position, record in enumerate(files.records):
        if record.id in wanted:
            kept.append(position)
        else:
            withhold(record, files.fingerprints[position])
    if unwanted := len(all_files) - len(wanted):
        message = (
            f"files that no shared page refers to are withheld ({unwanted:,}); link to them, or "
            "name them with --include"
        )
        source.warn("unreferenced", message, source.name)
    for start in range(0, len(kept), BATCH_RECORDS):
        yield files.only(kept[start : start + BATCH_RECORDS])


def _wanted(source: OpenedSource, files: list[Record], travelling: Iterable[Record]) -> set[str]:
    by_id = {record.id: record for record in files}
    by_path = {(record.namespace, record.source_uri): record for record in files}
    paths = defaultdict(list)
    # With the withheld files' names, a name that is theirs is not taken for part of another's.
    for namespace, path in (*by_path, *source.withheld_files):
        paths[namespace].append(path)
    names = {namespace: FileNames(own) for namespace, own in paths.items()}

    def files_named_by(record: Record) -> list[str]:
        found = list(map(by_id.get, referred_ids(record)))
        if own := names.get(record.namespace):
            named = own.referred_to(_all_text(source, record), record.source_uri)
            found += [by_path.get((record.namespace, path)) for path in named]
        return sorted({file.id for file in found if file})

    find: Callable[[Record], list[str]] = files_named_by
    if source.memo:
        known = sorted((place, file.id) for place, file in by_path.items())
        find = source.memo.remembering(find, [known, sorted(by_id), sorted(source.withheld_files)])
    wanted: set[str] = set()
    for first in travelling if files else ():
        waiting = [first]
        while waiting and len(wanted) < len(by_id):
            for name in set(find(waiting.pop())) - wanted:
                wanted.add(name)
                waiting.append(by_id[name])  # A canvas shows images in its turn.
    return wanted


def _all_text(source: OpenedSource, record: Record) -> str:
    parts = [record.fact_text, to_json(record.metadata.get("frontmatter")).decode()]
    if attachment := source.attachments.get(record.attachment or ""):
        with attachment.open() as file:
            if is_text(head := file.read(8192)):
                data = head + file.read(_MAX_REFERRING_BYTES)
                parts.append(data.replace(b"\0", b"").decode(errors="replace"))
    return "\n".join(parts)
