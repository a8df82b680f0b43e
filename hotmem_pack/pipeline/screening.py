"""What is withheld from a team beyond its labels: secrets, and files that nothing refers to."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future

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
    source: OpenedSource, batches: Iterator[Batch], withhold: Withhold
) -> Iterator[Batch]:
    """The batches without the files that have no label, and that no record that travels names."""
    is_included = matcher(source.options.get("include", ()))
    files = Batch()
    with Spool() as travelling:
        for batch in batches:
            records = batch.records
            ours = [at for at, record in enumerate(records) if "pack" in record.metadata]
            unlabelled = {at for at in ours if needs_referrer(records[at])}
            unlabelled -= {at for at in unlabelled if is_included(records[at].source_uri)}
            travelling.extend(batch.lines[at] for at in ours if at not in unlabelled)
            files.extend(batch.only(sorted(unlabelled)))
            yield batch.without(unlabelled)
        wanted = _wanted(source, files.records, travelling) if files.records else set()
    kept = []
    for position, record in enumerate(files.records):
        if record.id in wanted:
            kept.append(position)
        else:
            withhold(record, files.fingerprints[position])
    if unwanted := len(files.records) - len(kept):
        message = (
            f"files that no shared page refers to are withheld ({unwanted:,}); link to them, or "
            "name them with --include"
        )
        source.warn("unreferenced", message, source.name)
    for start in range(0, len(kept), BATCH_RECORDS):
        yield files.only(kept[start : start + BATCH_RECORDS])


def _wanted(source: OpenedSource, files: list[Record], travelling: Spool) -> set[str]:
    by_id = {record.id: record for record in files}
    by_path = {(record.namespace, record.source_uri): record for record in files}
    paths = defaultdict(list)
    # With the withheld files' names, a name that is theirs is not taken for part of another's.
    for namespace, path in (*by_path, *source.withheld_files):
        paths[namespace].append(path)
    names = {namespace: FileNames(own) for namespace, own in paths.items()}
    wanted: set[str] = set()
    for first in travelling:
        waiting = [first]
        while waiting and len(wanted) < len(by_id):
            record = waiting.pop()
            found = list(map(by_id.get, referred_ids(record)))
            if own := names.get(record.namespace):
                named = own.referred_to(_all_text(source, record), record.source_uri)
                found += [by_path.get((record.namespace, path)) for path in named]
            for file in found:
                if file and file.id not in wanted:
                    wanted.add(file.id)
                    waiting.append(file)  # A canvas shows images in its turn.
    return wanted


def _all_text(source: OpenedSource, record: Record) -> str:
    parts = [record.fact_text, to_json(record.metadata.get("frontmatter")).decode()]
    if attachment := source.attachments.get(record.attachment or ""):
        with attachment.open() as file:
            if is_text(head := file.read(8192)):
                data = head + file.read(_MAX_REFERRING_BYTES)
                parts.append(data.replace(b"\0", b"").decode(errors="replace"))
    return "\n".join(parts)
