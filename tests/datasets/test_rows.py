import csv
import io
import json
import tracemalloc
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmguard.datasets import RowError, json_files, lines, parse_map, read_cases, read_rows
from llmguard.errors import LlmguardError

FIELDS = {"question": ("query",), "answer": ("response", "actual_output"), "value": (), "time": ()}
CLEAN = [("Où?", "Paris, oui"), ("Two?", 'a "b"\nc'), ("Quiet?", "")]
OBJECTS = [{"question": question, "answer": answer} for question, answer in CLEAN]
LINES = "".join(json.dumps(row) + "\n" for row in OBJECTS)


def rows_of(content, name="rows.csv", mapping=None, required=("answer",)):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_rows(name, FIELDS, mapping, required)


def outcomes(rows, read=lambda row: row.text("answer")):
    results = []
    for row in rows:
        try:
            results.append(read(row))
        except RowError as error:
            results.append(str(error))
    return results


def table(rows, header=("question", "answer"), **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows([header, *rows])
    return text.getvalue()


def column(field, cells, separator=","):
    rows = [("x", cell) for cell in cells]
    return rows_of(table(rows, ("answer", field), delimiter=separator))


SAVED = {
    "plain.csv": table(CLEAN),
    "excel.csv": "\ufeff" + table(CLEAN, delimiter=";").replace("\n", "\r\n"),
    "mac.csv": table(CLEAN).replace("\n", "\r"),
    "tabs.txt": table(CLEAN, delimiter="\t"),
    "bars.csv": table(CLEAN, delimiter="|"),
    "hint.csv": "sep=;\n" + table(CLEAN, delimiter=";"),
    "titled.csv": "Answers, March\n\nAnswer\n,\n" + table(CLEAN),
    "bracketed-title.csv": "[draft] answers\n" + table(CLEAN),
    "names.csv": table(CLEAN, (" QUERY ", "Actual Output")),
    "blanks.csv": table([CLEAN[0], (), ("", ""), (" ", ""), *CLEAN[1:], ("", "")]),
    "joined.csv": table(CLEAN[:1]) + table(CLEAN[1:]),
    "padded.csv": table([("", *row, "", "") for row in CLEAN], ("", "question", "answer", "", "")),
    "spaced.csv": 'question, answer\nOù?, "Paris, oui"\nTwo?, "a ""b""\nc"\nQuiet?, \n',
    "plain.jsonl": LINES,
    "misnamed.csv": LINES,
    "misnamed.json": LINES,
    "untidy.jsonl": "\ufeff# made by hand\n\n" + LINES.replace("\n", ",\r\n\r\n"),
    "camel.jsonl": LINES.replace('"answer"', '"actualOutput"'),
    "list.json": json.dumps(OBJECTS),
    "indented.json": "// cases\n" + json.dumps(OBJECTS, indent=2),
    "fenced.json": f"```json\n{json.dumps(OBJECTS, indent=1)}\n```\n",
    "wrapped.json": json.dumps({"tags": [{"a": 1}], "data": OBJECTS, "count": 3}),
    "wrapped-indented.json": json.dumps({"data": OBJECTS}, indent=2),
    "jq.jsonl": "\n".join(json.dumps(row, indent=2) for row in OBJECTS),
    "ragas.json": json.dumps({name: [row[name] for row in OBJECTS] for name in OBJECTS[0]}),
    "pandas.json": json.dumps({name: dict(enumerate(row[name] for row in OBJECTS)) for name in OBJECTS[0]}),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(name):
    assert [(row.text("question"), row.text("answer")) for row in rows_of(SAVED[name], name)] == CLEAN


def test_one_column_keeps_its_commas_and_its_empty_answers():
    assert outcomes(rows_of('answer\nYes, it is; really\n""\n\n# A heading\n')) == [
        "Yes, it is; really",
        "",
        "# A heading",
    ]


@pytest.mark.parametrize("header", [("question", "answer"), ("n", "answer")])
def test_a_table_inside_an_answer_is_not_the_header(header):
    answers = ["a", "See:\n| Query | Response | Value | Time |\n| 1 | 2 | 3 | 4 |", "b"]
    assert outcomes(rows_of(table([("q", answer) for answer in answers], header))) == answers


def test_bad_json_lines_are_named_and_the_good_ones_kept():
    deep = "[" * 100_000
    content = f'{{"answer": "a\n{{"answer": "b"}}\n\n[1]\n{deep}\n{{"answer": "c", "value": NaN}}\n{{"ans'
    assert outcomes(rows_of(content, "log.jsonl")) == [
        "log.jsonl, line 1: not valid JSON: unterminated string",
        "b",
        "log.jsonl, line 4: a row must be a JSON object, not a list",
        "log.jsonl, line 5: the JSON is nested too deeply",
        "c",
        "log.jsonl, line 7: not valid JSON: unterminated string",
    ]


def test_an_open_quote_does_not_swallow_the_rows_after_it():
    first, bad, *rest, extra = outcomes(rows_of('question,answer\nq,"a\nb"\nq,"oops\nq,c\nq,"d"\nq,e,f\n'))
    assert (first, rest) == ("a\nb", ["c", "d"])
    assert bad.startswith("rows.csv, line 4: a quote is not closed")
    assert extra.startswith("rows.csv, line 7: 3 cells under 2 titles")


def test_a_closing_row_of_totals_is_not_taken_for_data():
    *data, total = outcomes(rows_of("question,answer\nMean,1\nq,2\nTotal:,3\n,\n"))
    assert data == ["1", "2"] and "line 4: this looks like a row of totals" in total
    assert outcomes(rows_of("question,answer\ntotal,1\ntotal,2\nSum,of its parts\n")) == [
        "1",
        "2",
        "of its parts",
    ]


def test_broken_json_says_where_reading_stopped():
    good, bad = outcomes(rows_of('[\n{"answer": "a"},\n{"answer":\n oops},\n{"answer": "b"}]', "a.json"))
    assert (good, bad) == ("a", "a.json, line 4: not valid JSON: expecting value; nothing after it was read")


def test_a_row_past_the_limit_is_refused_alone(monkeypatch):
    monkeypatch.setattr(json_files, "ROW_LIMIT", 100)
    monkeypatch.setattr(lines, "ROW_LIMIT", 100)
    content = '{"answer": "a"}\n' + json.dumps({"answer": "x" * 450}) + '\n{"answer": "b"}\n[]\n'
    first, long, second, last = outcomes(rows_of(content, "a.jsonl"))
    assert (first, second) == ("a", "b")
    assert "line 2: the row is longer than the limit" in long
    assert "line 4" in last


@pytest.mark.parametrize(
    ("content", "mapping", "message"),
    [
        ("Report\nq;reply\n1;2\n", None, "no `answer` column, only 'q', 'reply'; name it with --map answer="),
        ('{"reply": 1}\n{"text": 2}\n', None, "no `answer` column, only 'reply', 'text'"),
        ("answer\na\n", {"question": "asked"}, "no column 'asked'"),
        ("answer\na\n", {"anser": "x"}, "did you mean `answer`"),
        ("answer\ncafé\n".encode("cp1252"), None, "not UTF-8 text; save it as UTF-8"),
        ("answer\na\n".encode("utf-16"), None, "not UTF-8 text"),
    ],
)
def test_a_fault_of_the_whole_file_is_said_once(content, mapping, message):
    with pytest.raises(LlmguardError, match=message):
        list(rows_of(content, mapping=mapping))


@pytest.mark.parametrize(("path", "cause"), [("absent.csv", "No such file"), (".", "Is a directory")])
def test_a_path_that_cannot_be_read(path, cause):
    with pytest.raises(LlmguardError, match=cause):
        list(read_rows(path, FIELDS))


@pytest.mark.parametrize("content", ["", "\n\n", "question,answer\n", "[]"])
def test_a_file_with_no_rows(content):
    assert list(rows_of(content)) == []


def test_rival_columns_are_never_chosen_between_silently():
    [rivals, same, one] = outcomes(rows_of("response,actual_output\na,b\nc,c\n,d\n"))
    assert "both 'response' and 'actual_output' could be `answer`; choose with --map" in rivals
    assert (same, one) == ("c", "d")
    assert "rename one" in outcomes(rows_of("answer,answer\na,b\n"))[0]
    assert outcomes(rows_of("response,answer,question\na,b,q\nc,,q\n")) == ["b", ""]


def test_map_reaches_nested_values_and_takes_its_column_from_other_fields():
    mapping = parse_map(["Answer = out.choices.0.text", "value=query"])
    [row] = rows_of('{"out": {"Choices": [{"text": "a"}]}, "query": 3}', mapping=mapping)
    assert (row.text("answer"), row.number("value"), row.text("question")) == ("a", 3, None)
    with pytest.raises(LlmguardError, match="FIELD=COLUMN"):
        parse_map(["answer"])


@pytest.mark.parametrize(
    ("separator", "cells", "numbers"),
    [
        (
            ",",
            ["0.5", " 4 ", "1e-3", "85%", "−1", "TRUE", "no", "3.667"],
            [0.5, 4, 0.001, 0.85, -1, 1, 0, 3.667],
        ),
        (",", ["", "NA", "NaN", "null"], [None] * 4),
        (",", ["1,234.5", "1,234", "1 234"], [1234.5, 1234, 1234]),
        (";", ["3,667", "1.234", "0,5", "1.234,5"], [3.667, 1234, 0.5, 1234.5]),
        (";", ["3.667", "4.5"], [3.667, 4.5]),
        (";", ["0,002", "0.002"], [0.002, 0.002]),
        (",", ["$0.002", "0.5 USD", "800 ms", "1.5s"], [0.002, 0.5, 0.8, 1.5]),
    ],
)
def test_numbers(separator, cells, numbers):
    assert [row.number("value") for row in column("value", cells, separator)] == numbers


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("1,234", "could be 1234 or 1.2340"),
        ("1.234", "could be"),
        ("inf", "not a number"),
        ("ok", "not a number"),
    ],
)
def test_numbers_that_are_bad_or_could_be_read_two_ways(cell, cause):
    bad, good = outcomes(column("value", [cell, "7"], ";"), lambda row: row.number("value"))
    assert cause in bad and f"line 2: `value` '{cell}'" in bad
    assert good == 7


