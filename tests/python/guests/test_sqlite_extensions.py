"""The extensions that the SQLite of a Linux distribution has."""

import pytest

ROWS = "insert into t values ('red fox'), ('red hen'), ('fox')"
SEARCH = "select a from t where a match '(red AND fox) OR hen'"
FOUND = [("red fox",), ("red hen",)]


@pytest.mark.parametrize(
    ("script", "query", "expected"),
    [
        *((f"create virtual table t using fts{n}(a); {ROWS}", SEARCH, FOUND) for n in (3, 4, 5)),
        (
            "create virtual table t using rtree(id, a, b);"
            "insert into t values (1, 0, 5), (2, 6, 9)",
            "select id from t where a <= 3 and b >= 3",
            [(1,)],
        ),
        ("", "select sum(value), '{\"a\": 4}' ->> 'a' from json_each('[1, 2]')", [(3, 4)]),
        ("", "select pow(2, 5), ln(1), soundex('Robert')", [(32.0, 0.0, "R163")]),
        ("create table t(a)", "select pageno from dbstat where name = 't'", [(2,)]),
    ],
)
def test_an_extension_answers(box, script, query, expected):
    box.python(f"import sqlite3; db = sqlite3.connect('db'); db.executescript({script!r})").check()
    rows = box.python(f"db.execute({query!r}).fetchall()").check().value
    assert list(map(tuple, rows)) == expected
