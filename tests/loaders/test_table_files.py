"""Table files from other programs are read whole, or refused with the cause."""

import csv
import gzip
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from medeval_utils import UserError, score_binary, score_breast, score_multiclass
from medeval_utils.scoring.rows import select_rows
from medeval_utils.splits.audit import audit

LESIONS = pd.DataFrame({"lesion": ["007", "7", *"cdefg"], "label": [0, 1, 0, 1, 0, 1, 0]})
LESIONS["score"] = [0.15, 0.95, 0.85, 0.25, 0.75, 0.65, 0.35]
TEXT = LESIONS.to_csv(index=False)
AUC = pytest.approx(roc_auc_score(LESIONS.label, LESIONS.score))
FILES = {
    "decimal_commas.csv": LESIONS.to_csv(index=False, sep=";", decimal=","),
    "byte_order_mark.csv": TEXT.upper().encode("utf-8-sig"),
    "utf_16.tsv": TEXT.replace(",", "\t").encode("utf-16"),
    "title.csv": ("Résultats, lesion study\r\n\r\n" + TEXT.replace("\n", "\r\n,,,\r\n")).encode(
        "cp1252"
    ),
    "quote_in_title.csv": '"Results of May\n' + TEXT,
    "compressed.csv.gz": gzip.compress(TEXT.encode()),
    "pandas_index.csv": LESIONS.to_csv(),
    "numpy.csv": LESIONS.astype({"label": float}).to_csv(index=False, float_format="%.18e"),
    "spss.csv": TEXT.replace(",0,", ",.00,").replace(",1,", ",1.00,").replace(",0.", ",."),
    "r.tsv": LESIONS.to_csv(sep="\t", index_label=False, quoting=csv.QUOTE_NONNUMERIC),
    "r.csv": LESIONS.to_csv(index_label=False, quoting=csv.QUOTE_NONNUMERIC),
    "full_width.csv": TEXT.replace("0.15", "０．１５").replace("label", "ｌａｂｅｌ"),
}


