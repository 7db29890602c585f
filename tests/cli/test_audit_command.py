"""`medeval audit`: exit statuses and flags."""

import pytest

from medeval_utils.cli import main


@pytest.mark.parametrize(
    ("content", "flags", "status", "text"),
    [
        ("image,patient,split\na,p7,train\nb,p8,test", [], 0, "No leak"),
        ("image,patient,split\na,p7,train\nb,p7,test", [], 1, "p7"),
        ("image,patient,fold\na,p7,0\nb,p7,1", [], 1, "p7"),
        ("train,test\nk1,k2\nk2,k3", [], 1, "k2"),
        ("image,pid,split\na,p7,train\nb,p7,test", ["--columns", "patient=pid"], 1, "p7"),
        ("image,split\na,train\nb,test", ["--columns", "patient=pid"], 2, "patient=pid"),
        ("scan,split\na,train\nb,test", [], 2, "--columns"),
    ],
)
def test_exit_status_and_output(tmp_path, capsys, content, flags, status, text):
    path = tmp_path / "split.csv"
    path.write_text(content)

    assert main(["audit", str(path), *flags]) == status

    output = capsys.readouterr()
    assert text in (output.err if status == 2 else output.out)
