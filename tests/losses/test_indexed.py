import pytest
import torch
from torch.utils.data import ChainDataset, DataLoader, Subset, TensorDataset

from unswayed.errors import InputError
from unswayed.losses import Indexed

ROWS = TensorDataset(10.0 * torch.arange(9), torch.arange(9) % 3)


class Jittered:
    def __len__(self):
        return 9

    def __getitem__(self, row):
        return {"pixels": 10 * row + torch.rand(()), "label": row % 3}


def test_a_shuffled_loader_gives_each_rows_index():
    batches = list(DataLoader(Indexed(ROWS), batch_size=4, shuffle=True))
    inputs, labels, index = (torch.cat(parts) for parts in zip(*batches, strict=True))
    assert sorted(index.tolist()) == list(range(9))
    assert inputs.equal(10.0 * index) and labels.equal(index % 3)


def test_indices_count_the_rows_of_what_is_wrapped():
    rows = Indexed(Subset(ROWS, [7, 2, 5]))
    assert [tuple(map(int, row)) for row in rows] == [(70, 1, 0), (20, 2, 1), (50, 2, 2)]
    assert rows[-1][-1] == 2


def test_two_views_of_a_transform_are_independent():
    first, second, label, index = Indexed(ROWS, 2, lambda value: value + torch.rand(()))[4]
    assert int(first) == int(second) == 40 and first != second
    assert (label, index) == (1, 4)


def test_dictionaries_gain_entries():
    batch = next(iter(DataLoader(Indexed(Jittered(), views=2), batch_size=9)))
    first, second = batch["pixels"], batch["second_view"]["pixels"]
    assert batch["index"].tolist() == list(range(9))
    assert first.long().equal(second.long()) and not first.equal(second)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Indexed(DataLoader(ROWS)), "not its loader"),
        (lambda: Indexed(ChainDataset([])), "stream"),
        (lambda: Indexed(ROWS, views=0), "1 or 2"),
        (lambda: Indexed([{"index": 7}])[0], "key="),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()
