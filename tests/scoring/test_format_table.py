"""The metrics table as Markdown and LaTeX."""

import mistune
import numpy as np
import pandas as pd
from bs4 import BeautifulSoup
from sklearn.metrics import roc_auc_score

from medeval_utils import format_table, score_binary

MARKUP_NAME = r"[a]|b_*<i>&$ 5% \input{x}"
Y_TRUE = np.arange(40) % 2
Y_SCORE, OTHER_SCORE = 0.25 * Y_TRUE + 0.75 * np.random.default_rng(0).random((2, 40))
TABLE = pd.DataFrame({"image": range(40), "label": Y_TRUE, "score": Y_SCORE})


def compare_models():
    return score_binary(TABLE.assign(model=MARKUP_NAME), against=TABLE.assign(score=OTHER_SCORE))


def parse_tables(markdown):
    """Return each table as rows of text, starting with its header."""
    page = BeautifulSoup(mistune.html(markdown), "html.parser")
    return [
        [[element.text for element in row.find_all(["th", "td"])] for row in table.find_all("tr")]
        for table in page.find_all("table")
    ]


def test_markdown_escapes_model_names():
    estimates, differences = parse_tables(format_table(compare_models(), "markdown"))

    assert estimates[0] == ["Metric", MARKUP_NAME, "against", "n"]
    assert estimates[1][1].startswith(f"{roc_auc_score(Y_TRUE, Y_SCORE):.3f} (")
    assert f"{MARKUP_NAME} minus against" in differences[1]


def test_latex_escapes_model_names():
    text = format_table(compare_models(), "latex")

    assert r"{[}a{]}\textbar{}b\_{*}\textless{}i\textgreater{}\&\$ 5\% \textbackslash{}in" in text
    assert r"\input" not in text
    assert r"\hline" not in text
    assert text.count(r"\bottomrule") == 2


def test_markdown_has_a_row_for_each_requested_subgroup():
    table = TABLE.assign(site=["east"] * 20 + ["west"] * 20, patient=TABLE.image // 4)

    ((_, *rows),) = parse_tables(format_table(score_binary(table, by="site"), by="site"))

    assert [row[0] for row in rows] == ["all", "site=east", "site=west"]
    assert rows[2][2].startswith(f"{roc_auc_score(Y_TRUE[20:], Y_SCORE[20:]):.3f} (")
