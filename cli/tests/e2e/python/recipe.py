"""Runs a recipe of docs/analysts.md and prints its `counts`.

Usage: recipe.py URL API_KEY CODE
"""

import json
import os
import sys
from typing import Any


def main(url: str, api_key: str, code: str) -> None:
    os.environ.update(SPILLWAY_URL=url, SPILLWAY_API_KEY=api_key)
    names: dict[str, Any] = {}
    exec(code, names)
    print(json.dumps(dict(names["counts"])))


if __name__ == "__main__":
    main(*sys.argv[1:])
