"""Text cut to fit a prompt or an event."""


def clip(text: str, limit: int) -> str:
    """Keep the head and the tail, where a command or a file says the most, and count what is left out."""
    if len(text) <= limit:
        return text
    head = limit // 3
    return f"{text[:head]}\n[... {len(text) - limit:,} characters left out ...]\n{text[len(text) - limit + head :]}"


def one_line(text: str, limit: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= limit else line[: limit - 1] + "…"
