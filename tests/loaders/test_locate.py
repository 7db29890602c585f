"""Which files on disk count as a data set's tables and images."""

import os
import shutil

import pytest

from medeval_utils.errors import OfflineError
from medeval_utils.loaders import nih
from medeval_utils.loaders.locate import image_paths
from medeval_utils.phantoms import phantom_folder


@pytest.mark.parametrize(
    "name", ["Data_Entry_2017.csv.bak", "Data_Entry_2017_old.csv", "Data_Entry_2017 (1).csv"]
)
def test_only_the_exact_label_file_name_is_read(tmp_path, name):
    source = phantom_folder("chest_xray")
    labels_path = shutil.copy(source / "Data_Entry_2017.csv", tmp_path)
    shutil.copy(source / "test_list.txt", tmp_path)
    text = (source / "Data_Entry_2017.csv").read_text()
    (tmp_path / name).write_text(text.replace("Mass", "Hernia"))
    assert nih.load_labels(tmp_path).equals(nih.load_labels(source))
    os.remove(labels_path)
    with pytest.raises(OfflineError):
        nih.load_labels(tmp_path)


@pytest.mark.parametrize(
    ("links", "expected"),
    [
        ({"a/self": "."}, ["a/1.png", "b/2.png"]),
        ({"a/up": "..", "b/further_up": "../.."}, ["a/1.png", "b/2.png"]),
        ({"c": "../outside"}, ["a/1.png", "b/2.png", "c/3.png"]),
        ({"a/x": "../b", "b/y": "../a"}, ["a/1.png", "a/x/2.png", "b/2.png", "b/y/1.png"]),
    ],
    ids=["own directory", "ancestors", "no cycle", "mutual"],
)
def test_symbolic_links_are_followed_until_they_form_a_cycle(tmp_path, links, expected):
    root = tmp_path / "images"
    for path in (root / "a/1.png", root / "b/2.png", tmp_path / "outside/3.png"):
        path.parent.mkdir(parents=True)
        path.touch()
    for name, target in links.items():
        (root / name).symlink_to(target)
    assert [os.path.relpath(path, root) for path in image_paths(root)] == expected
