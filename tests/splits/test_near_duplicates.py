"""Near duplicates: finding them, auditing for them, and keeping them in one split."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps
from scipy import ndimage

from benchmarks.edits import EDITS
from medeval_utils.cli import main
from medeval_utils.loaders import breast_usg, cbis, nih
from medeval_utils.splits.audit import audit
from medeval_utils.splits.groups import keep_together


def make_scan(seed):
    """Draw the same bright disc under a texture that depends on `seed`."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(256, 256)), 1.5)
    disc = np.asarray(Image.radial_gradient("L")) < 150
    return Image.fromarray((90 + 60 * disc + 12 * noise / noise.std()).astype("u1"))


def find_groups(paths):
    """Return each image's group, numbered from 1 in order of appearance."""
    result = audit(pd.DataFrame({"image": list(map(str, paths))}), needs_split=False)
    assert not any("pixels" in item for item in result.unchecked)
    return list(result.groups.group)


def save_images(directory, images):
    paths = [directory / f"{index}.tif" for index in range(len(images))]
    for image, path in zip(images, paths, strict=True):
        image.save(path)
    return paths


@pytest.fixture
def scan_directory(tmp_path):
    """`b` is a mirrored `a` with another label, and `d` is a smaller `c` in the same split."""
    images = {
        "train/benign/a.png": make_scan(0),
        "train/benign/a_mask.png": make_scan(9),
        "test/malignant/b.jpg": ImageOps.mirror(make_scan(0)),
        "test/malignant/b_mask.png": make_scan(9),
        "train/benign/c.png": make_scan(1),
        "train/benign/d.png": make_scan(1).resize((200, 200)),
        "test/benign/e.png": make_scan(2),
    }
    for name, image in images.items():
        path = tmp_path / "scans" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        image.save(path)
    return tmp_path / "scans"


@pytest.mark.parametrize("edit", EDITS)
def test_edited_image_is_grouped_only_with_its_original(tmp_path, edit):
    scans = [make_scan(seed) for seed in range(6)]
    paths = save_images(tmp_path, [*scans, EDITS[edit](scans[2])])
    assert find_groups(paths) == [1, 2, 3, 4, 5, 6, 3]


def test_smooth_images_match_by_shading_and_constant_images_match_nothing(tmp_path):
    y, x = np.mgrid[:64, :64]
    arrays = [128 + 100 * np.sin(x / period) * np.cos(y / 7) for period in (9, 10)]
    waves = [Image.fromarray(array.astype("u1")) for array in arrays]
    constants = [Image.new("L", (64, 64), intensity) for intensity in (0, 9)]

    paths = save_images(tmp_path, [*waves, *constants, waves[0].resize((48, 48))])

    assert find_groups(paths) == [1, 2, 3, 4, 1]


@pytest.mark.parametrize("edit", EDITS)
def test_edits_of_real_scans_are_found(data, tmp_path, edit):
    source_paths = breast_usg.load(data / "breast-usg").path_ultrasound[-20:]
    scans = [Image.open(path).convert("L") for path in source_paths]
    paths = save_images(tmp_path, [*scans, *map(EDITS[edit], scans)])
    assert find_groups(paths) == [*range(1, 21)] * 2


def test_no_two_real_patients_are_grouped(data):
    x_rays = nih.load(data / "nih", nih.load_labels(data / "nih"))
    for cases in (x_rays, cbis.load_crops(data / "cbis-ddsm")):
        cases = cases.drop_duplicates("path").assign(group=lambda rows: find_groups(rows.path))
        assert cases.groupby("group").patient.nunique().max() == 1


def test_directory_is_audited_by_its_subdirectories(scan_directory):
    result = audit(scan_directory)
    (label_note,) = (line for line in str(result).splitlines() if "label differs" in line)

    assert result.leaks[["kind", "shared"]].to_numpy().tolist() == [["near copies", 1]]
    assert "test/malignant/b.jpg ~ train/benign/a.png" in label_note


def test_directory_without_splits_passes_but_is_not_declared_leak_free(scan_directory, capsys):
    assert main(["audit", str(scan_directory / "train")]) == 0
    assert "No leak" not in capsys.readouterr().out


def test_image_outside_the_split_directories_is_refused(scan_directory):
    make_scan(3).save(scan_directory / "stray.png")
    assert main(["audit", str(scan_directory)]) == 2


def test_groups_link_patients_through_images_and_never_overwrite_a_users_file(scan_directory):
    content = "image,patient\na.png,1\nb.jpg,2\nc.png,2\nd.png,3\ne.png,4\n"
    table_path = scan_directory / "table.csv"
    table_path.write_text(content)
    groups_path = scan_directory / "groups.csv"
    command = ["audit", str(table_path), "--images", str(scan_directory), "--groups"]

    assert main([*command, str(groups_path)]) == 0
    assert main([*command, str(groups_path)]) == 0
    assert list(pd.read_csv(groups_path).group) == [1, 1, 1, 1, 2]
    assert main([*command, str(table_path)]) == 2
    assert table_path.read_text() == content


def test_missing_patients_and_pixels_link_no_images():
    names = ["a.png", "00000001_000.png", "b.png", "00000001_001.png"]
    result = audit(pd.DataFrame({"image": names}), needs_split=False)
    assert list(result.groups.group) == [1, 2, 3, 2]


def test_lesions_that_share_one_of_two_images_become_one_patient(tmp_path, capsys):
    images = [*map(make_scan, range(4)), ImageOps.mirror(make_scan(0))]
    paths = np.array(save_images(tmp_path, images), str)
    cases = pd.DataFrame({"patient": list("pqr")})
    cases = cases.assign(path_cc=paths[[0, 1, 3]], path_mlo=paths[[2, 4, 3]])

    assert list(keep_together(cases).patient) == list("ppr")
    assert "p with q" in capsys.readouterr().out
