"""A wiki with one page to forget, and a search for what is left of it."""

from machines import unpacked

WORD = b"zqxjkv"
SECRET = (
    "Ottoline keeps her spare key under the zqxjkv stone by the north gate.\n"
    "She comes on Fridays, pays in cash, and likes the late pears best.\n"
    "Her brother fetches the crates when she is away at the coast.\n"
)
NEW = "The orchard opens in May, and the press is booked for autumn.\n"
OTHERS = {"list.md": "one\ntwo\nthree\nfour\nfive\n", "plums.md": "Plums ripen in August.\n"}
PAGES = {"ottoline.md": SECRET, **OTHERS}


def forget(machine, select="path=ottoline.md", **options):
    return machine.forget(select, repo=machine.repo, **options)


def holders(*all_machines, word=WORD):
    """The folders of these machines, and their repositories, that have the word."""
    folders = {f for one in all_machines for f in (one.repo, *one.root.iterdir())}
    return sorted(str(folder) for folder in folders if word in unpacked(folder))
