"""The transitive closure of a relation, such as "is a subclass of" or "was derived from"."""

from collections.abc import Callable, Iterable


def closure(start: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    """The nodes in ``start``, and all that ``neighbours`` leads to from them. Cycles are allowed.

    >>> sorted(closure("a", {"a": "b", "b": "ac", "c": "", "d": "a"}.__getitem__))
    ['a', 'b', 'c']
    """
    found = frontier = set(start)
    while frontier := {other for node in frontier for other in neighbours(node)} - found:
        found = found | frontier
    return found
