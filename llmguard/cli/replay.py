"""`replay`."""

from typing import Annotated

from typer import Exit, Option, Typer

from llmguard.cli import evals, filters, options

commands = Typer()


@commands.command()
def replay(
    model: Annotated[str | None, Option(help="The candidate model. Default: each request's own.")] = None,
    target: Annotated[
        str | None, Option(help="Ask this URL or module:function. Default: the upstream.")
    ] = None,
    system_prompt: evals.SystemPrompt = None,
    app: filters.App = None,
    from_model: filters.Model = None,
    tag: filters.Tags = None,
    since: filters.Since = None,
    until: filters.Until = None,
    check: filters.Check = None,
    judge_model: options.JudgeModel = None,
    judge_url: options.JudgeUrl = None,
    no_judge: Annotated[bool, Option("--no-judge", help="Run only the checks.")] = False,
    min_cases: Annotated[int, Option(min=0, help="Go on to this many cases, to learn more.")] = 0,
    max_cases: Annotated[int, Option(min=1, help="The most cases to replay.")] = 1000,
    max_cost: evals.MaxCost = None,
    max_calls: evals.MaxCalls = None,
    concurrency: evals.Concurrency = None,
    fresh: evals.Fresh = False,
    tolerance: evals.Tolerance = None,
    rate_tolerance: evals.RateTolerance = None,
    require: evals.Require = None,
    save_worse: Annotated[
        bool, Option("--save-worse", help="Add the cases that got worse to the golden set.")
    ] = False,
    as_json: options.AsJson = False,
    junit: evals.Junit = None,
    markdown: evals.Markdown = None,
    html: evals.Html = None,
    config: options.Config = None,
    data_dir: options.DataDir = None,
    database: options.Database = None,
) -> None:
    """Try a new model or prompt on stored traffic.

    Exits 1 for a regression, 2 for bad input and 3 if the cap or an outage stopped it first.
    """
    from llmguard.cli.stored import Stored
    from llmguard.evals.commands import Outputs, crash_as_unmeasured
    from llmguard.evals.files import read_text
    from llmguard.evals.replay.command import run_replay
    from llmguard.evals.replay.runner import ReplaySpec

    stored = Stored(
        config,
        data_dir,
        database,
        judge={"model": judge_model, "url": judge_url},
        eval={"target": target, "model": model}
        | {"concurrency": concurrency, "max_cost": max_cost, "max_calls": max_calls}
        | {"tolerance": tolerance, "rate_tolerance": rate_tolerance, "require": require},
    )
    outputs = Outputs(as_json, junit, markdown, html, history=None)
    outputs.prepare(None, system_prompt, config)
    spec = ReplaySpec(
        wanted=filters.exchange_filter(app, from_model, tag, since, until, check),
        system_prompt=read_text(system_prompt) if system_prompt else None,
        min_cases=min_cases,
        max_cases=max(max_cases, min_cases),
        use_judge=not no_judge,
        fresh=fresh,
        save_worse=save_worse,
    )
    with crash_as_unmeasured():
        stored.warn_if_unknown(app)
        outcome = stored.use(lambda store: run_replay(spec, stored.settings, store))
        outputs.write(outcome, None)
    raise Exit(outcome.exit_code)
