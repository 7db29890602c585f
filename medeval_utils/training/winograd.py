"""A 3 by 3 convolution with a quarter of the multiplications, for training on the CPU.

This is Winograd's F(4, 3), in which six products give four outputs along an axis. It pays in the
backward pass, and on a grid whose side is a multiple of four.
"""

from functools import cache

import torch
from torch import Tensor, nn

TILE = 4
PRODUCTS = TILE + 2
POINTS = (0, 1, -1, 2, -1 / 2)  # at which polynomials are evaluated; small ones round less


def _powers(count: int) -> Tensor:
    """Evaluates a polynomial of `count` coefficients at the points, and at infinity."""
    finite = torch.tensor(POINTS).double()[:, None] ** torch.arange(count)
    return torch.cat([finite, torch.eye(count)[-1:]])


@cache
def _transforms(side: int) -> tuple[Tensor, Tensor, Tensor]:
    """Along one axis: of the padded input, of the kernel, and back to the output."""
    tiles = side // TILE
    windows = torch.eye(side + 2)[:, 1:-1].unfold(0, PRODUCTS, TILE)  # (tile, cell, place in it)
    of_input = torch.einsum("wp,tcw->ptc", _powers(PRODUCTS).inverse().float(), windows)
    to_output = torch.einsum("po,st->sopt", _powers(TILE).float(), torch.eye(tiles))
    return of_input.reshape(-1, side), _powers(3).float(), to_output.reshape(side, -1)


def _on_both_axes(transform: Tensor, grid: Tensor) -> Tensor:
    """`grid` is (rows, columns, anything)."""
    rows = (transform @ grid.flatten(1)).unflatten(1, grid.shape[1:])
    return torch.bmm(transform.expand(len(rows), -1, -1), rows)


class Conv3x3(nn.Conv2d):
    """`nn.Conv2d(width, width, 3, padding=1, bias=False)`, up to rounding."""

    def __init__(self, width: int) -> None:
        super().__init__(width, width, 3, padding=1, bias=False)

    def forward(self, maps: Tensor) -> Tensor:
        batch, width, side, columns = maps.shape
        if not (self.training and maps.is_cpu and side == columns and side % TILE == 0):
            return super().forward(maps)
        of_input, of_kernel, to_output = _transforms(side)
        tiles = side // TILE

        spread = _on_both_axes(of_input, maps.permute(2, 3, 0, 1).flatten(2))
        spread = spread.view(PRODUCTS, tiles, PRODUCTS, -1).transpose(1, 2)
        kernel = _on_both_axes(of_kernel, self.weight.permute(2, 3, 1, 0).flatten(2))
        products = spread.reshape(PRODUCTS**2, -1, width) @ kernel.view(-1, width, width)

        products = products.view(PRODUCTS, PRODUCTS, tiles, -1).transpose(1, 2)
        grid = _on_both_axes(to_output, products.reshape(PRODUCTS * tiles, PRODUCTS * tiles, -1))
        result = grid.view(side, side, batch, width).permute(2, 3, 0, 1)
        return result.contiguous(memory_format=torch.channels_last)
