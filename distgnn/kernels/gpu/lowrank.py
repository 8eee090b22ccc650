"""The elementwise passes around low-rank attention's products. See `kernels/lowrank.py`."""

from torch import Tensor

from distgnn.kernels.gpu.launch import aligned, dense_rows, launch, tiles

_ROWS, _COLUMNS, _TILES = 16, 64, 16


def activate(maps: Tensor, bias: Tensor) -> Tensor:
    grid, sums = _grid_and_sums(maps)
    sizes = len(maps), *aligned(maps.shape[1]), _ROWS, _COLUMNS, _TILES
    launch("lowrank.activate", grid, (maps, sums), bias, *sizes)
    return sums.sum(0)


def deactivate(maps: Tensor, left_half: Tensor, offsets: Tensor, grad: Tensor) -> Tensor:
    (grid, sums), left_half = _grid_and_sums(maps), dense_rows(left_half)
    sizes = len(maps), *aligned(left_half.shape[1], left_half.stride(0)), _ROWS, _COLUMNS, _TILES
    launch("lowrank.deactivate", grid, (grad, sums), maps, left_half, offsets, *sizes)
    return sums.sum(0)


def _grid_and_sums(maps: Tensor) -> tuple[tuple[int, int], Tensor]:
    grid = tiles(len(maps), _ROWS * _TILES), tiles(maps.shape[1], _COLUMNS)
    return grid, maps.new_empty(grid[0], maps.shape[1])