def test_lists_of_numbers():
    cells = ["[4, 5]", "4;5", "4 5", "4", "", "4,5,2", "4,5"]
    expected = [[4, 5], [4, 5], [4, 5], [4], [], [4, 5, 2], [4, 5]]
    assert [row.numbers("value") for row in column("value", cells)] == expected
    assert "could be [4,5] or 4.5" in outcomes(column("value", ["4,5"]), lambda row: row.numbers("value"))[0]
    assert [row.numbers("value", several=True) for row in column("value", ["1,5"])] == [[1, 5]]
    assert [row.numbers("value") for row in rows_of("answer;time;value\nx;0,25;4,5\n")] == [[4.5]]


MOMENT = datetime(2027, 3, 4, 15, 30, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    "cells",
    [
        ["2027-03-04T15:30:00Z"],
        ["2027-03-04 16:30:00+01:00"],
        ["2027-03-04 15:30:00 UTC"],
        ["2027/3/4 15:30"],
        ["04.03.2027 15:30"],
        ["04/03/2027 15:30", "25/03/2027"],
        ["3/4/27 3:30 PM", "3/25/27"],
        ["Mar 4, 2027, 3:30 pm"],
        ["Thu, 04 Mar 2027 15:30:00 GMT"],
        [f"{MOMENT:.0f}"],
        [f"{MOMENT * 1e3:.0f}"],
        [f"{MOMENT * 1e9:.0f}"],
        ["46450.6458333333"],
    ],
    ids=lambda cells: cells[0],
)
def test_times(cells):
    assert next(column("time", cells)).time("time") == MOMENT


