"""Prints the licences of the libraries in the binary: each text once, under those that ship it."""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

LICENCE_FILE = re.compile(r"(un)?licen[sc]e|copying|copyright|notice", re.IGNORECASE)
NOT_TEXTS = {".rs", ".py", ".sh", ".c", ".h", ".bin", ".html", ".json", ".toml"}
NOT_SHIPPED = {"test", "tests", "testdata", "examples", "benches", "packaging"}


def libraries(manifest: str) -> list[dict[str, Any]]:
    """Those that are linked, so not what only builds or tests."""

    def cargo(*arguments: str) -> str:
        command = ["cargo", *arguments, "--locked", "--manifest-path", manifest]
        return subprocess.check_output(command, text=True)

    tree = cargo("tree", "--package=spillway", "--edges=normal,no-proc-macro", "--prefix=none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    packages = json.loads(cargo("metadata", "--format-version=1", "--filter-platform=host-tuple"))[
        "packages"
    ]
    return [it for it in packages if it["source"] and (it["name"], f"v{it['version']}") in linked]


def texts_in(folder: Path) -> set[str]:
    """From subfolders too, where the C libraries that a crate bundles keep theirs."""
    files = (
        file
        for file in folder.rglob("*")
        if LICENCE_FILE.match(file.name) and file.suffix not in NOT_TEXTS
    )
    shipped = (
        file
        for file in files
        if file.is_file() and NOT_SHIPPED.isdisjoint(file.relative_to(folder).parts)
    )
    return {file.read_text(errors="replace").strip() for file in shipped}


def main() -> None:
    users: dict[str, list[str]] = defaultdict(list)
    for library in libraries(sys.argv[1]):
        title = f"{library['name']} {library['version']} ({library['license'] or 'see the text'})"
        authors = ", ".join(library["authors"]) or "its authors"
        lacking = f"By {authors}. The crate has no licence file; see {library['repository']}."
        for text in sorted(texts_in(Path(library["manifest_path"]).parent)) or [lacking]:
            users[text].append(title)
    for text, titles in users.items():
        print("=" * 80, *titles, "-" * 80, text, "", sep="\n")


if __name__ == "__main__":
    main()
