"""The `by` option."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from medeval_utils import UserError, score_binary, score_breast, score_multiclass, score_multilabel
from medeval_utils.scoring.rows import select_rows

Y_TRUE = np.arange(60) % 2
Y_SCORE, OTHER_SCORE = 0.25 * Y_TRUE + 0.75 * np.random.default_rng(0).random((2, 60))
SITES = np.repeat(["east", "north", "west"], 20)
TABLE = pd.DataFrame({"image": range(60), "label": Y_TRUE, "score": Y_SCORE, "site": SITES})


def compute_expected_aucs(name, groups, y_score=Y_SCORE):
    masks = {f"{name}={group}": groups == group for group in np.unique(groups)}
    return pd.Series(
        {key: roc_auc_score(Y_TRUE[mask], y_score[mask]) for key, mask in masks.items()}
    )


def get_subgroup_values(metrics, class_name=None, **filters):
    rows = select_rows(metrics, class_name, subgroup=..., **filters)
    return pytest.approx(rows.set_index("subgroup").value.to_dict())


def test_subgroup_is_scored_like_a_separate_table():
    expected = score_binary(TABLE[:20]).iloc[0]

    metrics = score_binary(TABLE, by="site")
    row = select_rows(metrics, subgroup="site=east").iloc[0]

    assert get_subgroup_values(metrics) == compute_expected_aucs("site", SITES).to_dict()
    assert [row.low, row.high, row.n] == pytest.approx([expected.low, expected.high, 20])
    assert select_rows(metrics).value.item() == pytest.approx(roc_auc_score(Y_TRUE, Y_SCORE))


def test_column_may_come_from_the_truth_table():
    metrics = score_binary(TABLE[["image", "score"]], truth=TABLE[::-1], by="site")
    assert get_subgroup_values(metrics) == compute_expected_aucs("site", SITES).to_dict()


def test_several_columns_give_separate_subgroups():
    sexes = np.tile(["F", "F", "M", "M"], 15)
    expected = pd.concat(
        [compute_expected_aucs("site", SITES), compute_expected_aucs("sex", sexes)]
    )
    metrics = score_binary(TABLE.assign(gender=sexes), by="site,sex")
    assert get_subgroup_values(metrics) == expected.to_dict()


def test_blank_values_form_the_subgroup_unknown():
    metrics = score_binary(TABLE.replace("west", ""), by="site")
    expected = compute_expected_aucs("site", np.where(SITES == "west", "unknown", SITES))
    assert get_subgroup_values(metrics) == expected.to_dict()


@pytest.mark.parametrize("is_in_first_file", [True, False])
def test_differences_are_computed_within_each_subgroup(is_in_first_file):
    first = TABLE
    second = TABLE.assign(score=OTHER_SCORE)
    if is_in_first_file:
        second = second.drop(columns="site")
    else:
        first = first.drop(columns="site")
    expected = compute_expected_aucs("site", SITES)
    expected -= compute_expected_aucs("site", SITES, OTHER_SCORE)

    metrics = score_binary(first, against=second, by="site")

    assert get_subgroup_values(metrics, against=...) == expected.to_dict()


def test_multiclass_accuracy_by_true_label_is_the_recall():
    table = pd.DataFrame({"label": list("aaaabb"), "prediction": list("aaabab")})
    metrics = score_multiclass(table, by="label")
    assert get_subgroup_values(metrics, "all") == {"label=a": 0.75, "label=b": 0.5}


def test_indicator_column_of_the_truth_table_is_a_subgroup_and_not_a_class():
    is_portable = np.arange(60) // 30
    truth = TABLE[["image"]].assign(cyst=Y_TRUE, portable=is_portable)

    metrics = score_multilabel(TABLE[["image"]].assign(cyst=Y_SCORE), truth=truth, by="portable")

    expected = compute_expected_aucs("portable", is_portable)
    assert get_subgroup_values(metrics, "mean") == expected.to_dict()


def test_value_that_differs_between_seeds_is_scored_per_seed_or_refused():
    folds = [np.arange(60) // 30, np.arange(60) // 2 % 2]
    table = pd.concat(TABLE.assign(seed=seed, fold=folds[seed]) for seed in (0, 1))
    expected = (
        compute_expected_aucs("fold", folds[0]) + compute_expected_aucs("fold", folds[1])
    ) / 2
    try:
        metrics = score_binary(table, by="fold").set_index("subgroup")
        assert list(metrics.value[expected.index]) == pytest.approx(list(expected))
    except UserError as error:
        assert "fold" in str(error)


def test_value_that_differs_within_a_lesion_is_scored_per_row_or_refused():
    lesions = TABLE.rename(columns={"image": "lesion"})
    table = pd.concat([lesions.assign(plane="cc"), lesions.assign(plane="mlo", score=OTHER_SCORE)])
    try:
        row = select_rows(score_breast(table, by="plane"), subgroup="plane=cc").iloc[0]
        assert (row.value, row.n) == (pytest.approx(roc_auc_score(Y_TRUE, Y_SCORE)), 60)
    except UserError as error:
        assert "plane" in str(error)


@pytest.mark.parametrize("column_name", ["absent", "weight"])
def test_missing_or_continuous_column_is_refused(column_name):
    table = pd.concat([TABLE, TABLE]).assign(image=range(120), weight=np.linspace(50, 90, 120))
    with pytest.raises(UserError, match=f"--by.*{column_name}"):
        score_binary(table, by=column_name)
