import pytest

from llmguard.checks.schemas import SchemaCache, UnusableSchema, schema_of

CITY = {"$defs": {"city": {"type": "string"}}}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "number", "minimum": 0, "exclusiveMinimum": True}, 1, 0),
        ({"items": [{"type": "string"}], "additionalItems": False}, ["a"], ["a", "b"]),
        ({"dependencies": {"card": ["cvc"]}}, {"card": 1, "cvc": 2}, {"card": 1}),
        ({"properties": {"a": {"type": "string", "required": True}}}, {"a": "x"}, {}),
        (
            {"properties": {"required": True, "enum": {"type": "string", "nullable": True}}},
            {"enum": None},
            {"enum": 1},
        ),
        ({"type": "string", "nullable": True}, None, 1),
        ({"type": "string", "nullable": False}, "a", None),
        ({"type": "string", "enum": ["c", "f"], "nullable": True}, None, "k"),
        ({"items": {"$ref": "#/$defs/city", "nullable": True}} | CITY, [None, "Oslo"], [1]),
        ({"anyOf": [{"type": "string"}, {"type": "integer"}], "nullable": True}, None, []),
        ({"const": {"type": "a", "nullable": True}}, {"type": "a", "nullable": True}, None),
    ],
)
def test_older_drafts_and_nullable_are_understood(schema, good, bad):
    assert schema_of(schema).problem(good) is None
    assert schema_of(schema).problem(bad)


def test_a_schema_that_fits_no_draft_is_unusable():
    with pytest.raises(UnusableSchema, match=r"at \$\.type"):
        schema_of({"type": "word"})


def test_the_cache_keeps_the_recent_schemas_that_fit_its_limit():
    cache = SchemaCache(100_000)
    first, second, third = (b'{"description": "%b"}' % (letter * 900) for letter in (b"a", b"b", b"c"))
    kept, evicted = cache.get(first), cache.get(second)
    cache.get(first)
    cache.get(third)
    cache.get(b'{"description": "%b"}' % (b"too large" * 900))
    assert cache.get(first) is kept
    assert cache.get(second) is not evicted
