"""`demo`."""

from typing import Annotated

from typer import Option, Typer

from llmguard.cli import options

commands = Typer()


@commands.command()
def demo(
    seconds: Annotated[float | None, Option(min=1, help="How long to run. Default: until Ctrl-C.")] = None,
    webhook: Annotated[str | None, Option(metavar="URL", help="Send the incident's messages here.")] = None,
    host: options.Host = None,
    port: options.Port = None,
    admin_host: options.AdminHost = None,
    admin_port: options.AdminPort = None,
) -> None:
    """Watch the whole loop on simulated traffic. It needs no key and no network."""
    from llmguard.demo.run import run

    run(seconds, webhook=webhook, host=host, port=port, admin_host=admin_host, admin_port=admin_port)
