import json
from pathlib import Path

import pytest

from llmguard.calibration import from_file, printing
from llmguard.errors import LlmguardError
from tests.support.servers import run_cli

JUDGE, HUMAN = [5, 4, 3, 4, 5, 2, 3, 4, 5, 4], [5, 4, 4, 4, 5, 3, 3, 4, 5, 3]
EXAMPLE = [{"judge": judge, "human": human} for judge, human in zip(JUDGE, HUMAN, strict=True)]


def write(rows):
    Path("scores.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return Path("scores.jsonl")


def assessed(rows):
    (found,) = from_file.read(write(rows)).criteria.values()
    return found


def test_the_command_prints_each_criterion_on_its_own_scale_and_a_warning_exits_0():
    harsh = [
        {"criterion": "tone", "scale": [1, 10], "judge": 2.33 + n % 5, "human": [7, 9]} for n in range(40)
    ]
    unlabelled = [{"criterion": "safety", "judge": 5, "human": human} for human in (None, [], "")]
    same = [{"criterion": "style", "judge": 5, "human": 5}] * 3

    done = run_cli("calibrate", write(EXAMPLE + harsh + unlabelled + same), "--json")

    assert (done.returncode, done.stderr) == (0, "")
    found = json.loads(done.stdout, parse_constant=pytest.fail)["criteria"]
    example = found["overall"]
    assert (round(example["kappa"], 3), round(example["weighted_kappa"], 3), example["exact"]) == (
        0.565,
        0.8,
        0.7,
    )
    assert (example["bias"], example["estimate"]["mean"], example["warnings"]) == (pytest.approx(-0.1), 4, [])
    assert found["tone"]["bias"] == pytest.approx(-3.67)
    assert found["tone"]["estimate"]["low"] < 8 == found["tone"]["estimate"]["mean"]
    assert [warning[:17] for warning in found["tone"]["warnings"]] == [
        "The judge agrees ",
        "The judge's bias ",
        "Reviewers agree p",
    ]
    assert found["safety"]["estimate"] == {"mean": None, "low": None, "high": None}
    assert (found["style"]["kappa"], found["style"]["exact"]) == (None, 1)


def test_the_text_says_when_kappa_is_undefined_and_holds_no_escape_codes():
    rows = [{"criterion": "a\x1b[31m", "judge": 5, "human": 5}, {"judge": None, "human": 3}, *EXAMPLE]
    text = printing.of_file(from_file.read(write(rows)))
    assert "kappa is undefined" in text
    assert "kappa 0.565, weighted 0.800, exact agreement 70%" in text
    assert "no judge score: 1" in text
    assert "\x1b" not in text


@pytest.mark.parametrize(("count", "warnings"), [(29, 0), (30, 2)])
def test_warnings_start_at_30_labels(count, warnings):
    assert len(assessed([{"judge": 5, "human": 1 + n % 5} for n in range(count)]).warnings) == warnings


def test_a_bias_of_exactly_half_a_point_is_no_warning():
    assert assessed([{"judge": 1 + n % 4 + n // 20, "human": 1 + n % 4} for n in range(40)]).warnings == []


def test_unlabelled_rows_move_the_estimate():
    labelled = [{"judge": 2 + n % 4, "human": 1 + n % 4} for n in range(60)]
    found = assessed(labelled + [{"judge": 5, "human": None}] * 940)
    assert found.judge_mean == pytest.approx(4.91)
    assert found.estimate.mean == pytest.approx(3.91, abs=0.02)


@pytest.mark.parametrize(("low", "high"), [(0, 1), (1, 10), (0, 100), (-2, 2)])
def test_the_estimate_follows_the_scale(low, high):
    def moved(score):
        return low + (score - 1) / 4 * (high - low)

    rows = EXAMPLE * 3 + [{"judge": 3, "human": None}] * 20
    scaled = [
        {"judge": moved(row["judge"]), "human": row["human"] and moved(row["human"]), "scale": [low, high]}
        for row in rows
    ]
    plain, found = assessed(rows), assessed(scaled)
    assert found.kappa == pytest.approx(plain.kappa)
    for end in ("low", "mean", "high"):
        assert getattr(found.estimate, end) == pytest.approx(moved(getattr(plain.estimate, end)))


@pytest.mark.parametrize(("scores", "scale"), [([2, 4], (1, 5)), ([0, 0.7], (0, 1)), ([3, 8], (1, 10))])
def test_without_a_scale_the_usual_one_that_fits_is_taken(scores, scale):
    assert assessed([{"judge": score, "human": score} for score in scores]).scale == scale


def test_several_humans_are_compared_with_each_other_and_each_with_the_judge():
    found = assessed([{"judge": 4.33, "human": pair} for pair in zip(JUDGE, HUMAN, strict=True)])
    assert round(found.reviewers.kappa, 3) == 0.565
    assert (found.exact, found.bias) == (8 / 20, pytest.approx(4.33 - 3.95))
    assert found.disagreements[0].id == "line 6"


@pytest.mark.parametrize(("humans_like_length", "slope"), [(False, 1), (True, 0)])
def test_length_bias_counts_only_what_humans_do_not_reward_too(humans_like_length, slope):
    rows = [
        {"judge": level, "human": level if humans_like_length else 3, "answer": "x" * 10 * 2**level}
        for level in [1, 2, 3, 4, 5] * 8
    ]
    found = assessed(rows)
    assert found.length_bias.mean == pytest.approx(slope)
    assert any("favours long" in warning for warning in found.warnings) == bool(slope)


def test_a_criterion_goes_by_its_usual_spelling():
    rows = [{"criterion": name, "judge": 4, "human": 4} for name in ("TONE", "Tone", "Tone", "tone.")]
    assert {name: found.judged for name, found in from_file.read(write(rows)).criteria.items()} == {"Tone": 4}


def test_a_spreadsheet_reads_like_json():
    rows = "".join(f"{judge},0;{human}\n" for judge, human in zip(JUDGE, HUMAN, strict=True))
    Path("scores.csv").write_text("\ufeffAudit of May\n\nJudge Score;Human\n" + rows)
    assert round(from_file.read(Path("scores.csv")).criteria["overall"].kappa, 3) == 0.565


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"judge": 4, "human": 7, "scale": [1, 5]}, "line 2: 7 is outside the `scale`, 1 to 5"),
        ({"judge": 4, "human": 4, "scale": [1, 10]}, "line 2: `scale` differs from that on line 1"),
        ({"judge": 4, "human": 4, "scale": [5, 5]}, "line 2: `scale` must be"),
        ({"judge": "good", "human": 4}, "line 2: `judge` 'good' is not a number"),
        ({"judge": 1e300, "human": 4}, "line 2: .* too large"),
        ({"judge": 4, "human": 4, "weight": 0}, "line 2: `weight`"),
    ],
)
def test_a_bad_row_is_named(row, message):
    with pytest.raises(LlmguardError, match=message):
        assessed([{"judge": 4, "human": 4, "scale": [1, 5]}, row])


def test_a_file_without_scores_is_refused():
    with pytest.raises(LlmguardError, match="no row with a `judge` score"):
        assessed([])


@pytest.mark.parametrize("lengths", [(100, 101), (100, 140)])
def test_answers_of_much_the_same_length_show_no_length_bias(lengths):
    rows = [{"judge": 4 + n % 2, "human": 4, "answer": "x" * lengths[n % 2]} for n in range(40)]
    found = assessed(rows)
    assert found.length_bias.mean is None
    assert not any("favours" in warning for warning in found.warnings)
