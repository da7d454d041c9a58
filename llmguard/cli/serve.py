"""`serve` and `worker`."""

from functools import partial
from typing import Annotated

from typer import Option, Typer

from llmguard.cli import options

commands = Typer()


@commands.command()
def serve(
    upstream: options.Upstream = None,
    host: options.Host = None,
    port: options.Port = None,
    admin_host: options.AdminHost = None,
    admin_port: options.AdminPort = None,
    sample_rate: Annotated[
        float | None, Option(help="The fraction of exchanges to store. Default: about 1,000 a day.")
    ] = None,
    workers: Annotated[int | None, Option(help="Proxy processes, one for each core. Default: 1.")] = None,
    judge_model: options.JudgeModel = None,
    judge_url: options.JudgeUrl = None,
    no_redact: Annotated[bool, Option("--no-redact", help="Store and judge text as it is.")] = False,
    config: options.Config = None,
    data_dir: options.DataDir = None,
    database: options.Database = None,
) -> None:
    """Run the proxy in front of an LLM API."""
    from llmguard.config import find_config, load_settings
    from llmguard.service import run
    from llmguard.service.banner import print_banner

    load = partial(
        load_settings,
        find_config(config),
        upstream=upstream,
        host=host,
        port=port,
        admin_host=admin_host,
        admin_port=admin_port,
        sample_rate=sample_rate,
        proxy={"workers": workers},
        judge={"model": judge_model, "url": judge_url},
        redact=False if no_redact else None,
        data_dir=data_dir,
        database=database,
    )
    run.serve(load, banner=print_banner)


@commands.command()
def worker(
    host: options.Host = None,
    admin_host: options.AdminHost = None,
    admin_port: options.AdminPort = None,
    judge_model: options.JudgeModel = None,
    judge_url: options.JudgeUrl = None,
    config: options.Config = None,
    data_dir: options.DataDir = None,
    database: options.Database = None,
) -> None:
    """Run the judge, drift watch and admin port, with no proxy."""
    from llmguard.config import find_config, load_settings
    from llmguard.service import run
    from llmguard.service.banner import print_banner

    load = partial(
        load_settings,
        find_config(config),
        host=host,
        admin_host=admin_host,
        admin_port=admin_port,
        judge={"model": judge_model, "url": judge_url},
        data_dir=data_dir,
        database=database,
        worker=True,
    )
    run.serve(load, proxy=False, banner=print_banner)
