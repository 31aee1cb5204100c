import numpy as np
import pytest

from metricprop import InputError
from metricprop_baselines.experiments.datasets import sources

CSV = "id,kind,size\n1,b,0.5\n2,a,1.5\n3,,9\n4,b,2.5\n5,a,3.5\n"
ARFF = (
    "@relation r\n@attribute size numeric\n@attribute kind {a,b}\n"
    "@data\n0.5,b\n1.5,a\n9,?\n2.5,b\n3.5,a\n"
)


def write(folder, **files):
    for name, text in files.items():
        (folder / name.replace("_", ".")).write_text(text)
    return folder


@pytest.mark.parametrize(
    "index",
    [
        "name,file,target,drop\none,one.csv,kind,id\ngone,gone.csv,kind,\n",
        "name,target,drop\none,kind,id\n",
        "file,target,drop\none.csv,kind, id;\n",
    ],
)
def test_the_index_names_the_target_and_other_files_use_their_last_column(tmp_path, index):
    found = sources(write(tmp_path, one_csv=CSV, two_arff=ARFF, index_csv=index, notes_txt="?"))
    assert list(found) == ["one", "two"]
    for source in found.values():
        dataset = source.load()
        assert dataset.y.tolist() == [0, 1, 0, 1]
        assert pytest.approx(np.arange(4)[:, None] / 3) == dataset.preprocessed("minmax").X


def test_the_digest_follows_the_contents_and_not_the_name(tmp_path):
    changed = {"c_arff": ARFF.replace("3.5", "3.6"), "d_arff": ARFF.replace("3.5,a", "3.5,b")}
    found = sources(write(tmp_path, a_arff=ARFF, b_arff=ARFF, **changed))
    a, b, c, d = (source.load().digest for source in found.values())
    assert a == b
    assert len({a, c, d}) == 3


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "no ARFF or CSV file"),
        ({"one_csv": CSV, "one_arff": ARFF}, "both called 'one'"),
        ({"one_csv": CSV}, "'size' .* cannot be the class"),
        ({"one_csv": CSV, "index_csv": "name,target\none,knid\n"}, "It has id, kind"),
        ({"one_csv": CSV, "index_csv": "set,target\none,kind\n"}, "needs a column 'name'"),
    ],
)
def test_bad_folders_are_explained(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        sources(write(tmp_path, **files))["one"].load()
