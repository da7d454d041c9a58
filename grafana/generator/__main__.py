"""`python -m grafana.generator` rewrites grafana/dashboards/."""

from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from grafana.generator import agents, drift, health, quality, traffic

FOLDER = Path(__file__).parents[1] / "dashboards"


def render() -> dict[str, str]:
    """Each dashboard's JSON, by file name."""
    encoder = JSONEncoder(sort_keys=True, indent=2)
    built = [module.dashboard() for module in (quality, agents, drift, traffic, health)]
    return {f"{str(each.uid).removeprefix('llmguard-')}.json": encoder.encode(each) + "\n" for each in built}


if __name__ == "__main__":
    for name, text in render().items():
        (FOLDER / name).write_text(text)
