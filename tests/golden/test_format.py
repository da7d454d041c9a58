from pathlib import Path

from llmguard.datasets.identity import content_version
from llmguard.golden import files

FORMAT_1 = Path(__file__).with_name("golden-format-1.jsonl")


def test_the_first_format_still_opens_whole():
    """Never write this fixture again: it stands for the sets that users have committed."""
    cases = files.read(FORMAT_1)
    assert b"".join(files.lines(cases)) == FORMAT_1.read_bytes()
    assert content_version(cases) == "5cde4d095c7c", "baselines record it"


def test_a_field_from_a_later_release_is_ignored(tmp_path):
    later = tmp_path / "later.jsonl"
    later.write_bytes(
        FORMAT_1.read_bytes()
        .replace(b'"category":', b'"added":1,"category":')
        .replace(b'"by":', b'"added":1,"by":')
    )
    assert files.read(later) == files.read(FORMAT_1)
