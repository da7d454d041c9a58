import json

from tests.support.reviews import Queue


async def test_a_reference_cleared_in_the_form_is_not_saved(store, settings):
    queue = Queue(store, settings)
    console, exchange = queue.client(), await queue.add_judged(1)
    item = (await console.post("/api/review/next", json={"reviewer": "ana"})).json()["item"]
    await console.post(f"/api/review/{item['id']}/score", json={"score": 2, "corrected": "Corrected."})
    form = f"/exchanges/{exchange.id}/promote"
    assert "Corrected.</textarea>" in (await console.get(form)).text

    await console.post(form, data={"by": "ana", "reference": ""})

    assert "reference" not in json.loads((await console.get("/api/golden.jsonl")).text)
