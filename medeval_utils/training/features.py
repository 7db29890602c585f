"""A frozen backbone's output, cached under a key that covers all that it depends on.

The key holds the exact pixels, the network with its weights, and the arithmetic. A notebook's own
functions, before or after the backbone, always run, so an edit to one of them cannot go unnoticed.
"""

from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import version

import numpy as np
import torch
from torch import Tensor

from medeval_utils import backbones
from medeval_utils.backbones import networks
from medeval_utils.loaders.cache import array_digest, cached_array, digest, modules_digest
from medeval_utils.loaders.progress import progress
from medeval_utils.training.checkpoints import weights_of
from medeval_utils.training.devices import device_name
from medeval_utils.training.trainer import Trainer

BATCH_SIZE = 16


class FrozenEncoder:
    """A named `Backbone` that never changes. Calling it gives its maps, with no cache.

    The arguments after `trainer`, whose device it runs on, are those of `Backbone`. Unless it is
    `cached`, `means` and `maps` are computed each time.
    """

    def __init__(
        self,
        trainer: Trainer,
        name: str,
        size: int,
        pretrained: bool = True,
        blocks: Sequence[int] = (),
        cached: bool = True,
    ) -> None:
        if not isinstance(name, str):
            raise TypeError("Only a backbone that is given by its name can be cached.")
        self._trainer = trainer
        self.recipe = {"name": name, "size": size, "blocks": list(blocks)}
        self.backbone = backbones.Backbone(name, size, pretrained, frozen=1, blocks=blocks)
        self.width = self.backbone.width
        self._key = self._all_it_depends_on() if cached else None
        trainer.place(self.backbone)

    def _all_it_depends_on(self) -> str:
        weights = weights_of(self.backbone)
        device = self._trainer.device
        return digest(
            self.recipe,
            {part: array_digest(values.numpy()) for part, values in weights.items()},
            modules_digest([backbones.__file__, networks.__file__, __file__]),
            [version(package) for package in ("torch", "torchvision", "timm")],
            [device_name(device), backbones.has_bfloat16(device)],
        )

    def __call__(self, pixels: Tensor) -> Tensor:
        """(batch, 1 or 3, any, any) to (batch, width, rows, columns)."""
        return self.backbone(pixels)

    def means(self, pixels: Tensor) -> Tensor:
        """The mean of each map, (batch, width), cached for this very batch."""

        def blocks() -> list[np.ndarray]:
            return [self(pixels.detach()).mean((2, 3)).cpu().numpy()]

        if not self._key:
            return self._trainer.tensor(np.concatenate(blocks()))
        key = digest("means", self._key, array_digest(pixels.detach().cpu().numpy()))
        return self._trainer.tensor(cached_array(key, len(pixels), blocks))

    def maps(self, pixels: np.ndarray) -> np.ndarray:
        """All the images' maps, cached and memory-mapped: float16 (image, rows, columns, width)."""

        def blocks() -> Iterator[np.ndarray]:
            starts = range(0, len(pixels), BATCH_SIZE)
            for start in progress(starts, "Extracting features", disable=not self._key):
                batch = self._trainer.tensor(pixels[start : start + BATCH_SIZE])
                yield self(batch).permute(0, 2, 3, 1).to("cpu", torch.float16).numpy()

        if not self._key:
            return np.concatenate(list(blocks()))
        return cached_array(digest("maps", self._key, array_digest(pixels)), len(pixels), blocks)


def describe_all(
    trainer: Trainer,
    describe: Callable[[Tensor], Tensor],
    array: np.ndarray,
    batch_size: int = BATCH_SIZE,
) -> np.ndarray:
    """`describe(batch)` for every image or map in `array`, as float16. This is never cached."""

    def compute(rows: np.ndarray) -> Tensor:
        return describe(trainer.tensor(array[rows]))

    rows = np.arange(len(array))
    return trainer.in_batches(compute, rows, batch_size, "Extracting features").astype(np.float16)
