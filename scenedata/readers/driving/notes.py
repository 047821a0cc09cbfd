"""What a reader found absent or left out, reported once per kind."""

from collections import Counter

from scenedata.report import Count, log


class Notes:
    """Counts by message. A message has ``{}`` where its count goes."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._first: dict[str, str] = {}

    def add(self, message: str, count: int = 1, *, first: object = "") -> None:
        """Count cases of ``message``; ``first`` names one of them, for the user to look at."""
        if count:
            self._counts[message] += int(count)
            self._first.setdefault(message, str(first))

    def report(self) -> None:
        """Warn once of each kind."""
        for message, count in self._counts.items():
            example = f" (first: {self._first[message]})" if self._first[message] else ""
            before, _, after = message.replace("%", "%%").partition("{}")
            log.warning(f"{before}%s{after}%s.", Count(count), example)
