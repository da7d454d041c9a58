"""An HTML report is one file that needs nothing else."""

from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined


def render(package: str, template: str, **context: Any) -> str:
    """The template is a file of `package`, and includes `head.html` for the look that all reports share."""
    loader = ChoiceLoader([PackageLoader(package, ""), PackageLoader(__package__, "")])
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.get_template(template).render(context)
