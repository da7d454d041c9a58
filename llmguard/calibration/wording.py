"""What the figures of calibration say, in sentences."""

from collections.abc import Mapping
from statistics import fmean
from typing import TYPE_CHECKING

from llmguard import display
from llmguard.calibration.agreement import ENOUGH_LABELS, MIN_KAPPA, Criterion
from llmguard.score import scale_width

if TYPE_CHECKING:  # a file's report needs no judge
    from llmguard.judge.reliability import CriterionResult

FAIR_KAPPA = 0.4
SMALL_BIAS = 0.025  # of the scale: 0.1 points on 1 to 5


def _unreliable(results: Mapping[str, "CriterionResult"]) -> str:
    return ", ".join(name for name, found in results.items() if found.reliable is False)


def planted_fault_warnings(results: Mapping[str, "CriterionResult"]) -> list[str]:
    warnings = []
    if blind := _unreliable(results):
        warnings.append(
            f"The judge misses most planted faults in {blind}, so its scores there mean "
            "little. Try a stronger judge model."
        )
    if swayed := [name for name, found in results.items() if found.swayed_by_padding]:
        warnings.append(f"Harmless padding moved most of the judge's scores for {', '.join(swayed)}.")
    return warnings


def headline(criteria: Mapping[str, Criterion], planted: Mapping[str, "CriterionResult"]) -> str:
    """How far to trust the judge, over all criteria."""
    labelled = {name: found for name, found in criteria.items() if found.labelled}
    agreement = (
        agreement_sentence(labelled) if labelled else "No reviewer has checked this judge's scores yet."
    )
    blind = _unreliable(planted)
    return (
        f"The judge is unreliable on {blind}: it cannot tell faulty answers from sound ones. {agreement}"
        if blind
        else agreement
    )


def agreement_sentence(labelled: Mapping[str, Criterion]) -> str:
    count = sum(found.labelled for found in labelled.values())
    kappas = {
        name: found.weighted_kappa for name, found in labelled.items() if found.weighted_kappa is not None
    }
    if not kappas:
        sentence = "The judge and your reviewers have given every answer the same score"
    else:
        kappa = fmean(kappas.values(), [labelled[name].labelled for name in kappas])
        how = "well" if kappa >= MIN_KAPPA else "only in part" if kappa >= FAIR_KAPPA else "poorly"
        sentence = f"The judge agrees {how} with your reviewers, and {_bias(labelled)}"
    rough = f" That rests on only {display.count(count, 'label')}." if count < ENOUGH_LABELS else ""
    return f"{sentence}.{rough}"


def _bias(labelled: Mapping[str, Criterion]) -> str:
    """Points add up only on one scale. Unless all criteria err alike, the one that errs most is named."""
    biases = {name: found.traffic_bias.mean or 0.0 for name, found in labelled.items()}
    notable = {
        name: biases[name]
        for name, found in labelled.items()
        if found.traffic_bias.excludes_zero and abs(biases[name]) >= SMALL_BIAS * scale_width(found.scale)
    }
    if not notable:
        return "shows no clear bias"
    if notable == biases and len({(labelled[name].scale, biases[name] > 0) for name in biases}) == 1:
        subject, bias = "", fmean(biases.values(), [found.labelled for found in labelled.values()])
    else:
        name = max(notable, key=lambda name: abs(notable[name]) * labelled[name].labelled)
        subject, bias = f"{name} ", notable[name]
    return f"scores {subject}{abs(bias):.{1 if abs(bias) >= 0.1 else 2}f} too {'high' if bias > 0 else 'low'}"
