import numpy as np
import pandas as pd
import pytest

from unswayed.errors import InputError
from unswayed.job import Job, Sources
from unswayed.settings import Settings

ROWS = {"sku": ["a", "b", "c", "d"], "size": [1.5, 2.5, 7.5, 3.5], "label": ["cat", "dog", "cat", None]}
CELLS = {
    "trusted": ["TRUE", "no", "0", "x"],
    "votes": ["cat|cat|dog", "dog", "Cat | dog", "dog|"],
    "group": ["p1", "p2", "p1", "p3"],
}
EXPECTED = {"trusted": [True, False, False, False], "votes": [[2, 1], [0, 1], [1, 1], [0, 1]], "group": [0, 1, 0, 2]}


def read(mark, place, data=None):
    sources = Sources(data=pd.DataFrame(ROWS) if data is None else data, id_column="sku", **{mark: place})
    job = Job.prepare(sources, Settings())
    assert job.model.kinds == {"size": "number"}
    return getattr(job.evidence, "groups" if mark == "group" else mark).tolist()


@pytest.mark.parametrize("mark", CELLS)
def test_a_column_and_a_file_give_the_same(mark, write):
    frame = pd.DataFrame(ROWS | {mark: CELLS[mark]})
    assert read(mark, mark.upper(), write(frame.to_csv(index=False))) == EXPECTED[mark]
    assert read(mark, str(write("\n".join([mark, *CELLS[mark]]), "by-position.csv"))) == EXPECTED[mark]
    for key in ("id", "sku"):
        by_id = frame[["sku", mark]][::-1].rename(columns={"sku": key})
        assert read(mark, write(by_id.to_csv(index=False), "by-id.csv")) == EXPECTED[mark]


def test_a_file_in_which_every_line_has_as_many_bars(write):
    assert read("votes", write("votes\n" + "cat|dog|dog\n" * 4)) == [[1, 2]] * 4


def test_votes_as_lists(tmp_path):
    frame = pd.DataFrame(ROWS | {"votes": [["cat", "cat", "dog"], ["dog"], [], None]})
    frame.to_parquet(tmp_path / "data.parquet")
    frame.to_json(tmp_path / "data.jsonl", orient="records", lines=True)
    for data in (frame, tmp_path / "data.parquet", tmp_path / "data.jsonl"):
        assert read("votes", "votes", data) == [[2, 1], [0, 1], [0, 0], [0, 0]]


def test_one_line_per_vote(write):
    assert read("votes", write("id,votes\na,cat\nb,dog\na,dog\na,cat\n")) == [[2, 1], [0, 1], [0, 0], [0, 0]]


def test_a_list_of_ids_marks_trusted_rows_and_rows_without_a_group_stay_apart(write):
    assert read("trusted", write("id\nc\nb\n")) == [False, True, True, False]
    assert pd.factorize(np.array(read("group", write("id,group\na,1\nd,1\n"))))[0].tolist() == [0, 1, 2, 0]


@pytest.mark.parametrize(
    ("mark", "content", "message"),
    [
        ("votes", "votes\ncat\n\ndog\ncat\n", "3 filled rows for 4"),
        ("votes", "votes\ncat\nyak\ndog\ncat\n", "no label has: 'yak'"),
        ("votes", "answers\ncat\n", "needs a column 'votes'"),
        ("trusted", "id\nz\n", "ids that the data lacks: 'z'"),
        ("trusted", "trusted\nyes\nno\nmaybe\nno\n", "not 'maybe'"),
        ("group", "id,group\na,1\na,2\n", "'a' different values"),
    ],
)
def test_bad_files_are_refused(mark, content, message, write):
    with pytest.raises(InputError, match=message):
        read(mark, write(content))


@pytest.mark.parametrize(
    ("place", "message"),
    [("gone.csv", "no file 'gone.csv'"), ("Label", "label column"), ("sise", "mean 'size'"), ([1, 2], "not a list")],
)
def test_bad_places_are_refused(place, message):
    with pytest.raises(InputError, match=message):
        read("group", place)


def test_a_folder_takes_a_file_and_no_column(toy, tmp_path, write):
    names, settings = toy.folder(tmp_path / "photos", 6), Settings(train="scratch")
    job = Job.prepare(Sources(data=tmp_path / "photos", trusted=write(f"id\n{names[4]}\n")), settings)
    assert np.array(job.train.dataset.ids)[job.evidence.trusted].tolist() == [names[4]]
    with pytest.raises(InputError, match="has no column 'checked'"):
        Job.prepare(Sources(data=tmp_path / "photos", trusted="checked"), settings)
