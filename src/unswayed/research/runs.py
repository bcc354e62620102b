"""One run of one cell: its data, its noise, its training and what is measured along the way."""

import math
from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from functools import cache, lru_cache, partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import torch
from torch import nn

from unswayed import __version__, hardware
from unswayed.data.views import ImageInputs
from unswayed.methods import MethodChoice, Task
from unswayed.models.papers import PAPER_NETWORKS, Normalise
from unswayed.progress import showing
from unswayed.research import datasets
from unswayed.research.noise import Corruption, Noise
from unswayed.research.recipes import Settings
from unswayed.training.recipe import Recipe
from unswayed.training.trainer import Trainer, probabilities, train

_TRUE_RATE, _TRUE_MATRIX = "true rate", "true matrix"
_LEAST_TIMED_SECONDS = 0.25


@dataclass(frozen=True)
class _Setup:
    task: Task
    method: MethodChoice
    recipe: Recipe
    true: np.ndarray
    corruption: Corruption


class Runner:
    """Runs cells on the data in one folder. Each set is read once, and only `downloads` are fetched."""

    def __init__(self, folder: Path | None, downloads: Collection[str | None] = ()) -> None:
        self.device = hardware.best_device()
        self.images = cache(lambda name: datasets.load(name, folder, download=name in downloads))
        self._human = cache(lambda dataset, name: datasets.human_labels(self.images(dataset), name))
        self._pixels = lru_cache(6)(self._read_pixels)
        self._speeds: dict[tuple[object, ...], tuple[float, float]] = {}

    def identity(self, settings: Settings) -> dict[str, Any]:
        """What decides a cell's results, apart from the seed and the hardware."""
        told = {key: value for key, value in settings.options.items() if value in (_TRUE_RATE, _TRUE_MATRIX)}
        method = MethodChoice.parse(settings.method, {k: v for k, v in settings.options.items() if k not in told})
        data = [self.images(name).fingerprint for name in (settings.dataset, settings.outside) if name]
        if settings.labels:
            data.append(datasets.fingerprint([self._human(settings.dataset, settings.labels).tobytes()]))
        described = {key: value for key, value in asdict(settings).items() if key != "seeds"}
        options, rows = method.resolved_options | told, len(self._rows(settings.dataset, settings.rows))
        return described | {"options": options, "rows": rows, "data": data, "version": __version__}

    def run(self, settings: Settings, seed: int) -> dict[str, Any]:
        setup, images, start = self._set_up(settings, seed), self.images(settings.dataset), perf_counter()
        test = self._inputs(self._pixels(settings.dataset, "test", None, settings.side))
        test_labels = torch.from_numpy(images.test.labels).to(self.device)
        wrong = setup.corruption.wrong
        kinds = {"right": ~wrong, "wrong": wrong} if images.clean and not settings.outside else {}
        traced = {
            f"{kind}{number}": int(row)
            for kind, mask in kinds.items()
            for number, row in enumerate(np.flatnonzero(mask)[:2], 1)
        }

        def watch(trainer: Trainer) -> dict[str, float]:
            measured, epoch = {}, len(trainer.history)
            if epoch % settings.test_every == 0 or epoch == settings.epochs:
                rows = torch.arange(len(test), device=self.device)
                predicted = probabilities(trainer.networks[0], test, rows, trainer.dtype).argmax(1)
                measured["test_accuracy"] = int((predicted == test_labels).sum()) / len(test)
            if traced:
                beliefs = trainer.predict(torch.tensor(list(traced.values()), device=self.device)).tolist()
                for (name, row), belief in zip(traced.items(), beliefs, strict=True):
                    measured[f"{name}_true"] = belief[setup.true[row]]
                    measured[f"{name}_given"] = belief[setup.corruption.labels[row]]
            return measured

        trainer = train(setup.task, setup.method, setup.recipe, seed, watch)
        return {
            "seed": seed,
            "noise_rate": setup.corruption.rate if images.clean else None,
            "seconds": perf_counter() - start,
            "device": torch.cuda.get_device_name() if self.device.type == "cuda" else self.device.type,
            "precision": str(trainer.dtype).removeprefix("torch."),
            "torch": torch.__version__,
            "history": trainer.history,
        }

    def expected_seconds(self, settings: Settings) -> float:
        """One run's time, from a few timed steps."""
        kind = settings.method, settings.network, settings.side, settings.batch_size
        if kind not in self._speeds:
            per_trained, per_tested = self._time(settings, 1)
            if per_trained * settings.batch_size < _LEAST_TIMED_SECONDS:
                per_trained, per_tested = self._time(settings, 6)
            self._speeds[kind] = per_trained, per_tested
        identity, (per_trained, per_tested) = self.identity(settings), self._speeds[kind]
        # Joint's first stage and Forward's estimate of the matrix are runs of their own.
        options = identity["options"]
        extra = options.get("retrain", 0) + (0 if options.get("matrix") else options.get("pilot", 0))
        tested = len(self.images(settings.dataset).test.labels) * math.ceil(settings.epochs / settings.test_every)
        return (1 + extra) * settings.epochs * identity["rows"] * per_trained + tested * per_tested

    def _time(self, settings: Settings, batches: int) -> tuple[float, float]:
        """Seconds for each row trained on and each row tested. The first of two epochs only warms up."""
        rows = batches * settings.batch_size
        setup = self._set_up(replace(settings, rows=rows, epochs=2, noise="none", outside=None), 0)
        clock = []

        def watch(trainer: Trainer) -> dict[str, float]:
            clock.append(perf_counter())
            trainer.predict().cpu()
            clock.append(perf_counter())
            return {}

        with showing(False):
            train(setup.task, setup.method, setup.recipe, 0, watch)
        return (clock[2] - clock[1]) / len(setup.true), (clock[3] - clock[2]) / len(setup.true)

    def _set_up(self, settings: Settings, seed: int) -> _Setup:
        images, rows = self.images(settings.dataset), self._rows(settings.dataset, settings.rows)
        pixels = self._pixels(settings.dataset, "train", settings.rows, settings.side)
        true = images.train.labels[rows]
        if settings.labels:
            given = self._human(settings.dataset, settings.labels)[rows]
            corruption = Corruption(given, given != true, float((given != true).mean()))
        else:
            outside = None
            if settings.outside:
                outside = self._pixels(settings.outside, "train", settings.rows, settings.side)
            corruption = Noise.parse(settings.noise).apply(true, images.num_classes, seed, pixels, outside)
            pixels = pixels if corruption.inputs is None else corruption.inputs
        trusted = None
        if settings.trusted:
            # No label is repaired, so that every method faces the same noise.
            right = np.random.default_rng(seed).permutation(np.flatnonzero(~corruption.wrong))
            trusted = torch.zeros(len(true), dtype=torch.bool, device=self.device)
            trusted[right[: max(2, round(settings.trusted * len(true)))].tolist()] = True
        inputs = self._inputs(pixels, settings.shift * settings.augment, settings.augment)
        labels = torch.from_numpy(corruption.labels).to(self.device)
        network = partial(_network, settings, images.num_classes, pixels)
        truths = {_TRUE_RATE: corruption.rate, _TRUE_MATRIX: corruption.matrix}
        options = {key: truths.get(value, value) for key, value in settings.options.items()}
        shared = {key: value for key, value in asdict(settings).items() if key in Recipe.__dataclass_fields__}
        task = Task(inputs, labels, images.num_classes, network, trusted)
        return _Setup(task, MethodChoice.parse(settings.method, options), Recipe(**shared), true, corruption)

    def _rows(self, dataset: str, count: int | None) -> np.ndarray:
        """The same training rows for every method and seed."""
        size = len(self.images(dataset).train.labels)
        if count is None:
            return np.arange(size)
        return np.sort(np.random.default_rng(0).permutation(size)[:count])

    def _read_pixels(self, dataset: str, split: str, count: int | None, side: int) -> Any:
        images = self.images(dataset)
        if split == "test":
            return images.test.pixels(np.arange(len(images.test.labels)), side)
        return images.train.pixels(self._rows(dataset, count), side)

    def _inputs(self, pixels: Any, shift: int = 0, mirror: bool = False) -> ImageInputs:
        held = torch.from_numpy(pixels).to(self.device) if isinstance(pixels, np.ndarray) else pixels
        return ImageInputs(held, shift, mirror)


def _network(settings: Settings, classes: int, pixels: Any) -> nn.Module:
    if settings.network in PAPER_NETWORKS:
        sample = pixels[:: max(1, len(pixels) // 2000)] / 255
        mean, deviation = sample.mean((0, 2, 3)), sample.std((0, 2, 3)).clip(1e-3)
        normalise = Normalise(mean.tolist(), deviation.tolist())
        return nn.Sequential(normalise, PAPER_NETWORKS[settings.network](classes))
    from unswayed.encoders.backbone import Backbone
    from unswayed.encoders.image import ImageEncoder

    features = ImageEncoder(Backbone.find(settings.network), settings.side).network()
    with torch.no_grad():
        width = features(torch.zeros(1, 3, settings.side, settings.side)).shape[1]
    return nn.Sequential(features, nn.Linear(width, classes))
