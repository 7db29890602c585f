"""Record the `--json` output of each command in scoring/commands.toml that has no expected file.

Run this with the Python of release 0.3.0.
"""

import io
import json
import sys
import tomllib
from collections.abc import Sequence
from contextlib import chdir, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

from medeval_utils.cli import main

SCORING = Path(__file__).resolve().with_name("scoring")
COMMANDS = tomllib.loads((SCORING / "commands.toml").read_text())


def run_score_command(name: str, extra_arguments: Sequence[str] = ()) -> list[dict]:
    """Return the metrics rows that the command `name` prints."""
    stdout = io.StringIO()
    with TemporaryDirectory() as directory, chdir(SCORING / "inputs"), redirect_stdout(stdout):
        arguments = [word.format(report=directory) for word in COMMANDS[name].split()]
        exit_code = main(["score", *arguments, *extra_arguments, "--json"])
    if exit_code:
        sys.exit(f"The command {name} exited with {exit_code}.")
    return json.loads(stdout.getvalue())


if __name__ == "__main__":
    for name in COMMANDS:
        path = SCORING / "expected" / f"{name}.json"
        if not path.exists():
            lines = ",\n".join(json.dumps(row) for row in run_score_command(name))
            path.write_text(f"[\n{lines}\n]\n")
