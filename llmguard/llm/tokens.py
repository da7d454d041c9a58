"""Token counts before a provider has given its own."""


def tokens_in(text: str) -> int:
    """An estimate for any tokenizer: four ASCII characters to a token, or one Chinese character."""
    return (3 * len(text.encode(errors="replace")) - len(text)) // 8 + 1
