"""Lines of code in each package at a commit, without blank lines, comments and docstrings.

python -m benchmarks.code_lines [COMMIT]     # without one, the working tree
"""

import ast
import subprocess
import sys
import tomllib
from pathlib import Path


def code_lines(source: str) -> int:
    """The lines of a module that hold code."""
    lines = {n for n, line in enumerate(source.split("\n"), 1) if line.strip()[:1] not in ("", "#")}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Expr) and isinstance(getattr(node.value, "value", None), str):
            lines -= set(range(node.lineno, (node.end_lineno or node.lineno) + 1))
    return len(lines)


def _git(*arguments: str) -> str:
    return subprocess.check_output(["git", *arguments], text=True)


def _sources(package: str, commit: str | None) -> list[str]:
    if commit is None:
        return [path.read_text() for path in Path(package).rglob("*.py")]
    names = _git("ls-tree", "-r", "--name-only", commit, package).split()
    return [_git("show", f"{commit}:{name}") for name in names if name.endswith(".py")]


if __name__ == "__main__":
    packages = tomllib.loads(Path("pyproject.toml").read_text())["tool"]["mypy"]["packages"]
    counts = {name: sum(map(code_lines, _sources(name, (*sys.argv, None)[1]))) for name in packages}
    for name, count in (counts | {"all": sum(counts.values())}).items():
        print(f"{name:12}{count:7,}")
