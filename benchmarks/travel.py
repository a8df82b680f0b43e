"""What deltas, signing, encryption and the secret scan cost, against a plain pack and restore."""

import pyrage

from .harness import WORK, Run, expect_equal, ours, publish, run, size_of, typical
from .inputs import edit_one_percent, make


def _make_keys() -> str:
    run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key-ssh"], clear="key-*")
    (WORK / "key-signers").write_text(f"bench {(WORK / 'key-ssh.pub').read_text()}")
    identity = pyrage.x25519.Identity.generate()
    (WORK / "key-age").write_text(str(identity))
    return str(identity.to_public())


def main(seed: int, rounds: int) -> None:
    records, recipient = make("records", 100_000, seed), _make_keys()
    delta = ours(f"pack {edit_one_percent(records)} --since {records} -o our.delta --force")
    pages = make("okf", 10_000, seed)
    sealing = f"--sign key-ssh --encrypt-to {recipient}"
    opening = "--trust key-signers --identity key-age"
    jobs = {
        "pack": (f"pack {records} -o our.hmpack", "our.hmpack"),
        "sealed pack": (f"pack {records} -o our.sealed {sealing}", "our.sealed"),
        "team pack": (f"pack {records} -o our.team --audience team", "our.team"),
        "pages pack": (f"pack {pages} -o our.pages", "our.pages"),
        "team pages pack": (f"pack {pages} -o our.team --audience team", "our.team"),
        "sealed restore": (f"hydrate our.sealed -m our-mount {opening}", "our-mount"),
        "restore": ("hydrate our.hmpack -m our-mount", "our-mount"),
        "delta": ("hydrate our.delta -m our-mount", ""),
    }
    runs: dict[str, list[Run]] = {name: [] for name in jobs}
    for _ in range(2 * rounds - 1):
        for name, (command, old) in jobs.items():
            runs[name].append(ours(command, clear=old))
    expect_equal("digests", runs["delta"][-1].report["digest"], delta.report["digest"])
    seconds = {name: typical(results).seconds for name, results in runs.items()}
    rows = [
        [
            label,
            f"{seconds[job]:.2f} s",
            f"{seconds[plain]:.2f} s",
            f"{seconds[job] / seconds[plain]:.0%}",
        ]
        for label, job, plain in (
            ("Pack, signed and encrypted", "sealed pack", "pack"),
            ("Pack for the team, scanned for secrets", "team pack", "pack"),
            ("The same, of 10,000 pages", "team pages pack", "pages pack"),
            ("Restore, decrypted and trusted", "sealed restore", "restore"),
            ("Apply a delta of 1%, against a restore", "delta", "restore"),
        )
    ]
    small, whole = size_of("our.delta"), size_of("our.hmpack")
    rows.append(
        [
            "Size of that delta",
            f"{small / 1e6:.2f} MB",
            f"{whole / 1e6:.2f} MB",
            f"{small / whole:.1%}",
        ]
    )
    publish("travel", ["100,000 records", "This", "Plain and whole", "Share"], rows)
