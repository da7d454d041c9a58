from llmguard.exchange import Exchange
from llmguard.runtime import Stage


class Versions(Stage):
    def identify(self, exchange: Exchange) -> None:
        exchange.app = exchange.app or "default"
        exchange.prompt = exchange.prompt or "none"
