import random

import tomlkit

from mlpin.files import parse_toml
from mlpin.inputs.toml import Document


def strings(value, key=()):
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict | list):
        for part, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from strings(inner, (*key, part))


def assert_every_string_is_located(text):
    document = Document(text, "x.toml")
    for key, value in strings(document.data):
        line, start, end = document.spans[key]
        assert parse_toml("x = " + text[start:end], "")["x"] == value
        assert line == text.count("\n", 0, start) + 1


def test_strings_are_located_in_awkward_toml():
    assert_every_string_is_located('''
a.b . "c.d" = 'x' # ] " [
numbers = [1.5, 1979-05-27 07:32:00, "after", [ ], { }, ["deep"]]
[[t]]
long = """two "quoted" \\"""
lines"""" # a quote ends it
[[t.u]]
v = \'\'\'it's\'\'\'
[[t]]
[t.w]
list = [ # comment
  "#", "]",
  { k = "", m.n = ['z'] },
]
[[t.u]]
v = "second"
''')


def test_strings_are_located_in_random_documents():
    rng = random.Random(1)

    def table(depth):
        return {rng.choice(["a", "b", "c-d", "e.f", "g h"]): value(depth) for _ in range(rng.randint(0, 4))}

    def value(depth):
        kind = rng.randint(0, 4 if depth else 1)
        if kind < 2:
            return "".join(rng.choices("ab\"'#[]{},=.\\\n ", k=rng.randint(0, 5))) if kind else 1.5
        return (
            table(depth - 1) if kind == 2 else [(table, value)[kind - 3](depth - 1) for _ in range(rng.randint(0, 3))]
        )

    for _ in range(150):
        assert_every_string_is_located(tomlkit.dumps(table(3)))
