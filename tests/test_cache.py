"""The cache is never stale, never trusted when damaged, and never far past its limit."""

import os

import numpy as np
import pytest
import torch

from medeval_utils import UserError, backbones
from medeval_utils.loaders.cache import cached_array, code_digest
from medeval_utils.training.features import FrozenEncoder, describe_all
from medeval_utils.training.trainer import Trainer

PIXELS = np.random.default_rng(0).integers(0, 256, (5, 1, 32, 32), "u1")
VALUES = np.arange(100)


@pytest.fixture(autouse=True)
def arrays(tmp_path, monkeypatch):
    monkeypatch.setenv("MEDEVAL_CACHE", str(tmp_path))
    return tmp_path / "arrays"


@pytest.fixture
def passes(monkeypatch):
    """Grows by one whenever a backbone runs on our pixels."""
    calls = []
    forward = backbones.Backbone.forward

    def counting(backbone, pixels):
        if pixels.any():
            calls.append(len(pixels))
        return forward(backbone, pixels)

    monkeypatch.setattr(backbones.Backbone, "forward", counting)
    return calls


def encoder(seed=0, size=32):
    trainer = Trainer("cpu", seed)
    trainer.reseed("encoder")
    return FrozenEncoder(trainer, "small_cnn", size)


def is_cached(key):
    computed = []
    cached_array(key, len(VALUES), lambda: computed.append(key) or [VALUES])
    return not computed


@pytest.mark.parametrize("output", ["maps", "means"])
def test_a_backbone_runs_once_and_then_gives_the_same_from_disk(passes, output):
    given = PIXELS if output == "maps" else torch.tensor(PIXELS).float()
    first, second = (np.asarray(getattr(encoder(), output)(given)) for _ in range(2))
    assert passes == [5] and np.array_equal(first, second)
    direct = encoder()(torch.tensor(PIXELS))
    expected = direct.permute(0, 2, 3, 1) if output == "maps" else direct.mean((2, 3))
    assert np.allclose(first, expected, rtol=1e-3, atol=1e-6)


def test_an_edit_that_spares_the_first_and_last_image_is_noticed():
    def described(brightness):
        def describe(batch):
            batch[1:-1] *= brightness
            return encoder().means(batch)

        return describe_all(Trainer("cpu"), describe, PIXELS)

    changed = (described(1) != described(0.5)).any(axis=1)
    assert changed.tolist() == [False, True, True, True, False]


def test_pixels_weights_size_and_precision_are_all_in_the_key(passes, monkeypatch):
    retouched = PIXELS.copy()
    retouched[2, 0, 9, 9] ^= 1
    encoder().maps(PIXELS)
    encoder().maps(retouched)
    encoder(seed=1).maps(PIXELS)
    encoder(size=48).maps(PIXELS)
    has_it = backbones.has_bfloat16(torch.device("cpu"))
    monkeypatch.setattr(backbones, "has_bfloat16", lambda device: not has_it)
    encoder().maps(PIXELS)
    assert len(passes) == 5


def test_a_network_without_a_name_cannot_be_cached():
    with pytest.raises(TypeError, match="by its name"):
        FrozenEncoder(Trainer("cpu"), backbones.networks.build_small_cnn(), 32)


def test_comments_do_not_count_as_code():
    code = 'def f(x):\n    """Old words."""\n    return x + 1\n'
    reworded = '# new\ndef f(x):\n    """New words."""\n\n    return (x + 1)  # and more\n'
    assert code_digest(code) == code_digest(reworded) != code_digest(code.replace("1", "2"))


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-40], lambda b: b[:200] + b"\xff" + b[201:]]
)
def test_a_damaged_entry_is_rebuilt(arrays, damage):
    assert not is_cached("key") and is_cached("key")
    (entry,) = arrays.glob("*.npy")
    entry.write_bytes(damage(entry.read_bytes()))
    assert np.array_equal(cached_array("key", len(VALUES), lambda: [VALUES]), VALUES)


def test_past_its_limit_the_cache_drops_what_was_used_longest_ago(arrays, monkeypatch):
    monkeypatch.setenv("MEDEVAL_CACHE_GB", "0.000003")  # three entries
    for key in "abc":
        is_cached(key)
        for entry in arrays.glob("*.npy"):
            os.utime(entry, (0, entry.stat().st_mtime - 60))
    (arrays / "mine.npy").write_bytes(bytes(5000))
    assert is_cached("a") and not is_cached("d")
    assert [is_cached(key) for key in "acdb"] == [True, True, True, False]
    assert (arrays / "mine.npy").exists()


def test_an_entry_larger_than_the_limit_still_serves_its_run(monkeypatch):
    monkeypatch.setenv("MEDEVAL_CACHE_GB", "0")
    assert np.array_equal(cached_array("key", len(VALUES), lambda: [VALUES]), VALUES)
    monkeypatch.setenv("MEDEVAL_CACHE_GB", "lots")
    with pytest.raises(UserError, match="MEDEVAL_CACHE_GB"):
        is_cached("key")
