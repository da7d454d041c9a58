"""What linking costs: CPU for each call, with its draw and its entry in the log, and memory under a flood.

python -m bench.linking
"""

import asyncio
import secrets
import tempfile
import time
import tracemalloc
from itertools import cycle, islice
from pathlib import Path

from msgspec.structs import replace

from bench import proxies, workloads
from bench.load import measure
from llmguard.config import Settings
from llmguard.conversations.linker import Linker
from llmguard.exchange import Exchange, Message
from llmguard.formats import FORMATS
from llmguard.runtime import Runtime
from llmguard.sampling.sampler import Sampler
from llmguard.store import Store


def exchanges(workload: workloads.Workload, count: int) -> list[Exchange]:
    wire, read = FORMATS["openai-chat"], []
    for request, response in islice(cycle(zip(workload.requests, workload.responses, strict=True)), count):
        read.append(exchange := Exchange(id=secrets.token_hex(12), time=time.time(), app="shop"))
        wire.read_request(exchange, request)
        wire.read_response(exchange, b"".join(response))
    return read


async def main(settings: Settings) -> None:
    async with Store(settings) as store:
        runtime = Runtime(settings, store)

        def new_linker() -> Linker:
            return Linker(runtime, Sampler(runtime, lambda _: None), lambda _: None)

        linker = new_linker()
        await linker.take_turn()
        for name, workload, count in (("2 KB", workloads.chat(), 2000), ("400 KB", workloads.agent(), 100)):
            rounds = []
            for _ in range(5):
                batch = exchanges(workload, count)
                began = time.process_time()
                linker.link(batch)
                await linker.take_turn()
                rounds.append((time.process_time() - began) / count)
            cost = sorted(rounds)[2] * 1e6
            with proxies.llmguard("--sample-rate", 0) as proxy:
                whole = (await asyncio.to_thread(measure, proxy, workload, 16, 3)).cpu
            print(f"{name}: {cost:.1f} of {whole:.0f} µs a request, which adds {cost / (whole - cost):.1%}")

        sample, linker = exchanges(workloads.chat(), 1)[0], new_linker()
        tracemalloc.start()
        for thousand in range(1, 65):
            names = [secrets.token_hex(12) for _ in range(1000)]
            linker.link(
                [
                    replace(sample, id=n, response_id=n, session=n, messages=[Message("user", n)])
                    for n in names
                ]
            )
            await linker.take_turn()
            if thousand % 32 == 0:
                print(
                    f"after {thousand},000 sessions: peak {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB"
                )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Settings(data_dir=Path(folder))))
