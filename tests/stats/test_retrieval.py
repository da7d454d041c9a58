import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st

from llmguard.stats.retrieval import retrieval_metrics

ids = st.sampled_from("abcdefghijkl")
grades = st.dictionaries(ids, st.integers(0, 3)).filter(lambda given: any(given.values()))


@given(st.lists(ids, unique=True, min_size=1), grades, st.integers(1, 15))
def test_agrees_with_trec_eval(retrieved, relevant, k):
    names = {
        "hit_rate": f"success_{k}",
        "mrr": "recip_rank",
        "recall": f"recall_{k}",
        "precision": f"P_{k}",
        "ndcg": f"ndcg_cut_{k}",
    }
    evaluator = pytrec_eval.RelevanceEvaluator({"q": relevant}, set(names.values()))
    theirs = evaluator.evaluate({"q": {found: -float(rank) for rank, found in enumerate(retrieved[:k])}})["q"]
    assert retrieval_metrics(retrieved, relevant, k) == pytest.approx(
        {n: theirs[t] for n, t in names.items()}
    )


@given(st.lists(ids), grades, st.integers(1, 15))
def test_repeated_ids_never_lift_a_metric_past_one(retrieved, relevant, k):
    assert all(0 <= value <= 1 for value in retrieval_metrics(retrieved, relevant, k).values())


def test_a_repeated_id_counts_once_and_uses_up_a_place():
    found = retrieval_metrics(["a", "a", "a", "b"], {"a": 1, "b": 1}, 3)
    assert (found["recall"], found["precision"]) == (1 / 2, 1 / 3)


def test_retrieving_nothing_scores_zero():
    assert set(retrieval_metrics([], {"a": 1}, 5).values()) == {0}


def test_nothing_is_defined_without_relevant_ids():
    assert retrieval_metrics(["a"], {"a": 0}, 5) == {}
