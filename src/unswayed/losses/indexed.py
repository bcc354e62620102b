"""A data set that also gives each row's index, and a second view if wanted."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch.utils.data import Dataset, IterableDataset

from unswayed.errors import InputError

SECOND_VIEW = "second_view"


class Indexed(Dataset):
    """Turns `(input, label)` into `(input, label, index)`, or with two `views` `(input, second, label, index)`.

    A dictionary gains the entry `key` and, with two views, the entry "second_view": the row once more.
    Each view is a fresh read, and so differs by the data set's own random transform. With `transform`, the row is
    read once, and the transform is applied to its input (or its dictionary) for each view.
    """

    def __init__(
        self, dataset: Any, views: int = 1, transform: Callable[[Any], Any] | None = None, *, key: str = "index"
    ) -> None:
        if isinstance(dataset, IterableDataset) or not (
            hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")
        ):
            raise InputError(
                f"Indexed needs a data set with a length and rows by number, not a {type(dataset).__name__}. "
                "Wrap the data set and not its loader; have a stream yield each row's own number."
            )
        if views not in (1, 2):
            raise InputError(f"views must be 1 or 2, not {views!r}.")
        self.dataset, self.views, self.transform, self.key = dataset, views, transform, key

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> Any:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        rows = [range(len(self))[index] for index in indices]
        if self.transform is None:
            views = [self._read(rows) for _ in range(self.views)]
        else:
            items = self._read(rows)
            views = [[_transformed(item, self.transform) for item in items] for _ in range(self.views)]
        return [self._joined(row, *items) for row, *items in zip(rows, *views, strict=True)]

    def _read(self, rows: list[int]) -> list[Any]:
        read_many = getattr(self.dataset, "__getitems__", None)
        return read_many(rows) if read_many else [self.dataset[row] for row in rows]

    def _joined(self, row: int, item: Any, *others: Any) -> Any:
        if isinstance(item, Mapping):
            if self.key in item:
                raise InputError(f"The rows already have an entry '{self.key}'. Name another with key=.")
            return {**item, self.key: row} | ({SECOND_VIEW: dict(others[0])} if others else {})
        first, *rest = _parts(item)
        return first, *(_parts(other)[0] for other in others), *rest, row


def _parts(item: Any) -> Sequence[Any]:
    return item if isinstance(item, tuple | list) else (item,)


def _transformed(item: Any, transform: Callable[[Any], Any]) -> Any:
    if isinstance(item, Mapping):
        return transform(dict(item))
    first, *rest = _parts(item)
    return transform(first), *rest
