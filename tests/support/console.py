"""Real replicas of the console on one store, which a browser test fills and empties directly."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from sqlalchemy import delete

from llmguard.config import Settings
from llmguard.store import Store, exchanges, golden, reviews, users
from tests.support.browser import sign_in
from tests.support.reviews import Queue
from tests.support.servers import Sidecar

PEOPLE = {"Ana": "reviewer", "Ben": "reviewer", "Vic": "viewer", "Ada": "admin"}


class Console:
    def __init__(self, database, replicas):
        self.settings = Settings(database=database, data_dir=replicas[0].data_dir)
        self.replicas, self.api = replicas, replicas[0].admin
        self.tokens = {name: self.write(users.add, name, role) for name, role in PEOPLE.items()}

    def run(self, work, **options):
        """Gives `await work(queue)`. Playwright has this thread's event loop, so it runs in another."""

        async def with_queue():
            async with Store(self.settings) as store:
                return await work(Queue(store, self.settings, **options))

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, with_queue()).result()

    def write(self, change, *arguments, **options):
        async def work(queue):
            async with queue.store.write() as connection:
                return await change(connection, *arguments, **options)

        return self.run(work)

    def add(self, *batch):
        return self.run(lambda queue: queue.add(*batch))

    def empty(self):
        async def work(connection):
            for table in (exchanges.exchanges, reviews.items, golden.golden_cases, golden.golden_changes):
                await connection.execute(delete(table))

        self.write(work)
        return self

    def open(self, page, name, path, replica=0):
        return sign_in(page, self.replicas[replica].admin_url, path, self.tokens[name])


@contextmanager
def running_console(folder, database=None, replicas=1):
    database = database or f"sqlite:///{folder / 'store.db'}"
    sidecars = [
        Sidecar(folder / str(n), None, "--database", database, command="worker") for n in range(replicas)
    ]
    with ExitStack() as stack:
        yield Console(database, [stack.enter_context(sidecar) for sidecar in sidecars])
