"""Seconds per image for all of ResNet-18 at 224 px: our loop, the usual recipe, and a bare loop."""

from collections.abc import Iterator

import numpy as np
import timm
import torch
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2

from benchmarks import Row, seconds
from benchmarks.inputs import original_x_rays
from medeval_utils.backbones import Backbone
from medeval_utils.loaders.images import load_images
from medeval_utils.training import augment
from medeval_utils.training.trainer import Trainer

COUNT = 96
BATCH = 32
SIZE = 224


class Originals(Dataset[Tensor]):
    def __init__(self, paths: list[str]) -> None:
        self.paths = paths
        crop = v2.RandomResizedCrop(SIZE, (0.64, 1))
        self.transform = v2.Compose([crop, v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Tensor:
        return self.transform(Image.open(self.paths[index]).convert("RGB"))


def run() -> Iterator[Row]:
    paths = original_x_rays(COUNT)
    pixels = load_images(paths, SIZE).pixels
    trainer = Trainer()
    model = Backbone("resnet18", SIZE, pretrained=False)
    plain = timm.create_model("resnet18").to(trainer.device)
    optimizer = torch.optim.AdamW(plain.parameters())
    ready_batch = trainer.tensor(pixels[:BATCH])

    def loss_of(network: nn.Module, batch: np.ndarray) -> Tensor:
        windows = augment.random_windows(len(batch))
        return network(augment.crop(trainer.tensor(pixels[batch]), windows)).mean()

    def our_loop() -> None:
        trainer.fit(model, loss_of, range(COUNT), epochs=1, learning_rate=1e-4, batch_size=BATCH)

    def usual_recipe() -> float:
        for batch in DataLoader(Originals(paths), BATCH, shuffle=True, num_workers=2):
            loss = plain(batch.to(trainer.device)).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        return loss.item()  # which waits for a GPU to finish

    def bare_loop() -> float:
        model.train()
        for _ in range(COUNT // BATCH):
            loss = model(ready_batch).mean()
            loss.backward()
        return loss.item()

    times = seconds(our_loop, usual_recipe, bare_loop)
    ours, recipe, bare = (taken / COUNT for taken in times)
    yield Row("training, an image", ours, recipe, "DataLoader in float32", 3)
    yield Row("training, overhead", ours, bare, "bare forward and backward", 0.9)
