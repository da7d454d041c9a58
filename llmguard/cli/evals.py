"""`eval` and `compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from llmguard.cli.options import AsJson, Config, FieldMap, JudgeModel, JudgeUrl

commands = Typer()

SystemPrompt = Annotated[Path | None, Option(help="A file with the prompt to test; see {context}.")]
Fresh = Annotated[bool, Option("--fresh", help="Start over instead of resuming.")]
Concurrency = Annotated[int | None, Option(help="Cases in progress at once. Default: 8.")]
MaxCost = Annotated[float | None, Option(help="The most to spend, in US dollars. Default: 10.")]
MaxCalls = Annotated[int | None, Option(help="The most calls to make to the target and the judge.")]
Tolerance = Annotated[float | None, Option(help="The drop allowed in a criterion, of 1 to 5. Default: 0.2.")]
RateTolerance = Annotated[float | None, Option(help="The drop allowed in a rate. Default: 0.05.")]
Require = Annotated[str | None, Option(metavar="pass|improvement", help="Exit 1 on any lesser verdict.")]
Junit = Annotated[Path | None, Option(help="Write JUnit XML here.")]
Markdown = Annotated[Path | None, Option(help="Write Markdown for a pull request here.")]
Html = Annotated[Path | None, Option(help="Write a self-contained HTML report here.")]
History = Annotated[Path | None, Option(help="The folder of runs for the trend. Default: the run file's.")]


@commands.command("eval")
def evaluate(
    file: Annotated[Path, Argument(help="The cases: JSON Lines, JSON or CSV.")],
    out: Annotated[Path, Option(help="The run file to write.")] = Path("llmguard-run.json"),
    target: Annotated[str | None, Option(help="Get answers from this URL or module:function.")] = None,
    model: Annotated[str | None, Option(help="The model to ask the target for.")] = None,
    system_prompt: SystemPrompt = None,
    retriever: Annotated[str | None, Option(help="Get ranked ids from this module:function.")] = None,
    k: Annotated[int | None, Option("--k", help="How many retrieved results count. Default: 5.")] = None,
    judge_model: JudgeModel = None,
    judge_url: JudgeUrl = None,
    judge_repeats: Annotated[int | None, Option(help="Take the median of this many verdicts.")] = None,
    no_judge: Annotated[bool, Option("--no-judge", help="Run only the checks and retrieval.")] = False,
    repeats: Annotated[int | None, Option(help="Answer and score each case this many times.")] = None,
    concurrency: Concurrency = None,
    max_cost: MaxCost = None,
    max_calls: MaxCalls = None,
    fresh: Fresh = False,
    label: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="Record this with the run.")] = None,
    min_pass_rate: Annotated[float | None, Option(help="The share that must pass. Default: 0.75.")] = None,
    floor: Annotated[list[str] | None, Option(metavar="METRIC=MEAN", help="The lowest mean allowed.")] = None,
    max_latency: Annotated[float | None, Option(help="The ceiling on p95 latency, in seconds.")] = None,
    baseline: Annotated[Path | None, Option(help="Compare with this run file.")] = None,
    tolerance: Tolerance = None,
    rate_tolerance: RateTolerance = None,
    require: Require = None,
    as_json: AsJson = False,
    junit: Junit = None,
    markdown: Markdown = None,
    html: Html = None,
    history: History = None,
    field_map: FieldMap = None,
    config: Config = None,
) -> None:
    """Score a data set with the live checks and judge.

    Exits 0 if it passed, 1 if quality failed, 2 for bad input and 3 if it could not be measured.
    """
    from llmguard.config import load_settings
    from llmguard.datasets import parse_map
    from llmguard.evals.commands import Outputs, add_floors, parse_pairs, read_baseline, run_eval
    from llmguard.evals.files import read_text
    from llmguard.evals.runner import RunSpec

    settings = load_settings(
        config,
        judge={"model": judge_model, "url": judge_url, "repeats": judge_repeats},
        eval={"target": target, "model": model, "retriever": retriever, "k": k, "repeats": repeats}
        | {"concurrency": concurrency, "max_cost": max_cost, "max_calls": max_calls}
        | {"min_pass_rate": min_pass_rate, "max_latency": max_latency}
        | {"tolerance": tolerance, "rate_tolerance": rate_tolerance, "require": require},
    )
    add_floors(settings, floor)
    outputs = Outputs(as_json, junit, markdown, html, history)
    outputs.prepare(out, file, system_prompt, baseline, config)
    spec = RunSpec(
        file=file,
        out=out,
        mapping=parse_map(field_map),
        system_prompt=read_text(system_prompt) if system_prompt else None,
        labels=parse_pairs("--label", label),
        baseline=read_baseline(baseline, require),
        use_judge=not no_judge,
        fresh=fresh,
    )
    raise Exit(run_eval(spec, settings, outputs))


@commands.command()
def compare(
    base: Annotated[Path, Argument(help="The baseline's run file.")],
    new: Annotated[Path, Argument(help="The new run file.")],
    tolerance: Tolerance = None,
    rate_tolerance: RateTolerance = None,
    require: Require = None,
    pairwise: Annotated[
        bool, Option("--pairwise", help="Also ask the judge which answer is better.")
    ] = False,
    judge_model: JudgeModel = None,
    judge_url: JudgeUrl = None,
    concurrency: Concurrency = None,
    max_cost: MaxCost = None,
    max_calls: MaxCalls = None,
    as_json: AsJson = False,
    junit: Junit = None,
    markdown: Markdown = None,
    html: Html = None,
    history: History = None,
    config: Config = None,
) -> None:
    """Compare two runs on the cases that they share.

    Exits 1 for a regression, 2 for runs that cannot be compared and 3 if either is incomplete.
    """
    from llmguard.config import load_settings
    from llmguard.evals.commands import Outputs, compare_files

    settings = load_settings(
        config,
        judge={"model": judge_model, "url": judge_url},
        eval={"concurrency": concurrency, "max_cost": max_cost, "max_calls": max_calls}
        | {"tolerance": tolerance, "rate_tolerance": rate_tolerance, "require": require},
    )
    raise Exit(compare_files(base, new, settings, Outputs(as_json, junit, markdown, html, history), pairwise))
