"""YAML values: as typed, whatever stands beside them, and within limits."""

import random
import subprocess
import sys

import pytest
import yaml
from hotmem_pack.importers.markdown.syntax import frontmatter
from hotmem_pack.importers.markdown.syntax.yaml_values import FrontmatterError, load

# Keys that are not plain text, or that make the block long or invalid.
NEIGHBOURS = [
    *("n: 1", "n: 1.10", "n:", "7: x", "n: &a x", "<<: {n: x}", "n: !!str x", "n: '\u2028'"),
    *(f"n: {'x' * 5000}", f"n: [{'[x], ' * 300}]", "n: a: b", "n: {{ date }}"),
]
SCALARS = [
    *("1.10", "12", "-3", "007", "1e3", "1e+16", "0x1f", "1_0", ".5", "-.INF", ".nan", "+1", "~"),
    *("0", "0o7", "0b1", "5.", "_1", "1E-3"),
    *("null", "Null", "true", "False", "NO", "2026-01-01", "12:30", "a", "a 12", "wow!!", "é"),
]
TYPED = {"0": 0, "12": 12, "-3": -3, "1e+16": 1e16, "null": None, "true": True}


def field(*entries):
    return frontmatter.read("\n".join(["---", *entries, "---"])).fields["key"]


@pytest.mark.parametrize("neighbour", NEIGHBOURS, ids=range(len(NEIGHBOURS)))
def test_a_value_that_parsers_dispute_is_the_same_beside_any_key(neighbour):
    assert field("key: [?x]") == field("key: [?x]", neighbour) == ["?x"]


def test_no_value_depends_on_other_keys():
    pieces = [*SCALARS, "?", "?x", ":", ": ", ", ", "[", "]", "{", "}", "'", '"', " ", " #", "\t"]
    pieces += ["!x ", "\\ud83d\\ude00", "\x1b", "\x85", "<<", "%", "\n  ", "\n  - ", "|-\n  a"]
    choice = random.Random(11)
    for _ in range(5000):
        around = choice.choice(["{}", "[{}]", "{{{}}}", '"{}"', "'{}'"])
        entry = "key: " + around.format("".join(choice.choices(pieces, k=choice.randint(1, 4))))
        try:
            alone = load(f"{entry}\n")["key"]
        except FrontmatterError:
            continue
        entries = [entry, *choice.sample(NEIGHBOURS, 2)]
        choice.shuffle(entries)
        assert repr(field(*entries)) == repr(alone), entries


@pytest.mark.parametrize("scalar", SCALARS)
def test_only_a_plain_scalar_is_typed_and_only_as_json_spells_it(scalar):
    typed = TYPED.get(scalar, scalar)
    expected = {
        "{}": typed,
        "{} # note": typed,
        "&a {}": typed,
        "[{0} , {0}]": [typed, typed],
        "\n- {}": [typed],
        "\n  {0}: {0}": {scalar: typed},
        '{{"a":{}}}': {"a": typed},
        '{{"a !": {}}}': {"a !": typed},
        "'{}'": scalar,
        "!!str {}": scalar,
        "!!int {}": scalar,
        "|-\n  {}": scalar,
        ">\n  {0}\n  {0}": f"{scalar} {scalar}\n",
        '" {0}, {0}\n  "': f" {scalar}, {scalar} ",
        "\n  {0}\n  {0}": f"{scalar} {scalar}",
    }
    for form, value in expected.items():
        assert repr(load(f"n: 1\nkey: {form.format(scalar)}")["key"]) == repr(value), form


@pytest.mark.parametrize(
    "entry",
    ["key:\tvalue", 'key: "two\nlines"', "key: [\na,\nb\n]", "key: a\nkey: b", "key: {x, y}"],
)
def test_what_lenient_parsers_take_has_the_value_that_they_give(entry):
    assert field(entry) == yaml.load(entry, yaml.CSafeLoader)["key"]


@pytest.mark.parametrize("text", ["a: &a [*a]", "a: &a\n  b: *a", "n:\na: [1, &a {b: [*a]}]"])
def test_an_alias_inside_its_own_anchor_is_an_error(text):
    with pytest.raises(FrontmatterError, match="its own anchor"):
        load(text)


def test_an_alias_may_name_what_holds_a_null():
    assert load("a: &a {b: }\nc: [*a, '*', ~]") == {"a": {"b": None}, "c": [{"b": None}, "*", "~"]}


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("a: 1\nb: c: d\n", 1),
        ("a: 1\nb: x\nc:\n  - {{ date }}\n", 2),
        ("a: 1\n--- \nb: 2\n", 1),
        ("a: x\0\nprivate: true\n", 0),
    ],
)
def test_an_error_has_its_line_and_quotes_no_input(text, line):
    with pytest.raises(FrontmatterError) as raised:
        load(text.replace("a:", "secret:"))
    assert raised.value.line == line
    assert "secret" not in str(raised.value)


def test_no_nesting_or_alias_crashes_the_process():
    script = r"""
from hotmem_pack.importers.markdown.syntax.yaml_values import FrontmatterError, load
chain = "".join(f"k{n + 1}: &k{n + 1} {'[' * 250}*k{n}{']' * 250}\n" for n in range(1000))
for text in (
    *(f"a:{end}{unit * 200_000}x" for end in "\n\r" for unit in ("- ", "? ", "-\t", "- ? ")),
    *(f"a: {unit * 200_000}" for unit in ("[", "{a: ", "[a: ")),
    "".join(f"{' ' * n}a:\n{' ' * n}-\n" for n in range(1000)),
    f"k0: &k0 x\n{chain}",
    f"a: &a {'x' * 500_000}\nb: [{'*a,' * 100_000}]",
):
    try:
        load(text)
    except FrontmatterError:
        continue
    raise SystemExit(f"accepted {text[:20]!r}")
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_pages_without_frontmatter_do_not_pay_for_importing_its_library(tmp_path):
    (tmp_path / "a.md").write_text("Text")
    script = "import sys, hotmem_pack as hp; hp.inspect(sys.argv[1]); exit('yaml' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == 0
    (tmp_path / "a.md").write_text("---\na: b\n---\nText")
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == 1