def test_seconds_from_zero_are_not_taken_for_a_spreadsheets_days():
    assert [row.time("time") for row in column("time", ["0", "46450"])] == [0, 46450]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [("04/03/2027", "day or the month first"), ("2027-02-30", "not a time"), ("Total", "not a time")],
)
def test_times_that_are_bad_or_could_be_read_two_ways(cell, cause):
    assert cause in outcomes(column("time", [cell]), lambda row: row.time("time"))[0]


@pytest.mark.parametrize("name", ["big.jsonl", "big.json", "wrapped.json", "big.csv"])
def test_memory_does_not_grow_with_the_file(name):
    objects = [{"question": "q", "answer": "x" * 2000}] * 10_000
    content = {
        "big.jsonl": lambda: "\n".join(map(json.dumps, objects)),
        "big.json": lambda: json.dumps(objects),
        "wrapped.json": lambda: json.dumps({"data": objects}, indent=1),
        "big.csv": lambda: table(row.values() for row in objects),
    }
    rows = rows_of(content[name](), name)
    tracemalloc.start()
    count = sum(1 for _ in rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 10_000
    assert peak < 6e6


TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\r\0"))


@given(st.lists(TEXT, min_size=1, max_size=5), st.sampled_from(",;\t|"), st.integers(1, 40))
def test_any_text_comes_back_from_each_format(answers, separator, chunk):
    objects = [{"question": "q", "answer": answer, "value": 12.5e10} for answer in answers]
    contents = [
        table([("q", answer) for answer in answers], delimiter=separator),
        "\n".join(json.dumps(row, ensure_ascii=False) for row in objects),
        json.dumps({"count": 1.5e10, "rows": objects}, ensure_ascii=False),
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_files, "CHUNK", chunk)
        for content in contents:
            assert outcomes(rows_of(content, "file")) == answers


PIECES = ['"answer"', '"messages"', '"role"', "answer", "input", "1", "null", "1/2/03", *'{}[]:,;"\n\\ \0#']


@given(st.lists(st.sampled_from(PIECES), max_size=30), st.sampled_from(["", "answer,time\n", '{"answer":']))
def test_no_file_gives_anything_but_rows_or_a_message(pieces, start):
    try:
        outcomes(rows_of(start + "".join(pieces)), lambda row: (row.time("time"), row.numbers("answer")))
        list(read_cases("rows.csv"))
    except LlmguardError as error:
        assert "rows.csv" in str(error)
