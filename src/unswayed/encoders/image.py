"""Pretrained image encoders, from timm or transformers."""

from contextlib import suppress
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from unswayed.data.dataset import Dataset
from unswayed.data.images import ImageColumn, UnreadableImage, image_size, open_image
from unswayed.encoders.backbone import Backbone
from unswayed.encoders.base import Encoded
from unswayed.encoders.pretrained import PretrainedEncoder
from unswayed.errors import InputError
from unswayed.models.papers import Normalise

DEFAULT_IMAGE_BACKBONE = "timm/vit_small_patch14_dinov2.lvd142m"


def typical_side(images: ImageColumn) -> int:
    """The median side of an evenly spread sample, in pixels."""
    sides = []
    for row in np.unique(np.linspace(0, len(images) - 1, 64).astype(int)):
        with suppress(UnreadableImage):
            sides.append(np.sqrt(np.prod(image_size(images.read(int(row))))))
    return round(float(np.median(sides))) if sides else 224


def fitted_size(images: ImageColumn) -> int:
    """Thumbnails gain little from 224 pixels and cost a quarter at 112. Patches of 14 and 16 tile both."""
    return 112 if typical_side(images) <= 64 else 224


def square_pixels(content: bytes, size: int) -> np.ndarray:
    """uint8 [3, size, size]. The picture is squeezed, not cropped: its subject may lie at an edge."""
    image = open_image(content, at_least=size).resize((size, size), Image.Resampling.BICUBIC, reducing_gap=3)
    return np.ascontiguousarray(np.asarray(image).transpose(2, 0, 1))


class ImageEncoder(PretrainedEncoder):
    def __init__(self, backbone: Backbone, size: int, precision: str = "auto") -> None:
        super().__init__(backbone, f"{size}px", precision)
        self.size = size

    def prepare(self, content: bytes) -> np.ndarray:
        return square_pixels(content, self.size)

    def encode_column(self, dataset: Dataset, column: str) -> Encoded:
        return self.encode(dataset.images[column].read, len(dataset), "Encoding images")

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"size": self.size}

    def network(self) -> nn.Module:
        is_timm = "architecture" in self.backbone.settings()
        try:
            network = (_TimmFeatures if is_timm else _TransformersFeatures)(self.backbone, self.size).eval()
            with torch.no_grad():
                network(torch.zeros(1, 3, self.size, self.size))
        except Exception as error:  # Each architecture refuses a size or a file in its own way.
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"The encoder '{self.backbone.name}' cannot run at {self.size} pixels ({cause}). "
                "Try --image-size or another --backbone."
            ) from error
        return network

    def probes(self) -> list[np.ndarray]:
        generator = np.random.default_rng(0)
        blobs = [Image.fromarray(generator.integers(0, 256, (n, n, 3), np.uint8)) for n in (3, 6, 12, 24)]
        return [np.asarray(blob.resize((self.size, self.size))).transpose(2, 0, 1).copy() for blob in blobs]


class _TimmFeatures(nn.Sequential):
    def __init__(self, backbone: Backbone, size: int) -> None:
        import timm

        config = backbone.settings()["pretrained_cfg"]
        sizing = {"img_size": size} if config.get("fixed_input_size") else {}
        model = timm.create_model(f"local-dir:{backbone.folder}", pretrained=True, num_classes=0, **sizing)
        super().__init__(Normalise(config["mean"], config["std"]), model)


class _TransformersFeatures(nn.Module):
    def __init__(self, backbone: Backbone, size: int) -> None:
        from transformers import AutoModel

        super().__init__()
        config = backbone.settings("preprocessor_config.json")
        self.normalise = Normalise(config.get("image_mean", [0.5] * 3), config.get("image_std", [0.5] * 3))
        self.model = AutoModel.from_pretrained(
            backbone.folder, use_safetensors=True, trust_remote_code=False, dtype=torch.float32
        )
        self.options = {"interpolate_pos_encoding": True} if self.model.config.model_type == "vit" else {}

    def forward(self, pixels: Tensor) -> Tensor:
        states = self.model(self.normalise(pixels), **self.options).last_hidden_state
        # Not the pooler: checkpoints made for classification leave its weights random.
        return states[:, 0] if states.ndim == 3 else states.mean((2, 3))
