"""Batched augmentation on the images' own device, with its own draw for each image."""

import torch
from torch import Tensor
from torch.nn import functional

MIRROR = 1  # the bits of an orientation's number
FLIP = 2
TRANSPOSE = 4


def random_windows(count: int, smallest: float = 0.8) -> Tensor:
    """Square crops as x, y, width, height, in fractions of the image."""
    sides = smallest + (1 - smallest) * torch.rand(count, 1)
    corners = torch.rand(count, 2) * (1 - sides)
    return torch.cat([corners, sides, sides], dim=1)


def crop(images: Tensor, windows: Tensor) -> Tensor:
    """Each image's window, enlarged to the image's size."""
    corners, sizes = windows.split(2, dim=1)
    centres = 2 * corners + sizes - 1  # torch's coordinates run from -1 to 1
    affine = torch.cat([torch.diag_embed(sizes), centres[..., None]], dim=2).to(images.device)
    with torch.autocast(images.device.type, enabled=False):
        grid = functional.affine_grid(affine, list(images.shape), align_corners=False)
        edge = 1 - 1 / grid.shape[1]  # the outer pixels' centres
        return functional.grid_sample(images.float(), grid.clamp(-edge, edge), align_corners=False)


def orient(images: Tensor, number: int) -> Tensor:
    """One of a square's eight orientations. 0 is the image itself, and 1 its mirror image."""
    if number & MIRROR:
        images = images.flip(-1)
    if number & FLIP:
        images = images.flip(-2)
    if number & TRANSPOSE:
        images = images.transpose(-1, -2)
    return images


def jumble(images: Tensor) -> Tensor:
    """A random crop in a random orientation."""
    orientations = torch.randint(8, (len(images), 1, 1, 1)).to(images.device)
    images = crop(images, random_windows(len(images)))
    for step in (MIRROR, FLIP, TRANSPOSE):
        takes_step = (orientations & step) > 0
        images = torch.where(takes_step, orient(images, step), images)
    return images
