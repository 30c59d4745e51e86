"""Types a line at each prompt of a command on a terminal, and prints all that it showed.

Usage: terminal.py COMMAND_AS_JSON LINE...
"""

import json
import os
import pty
import re
import subprocess
import sys

PROMPT = re.compile(rb"(?s)\x1b\[\?2004h.*> ")
CTRL_D = "\x04"


def main(command: str, *lines: str) -> None:
    ours, theirs = pty.openpty()
    variables = os.environ | {"TERM": "xterm", "XDG_STATE_HOME": os.getcwd()}
    shown = b""
    with subprocess.Popen(
        json.loads(command), stdin=theirs, stdout=theirs, stderr=theirs, env=variables
    ) as process:
        os.close(theirs)
        for keys in [*(line + "\r" for line in lines), CTRL_D]:
            start = len(shown)
            while not PROMPT.search(shown, start):
                shown += os.read(ours, 4096)
            os.write(ours, keys.encode())
    print(json.dumps(shown.decode()))
    sys.exit(process.returncode)


if __name__ == "__main__":
    main(*sys.argv[1:])
