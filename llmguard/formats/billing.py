"""Turns the counts that providers report, which overlap, into units that each have one price."""

from llmguard.exchange import Usage

# The larger count that each unit is part of. A unit with no price of its own has the price of that one.
PART_OF = {
    "cache_read": "input",
    "cache_write": "input",
    "input_audio": "input",
    "cache_write_1h": "cache_write",
    "cache_audio_read": "cache_read",
    "output_audio": "output",
    "output_image": "output",
    "output_reasoning": "output",
    "output_citation": "output",
}


def bill(model: str = "", /, **counts: int | None) -> Usage:
    """Each count includes its parts: `input` is all of the input, whether it was cached or not."""
    units = {unit: count for unit, count in counts.items() if count}
    for unit in units:
        if (whole := PART_OF.get(unit)) in units:
            units[whole] = max(units[whole] - (counts[unit] or 0), 0)
    return Usage(units, model)
