"""`medeval score` gives the values that release 0.3.0 gave, and the pinned intervals."""

import json

import numpy as np
import pandas as pd
import pytest
from record_scores import COMMANDS, SCORING, run_score_command

from medeval_utils.scoring.protocols import TASKS

KEY = ["experiment", "model", "split", "subgroup", "against", "metric", "class", "threshold"]
INTERVAL = ["low", "high", "p_value"]
NUMBERS = ["value", "n", "n_patients", *INTERVAL]
INTERVALS = json.loads((SCORING / "intervals.json").read_text())


def get_upgrade_arguments(name):
    """Return the arguments that CHANGELOG.md tells users to add to a command of 0.3.0."""
    arguments = []
    if name in ("boxes_frames", "boxes_fractions"):
        arguments += ["--true-box-frame", "1024"]
    if "--against" in COMMANDS[name]:
        arguments += ["--metric", "all"]
    return arguments


def index_metrics(rows):
    """Keep the numbers of each row. The text of `method` and `note` may change."""
    table = pd.DataFrame(rows)
    return table.set_index(KEY)[NUMBERS].astype(float)


@pytest.mark.parametrize("name", COMMANDS)
def test_score_matches_release(name):
    expected = json.loads((SCORING / "expected" / f"{name}.json").read_text())
    actual = run_score_command(name, get_upgrade_arguments(name))
    assert list(actual[0]) == list(expected[0])
    expected_metrics = index_metrics(expected)
    expected_metrics[INTERVAL] = np.array(INTERVALS[name], float)
    pd.testing.assert_frame_equal(index_metrics(actual), expected_metrics, rtol=0, atol=1e-9)


@pytest.mark.parametrize("task", TASKS)
def test_commands_cover_every_task_and_option(task):
    commands = [command.split() for command in COMMANDS.values()]
    assert any(words[0] == task and "--report" in words for words in commands)
    used_flags = {word for words in commands for word in words} | {"--true-box-frame"}
    assert {f"--{option.replace('_', '-')}" for option in TASKS[task].options} <= used_flags
