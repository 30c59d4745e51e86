"""Fails if the modules of a crate import each other in a circle.

In each folder, the files and subfolders must stand in an order in which none names a later one.
A name counts where it is defined, so a `mod.rs` that only passes its children's names on is in no
cycle. Tests may import anything.
"""

import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

Module = tuple[str, ...]

NOT_CODE = re.compile(
    r'//[^\n]*|r#"(?:.*?)"#|\br"[^"]*"|\'(?:\\.|[^\\\'])\'|"(?:\\.|[^"\\])*"', re.DOTALL
)
USE = re.compile(r"^\s*(pub(?:\([\w: ]+\))? )?use ([^;]+);", re.MULTILINE)
PATH = re.compile(r"(?<![\w:])[a-z_]\w*(?:::\w+)+")


def expand(tree: str) -> Iterator[tuple[Module, str]]:
    """Each path in a `use` tree, with the name that it goes by."""
    prefixes: list[Module] = [()]
    for text, mark in re.findall(r"([^{},]*)([{},]|$)", tree):
        written, _, alias = text.strip().partition(" as ")
        path = prefixes[-1] + tuple(part for part in written.split("::") if part)
        if mark == "{":
            prefixes.append(path)
        elif written:
            path = path[:-1] if path[-1] == "self" else path
            yield path, alias or path[-1]
        if mark == "}":
            prefixes.pop()


class Crate:
    def __init__(self, source: Path) -> None:
        self.code: dict[Module, str] = {}
        for file in source.rglob("*.rs"):
            parts = file.relative_to(source).with_suffix("").parts
            module = parts[:-1] if parts[-1] in ("mod", "lib", "main") else parts
            if "tests" not in module:
                self.code[module] = NOT_CODE.sub(
                    "", file.read_text().split("#[cfg(test)]\nmod tests {")[0]
                )
        self.imports = {
            module: {name: path for _, tree in USE.findall(code) for path, name in expand(tree)}
            for module, code in self.code.items()
        }

    def resolve(self, module: Module, path: Module) -> Module | None:
        """The module that defines what `path` names, or None if another crate does."""
        start, rest = path[0], path[1:]
        if start in ("crate", "self", "super"):
            found = {"crate": (), "self": module, "super": module[:-1]}[start]
        elif (*module, start) in self.code:
            found = (*module, start)
        elif self.imports[module].get(start, path)[0] != start:
            return self.resolve(module, self.imports[module][start] + rest)
        else:
            return None
        if rest and (
            rest[0] == "super" or (*found, rest[0]) in self.code or rest[0] in self.imports[found]
        ):
            return self.resolve(found, rest)
        return found

    def dependencies(self) -> Iterator[tuple[Module, Module]]:
        for module, code in self.code.items():
            body = USE.sub("", code)
            paths = [tuple(path.split("::")) for path in PATH.findall(body)]
            for is_public, tree in USE.findall(code):
                for path, name in expand(tree):
                    is_module = name.islower() and f"{name}::" in body
                    if not is_module and (
                        not is_public or re.search(rf"\b{re.escape(name)}\b", body)
                    ):
                        paths.append(path)
            yield from (
                (module, found)
                for path in paths
                if (found := self.resolve(module, path)) is not None
            )

    def cycles(self) -> Iterator[list[str]]:
        """For each folder that has any, one cycle, as the imports that make it."""
        folders: dict[Module, dict[Module, dict[Module, str]]] = defaultdict(
            lambda: defaultdict(dict)
        )
        for user, used in self.dependencies():
            depth = next((i for i in range(len(user)) if user[: i + 1] != used[: i + 1]), len(user))
            if user != used:
                step = f"{'::'.join(('crate', *user))} uses {'::'.join(('crate', *used))}"
                folders[user[:depth]][user[: depth + 1]][used[: depth + 1]] = step
        for graph in folders.values():
            try:
                TopologicalSorter(graph).prepare()
            except CycleError as error:
                yield [graph[user][used] for user, used in pairwise(reversed(error.args[1]))]


def main() -> None:
    manifests = subprocess.check_output(["git", "ls-files", "*/Cargo.toml"], text=True).split()
    crates = sys.argv[1:] or [str(Path(manifest).parent) for manifest in manifests]
    cycles = [
        f"{name}: {', '.join(cycle)}"
        for name in crates
        for cycle in Crate(Path(name, "src")).cycles()
    ]
    sys.exit("\n".join(cycles) or None)


if __name__ == "__main__":
    main()