@pytest.fixture
def write_file(tmp_path):
    def write_content(content, name="predictions.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_content


def assert_all_rows_are_scored(metrics):
    row = select_rows(metrics).iloc[0]
    assert (row.value, row.n) == (AUC, len(LESIONS))


@pytest.mark.parametrize("name", FILES)
def test_file_formats(write_file, name):
    assert_all_rows_are_scored(score_breast(write_file(FILES[name], name)))


def test_workbook_with_two_modalities_below_blank_rows(tmp_path):
    table = pd.DataFrame({"lesion": list("abcd"), "label": [0, 0, 1, 1]})
    table = table.assign(mammography=[0.1, 0.6, 0.5, 0.9], ultrasound=[0.7, 0.2, 0.8, 0.6])
    table.to_excel(tmp_path / "book.xlsx", startrow=2)

    values = select_rows(score_breast(tmp_path / "book.xlsx")).set_index("model").value

    assert values.to_dict() == {"mammography": 0.75, "ultrasound": 0.75, "average": 1}


def test_workbook_with_errors_and_a_distant_cell_needs_little_memory(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append([*LESIONS, "ratio"])
    for row in LESIONS.to_numpy().tolist():
        workbook.active.append([*row, "#DIV/0!"])
    workbook.active["XFD1048576"] = " "
    workbook.save(tmp_path / "book.xlsx")
    code = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
import medeval_utils
print(medeval_utils.score_breast(sys.argv[1]).value.item())
"""

    output = subprocess.check_output([sys.executable, "-c", code, tmp_path / "book.xlsx"])

    assert float(output) == AUC


def test_zip_archive_must_hold_one_visible_file(tmp_path):
    path = tmp_path / "truth.csv.zip"
    scores = LESIONS.drop(columns="label")
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("labels/truth.csv", TEXT)
        archive.writestr("__MACOSX/._truth.csv", "metadata")

    assert_all_rows_are_scored(score_binary(scores, truth=path))

    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("other.csv", TEXT)
    with pytest.raises(UserError, match="other.csv"):
        score_binary(scores, truth=path)


@given(
    st.sampled_from([(",", "."), (";", "."), (";", ","), ("\t", "."), ("\t", ","), ("|", ".")]),
    st.sampled_from(["\n", "\r\n"]),
    st.permutations(list(LESIONS)),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_separators_and_column_order(tmp_path_factory, separators, line_end, columns, quoting):
    separator, decimal = separators
    path = tmp_path_factory.mktemp("separators") / "predictions.csv"
    LESIONS[columns].to_csv(
        path, index=False, sep=separator, decimal=decimal, lineterminator=line_end, quoting=quoting
    )
    assert_all_rows_are_scored(score_breast(path))


@given(
    st.text("äöüéèçñßÅøëô -", min_size=1, max_size=20),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_non_ascii_names_are_preserved(tmp_path_factory, name, encoding):
    path = tmp_path_factory.mktemp("encodings") / "predictions.csv"
    LESIONS.assign(model=f"a{name}z").to_csv(path, encoding=encoding)
    assert score_breast(path).model.item() == f"a{name}z"


@given(
    st.lists(st.sampled_from(["", "dense", '"', '"big', '2" wide']), min_size=7, max_size=7),
    st.integers(0, 3),
    st.sampled_from([",", ", ", ";", "\t"]),
)
@settings(max_examples=300)
def test_unbalanced_quotes_never_drop_a_row(tmp_path_factory, remarks, column_index, separator):
    table = LESIONS.astype(str)
    table.insert(column_index, "remark", remarks)
    path = tmp_path_factory.mktemp("quotes") / "predictions.csv"
    lines = [separator[0].join(table.columns), *map(separator.join, table.to_numpy())]
    path.write_text("\n".join(lines))

    try:
        assert_all_rows_are_scored(score_breast(path))
    except UserError as error:
        assert ", row " in str(error)


@pytest.mark.parametrize(
    "remark",
    ["dense, round,\nleft, upper, outer, small", "twice;\nsizes 3,4,5 mm", "[[1,2],\n [3,4]]"],
)
def test_quoted_value_may_span_lines(write_file, remark):
    metrics = score_breast(write_file(LESIONS.assign(remark=remark).to_csv(index=False)))
    assert_all_rows_are_scored(metrics)
    assert "several lines" in " ".join(metrics.attrs["notes"])


def test_title_and_repeated_header_are_skipped_and_noted(write_file):
    header = TEXT.splitlines()[0]

    metrics = score_breast(write_file(f"A title\n\n{TEXT}{header}"))
    notes = " ".join(metrics.attrs["notes"])

    assert_all_rows_are_scored(metrics)
    assert "row 3" in notes
    assert "repeat" in notes


@pytest.mark.parametrize("value", ["case", "Pat H", "file"])
def test_data_row_with_an_id_alias_is_not_the_header(write_file, value):
    path = write_file(LESIONS.assign(group=[*"abc", value, *"efg"]).to_csv(index=False))
    assert_all_rows_are_scored(score_breast(path))


def test_labels_case_and_control_need_no_id(write_file):
    table = LESIONS[["score"]].assign(label=np.where(LESIONS.label, "case", "control"))
    assert_all_rows_are_scored(score_binary(write_file(table.to_csv(index=False)), positive="case"))


def test_audit_does_not_take_a_data_row_for_the_header(write_file):
    path = write_file("lesion,split,group\na,train,control\nb,train,case\na,test,control\n")
    assert list(audit(path).leaks.examples) == ["a"]


def test_title_that_starts_with_an_id_alias_is_not_the_header(write_file):
    assert_all_rows_are_scored(score_breast(write_file("File,scores of May\n" + TEXT)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TEXT + "h,1,", "row 9, column score"),
        (TEXT + "g,1,0.5", "row 9, column lesion"),
        (TEXT + "h,-1,0.5", "row 9, column label"),
        (TEXT + "g,0,3.5", "--logits"),
        (TEXT + "h,1,0,5", "row 9"),
        (TEXT + LESIONS.assign(patient=1).to_csv(index=False), "rows 1 and 9"),
        ("lesion,label,score\n1,0,0,1\n2,1,0,9\n", "row 2"),
        ("lesion,label,score,prob\na,1,0.1,0.2", "'score' and 'prob'"),
        ('lesion,label,score\na,1,"1,000"\nb,0,60', "thousands"),
        ("lesion,label,score,patient\na,1,0.1,#N/A", "row 2, column patient"),
        ("", "header"),
    ],
)
def test_invalid_file_is_refused_with_the_cause(write_file, content, message):
    with pytest.raises(UserError, match=message):
        score_breast(write_file(content))


@pytest.mark.parametrize("content", ["0,0.7,0.3\n1,0.4,0.6\n", "a.png,0.7,0.3\nb.png,0.4,0.6\n"])
def test_file_without_a_header_is_refused(write_file, content):
    with pytest.raises(UserError, match="header"):
        score_multiclass(write_file(content))


def test_blank_lines_do_not_count_towards_the_row_limit(write_file):
    assert_all_rows_are_scored(score_breast(write_file(TEXT.replace("\n", "\n" * 150_000))))


def test_blank_lines_do_not_hide_rows_beyond_the_limit(write_file):
    with pytest.raises(UserError, match="1,000,000"):
        score_breast(write_file(TEXT + "h,1,0.5\n\n" * 1_000_000))
