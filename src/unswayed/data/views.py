"""Training inputs, and the random views of them that a step trains on."""

from functools import partial
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_MASKS_IN_POOL = 2048
_GREY = 127.5
_USUAL_DEVIATIONS = 3


class Inputs(Protocol):
    """Rows by index. Randomness comes from torch's global generator, which the trainer seeds."""

    epoch: int = 0
    """Kept up to date by the trainer."""

    def __len__(self) -> int: ...

    def plain(self, index: Tensor) -> Tensor:
        """The rows as they are, for evaluation."""

    def views(self, index: Tensor, count: int) -> list[Tensor]:
        """`count` independent random views of the rows."""


class FeatureInputs(Inputs):
    """Feature vectors. A view drops a random share of the features, which must be centred on 0.

    Rows come as `dtype`, however they are stored.
    """

    def __init__(self, features: Tensor, dropout: float = 0.0, dtype: torch.dtype = torch.float32) -> None:
        self.features, self._dropout, self._dtype = features, dropout, dtype
        # Drawing a mask per row would cost more than the head's own forward pass.
        pool = _MASKS_IN_POOL if dropout else 0
        draws = torch.rand(pool, features.shape[1], generator=torch.Generator().manual_seed(0))
        self._masks = ((draws >= dropout) / (1 - dropout)).to(features.device, dtype)

    def __len__(self) -> int:
        return len(self.features)

    def plain(self, index: Tensor) -> Tensor:
        return self.features.index_select(0, index).to(self._dtype)

    def views(self, index: Tensor, count: int) -> list[Tensor]:
        rows = self.plain(index)
        if not self._dropout:
            return [rows] * count
        choices = torch.randint(_MASKS_IN_POOL, (count, len(index)), device=index.device)
        return [self._masks.index_select(0, choice).mul_(rows) for choice in choices]


class ImageInputs(Inputs):
    """uint8 images [rows, 3, height, width]. A view is shifted by up to `shift` pixels and maybe mirrored.

    `pixels` is a tensor on the training device, or an array (mapped from disk, if large) read batch by batch.
    Batches are float32 from 0 to 255. A shift uncovers black, or the edge's colour with `border="replicate"`.
    """

    alternate = False
    """Mirror each image in every other epoch, and in every other view. A short run then sees both sides evenly."""
    cutout = 0
    """The side of a square that hides a random part of each view."""
    cover: Tensor | float = _GREY
    """That square's colour."""

    def __init__(
        self, pixels: Tensor | np.ndarray, shift: int = 0, mirror: bool = False, border: str = "constant"
    ) -> None:
        self.pixels, self.shift, self.mirror, self.border = pixels, shift, mirror, border

    def __len__(self) -> int:
        return len(self.pixels)

    def plain(self, index: Tensor) -> Tensor:
        return self._read(index).float().contiguous(memory_format=torch.channels_last)

    def views(self, index: Tensor, count: int) -> list[Tensor]:
        padded = functional.pad(self._read(index), [self.shift] * 4, self.border).permute(0, 2, 3, 1).contiguous()
        return [self._hide(self._crop(padded, self._mirrored(index, view))) for view in range(count)]

    def _hide(self, views: Tensor) -> Tensor:
        if not self.cutout:
            return views
        down, across = (_stretches(len(views), side, self.cutout, views.device) for side in views.shape[2:])
        return torch.where(down[:, None, :, None] & across[:, None, None, :], self.cover, views).contiguous(
            memory_format=torch.channels_last
        )

    def _mirrored(self, index: Tensor, view: int) -> Tensor:
        if not self.alternate:
            return torch.rand(len(index), device=index.device) < 0.5
        # The high bits of a multiplicative hash, so that a row's side has nothing to do with its place.
        return (index * 2654435761 // 2**16 + self.epoch + view) % 2 == 1

    def _read(self, index: Tensor) -> Tensor:
        if isinstance(self.pixels, Tensor):
            return self.pixels.index_select(0, index)
        return torch.from_numpy(self.pixels[index.cpu().numpy()]).to(index.device)

    def _crop(self, padded: Tensor, mirrored: Tensor) -> Tensor:
        """Shift and mirror the whole batch with one lookup of pixels."""
        rows, height, width, channels = padded.shape
        steps = partial(torch.arange, device=padded.device)
        top, left = torch.randint(2 * self.shift + 1, (2, rows, 1), device=padded.device)
        down, across = top + steps(height - 2 * self.shift), left + steps(width - 2 * self.shift)
        if self.mirror:
            across = torch.where(mirrored[:, None], across.flip(1), across)
        places = (steps(rows)[:, None, None] * height + down[:, :, None]) * width + across[:, None, :]
        pixels = padded.view(-1, channels).index_select(0, places.flatten())
        return pixels.view(*places.shape, channels).permute(0, 3, 1, 2).float()


def _stretches(count: int, side: int, length: int, device: torch.device) -> Tensor:
    """[count, side], true for `length` places in a row."""
    places = torch.arange(side, device=device) - torch.randint(side - length + 1, (count, 1), device=device)
    return (places >= 0) & (places < length)


class TokenInputs(Inputs):
    """Token ids of varying length, padded with `padding`. Views differ through the network's own dropout."""

    def __init__(self, texts: list[np.ndarray], padding: int) -> None:
        self._texts, self._padding = texts, padding

    def __len__(self) -> int:
        return len(self._texts)

    def plain(self, index: Tensor) -> Tensor:
        texts = [torch.from_numpy(self._texts[row]) for row in index.tolist()]
        return torch.nn.utils.rnn.pad_sequence(texts, True, self._padding).to(index.device)

    def views(self, index: Tensor, count: int) -> list[Tensor]:
        return [self.plain(index)] * count


def neutral_colour(pixels: np.ndarray) -> Tensor:
    """Grey [3, 1, 1], or the mean colour if these images have nothing like grey. Whitening would make it glare."""
    sample = pixels[
        :: max(1, len(pixels) // 500), :, :: max(1, pixels.shape[2] // 16), :: max(1, pixels.shape[3] // 16)
    ]
    colours = sample.swapaxes(0, 1).reshape(3, -1).astype(float)
    gap = _GREY - colours.mean(1)
    deviations = np.sqrt(gap @ np.linalg.solve(np.cov(colours) + np.eye(3), gap))
    return torch.tensor(_GREY - gap * (deviations > _USUAL_DEVIATIONS), dtype=torch.float32).view(3, 1, 1)


def mirroring_is_safe(pixels: np.ndarray, labels: np.ndarray) -> bool:
    """Whether every class looks, on average, like its mirror image. Photos do; digits and arrows do not."""
    rows = np.flatnonzero(labels >= 0)
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:5000])
    stride = max(1, pixels.shape[2] // 32)
    lopsided = total = 0.0
    for label in np.unique(labels[rows]):
        images = pixels[rows[labels[rows] == label]]
        gaps = (images[..., ::stride, ::stride].astype(np.float32) - images[..., ::stride, ::-stride]).mean(1)
        if len(gaps) > 1:
            # The mean product of two different images' gaps is 0 if the class has no handedness.
            energy = float(np.square(gaps).sum())
            lopsided += (float(np.square(gaps.sum(0)).sum()) - energy) / (len(gaps) - 1)
            total += energy
    return lopsided <= 0.03 * total
