import pickle
import struct

import h5py
import numpy as np
import pytest

from sessvar_cli.errors import UserError
from sessvar_cli.formats import ark, vectors

IDS = ["007/a", "007/b.1", "7/a"]
VALUES = np.array([[0.5, -1.25, 3], [1, 0, 0.125], [-2, 4.5, 1]], np.float32)
PAIRS = list(zip(IDS, VALUES, strict=True))


def folder(root):
    for id, vector in PAIRS:
        (root / id).parent.mkdir(exist_ok=True)
        np.save(root / f"{id}.npy", vector[None].astype(float))
    (root / "7/a.npy").unlink()
    with h5py.File(root / "7/a.hdf5", "w") as file:
        file["array"] = VALUES[2]
    (root / "7/._a.npy").write_text("left by macOS")
    (root / "7/up").symlink_to(root)
    return root


def npz(root, **arrays):
    np.savez(root / "all.npz", **arrays)
    return root / "all.npz"


def hdf5(root, **arrays):
    with h5py.File(root / "all.h5", "w") as file:
        file.update(arrays)
    return root / "all.h5"


def text(root, content, name="all.csv"):
    (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root / name


def table(root, start="", line="{0},{1},{2},{3}\n", point=".", name="all.csv"):
    rows = [line.format(id, *(str(value).replace(".", point) for value in vector)) for id, vector in PAIRS]
    return text(root, start + "".join(rows), name)


def binary(root, kind, dtype):
    return text(root, b"".join(id.encode() + b" \0B" + kind + v.astype(dtype).tobytes() for id, v in PAIRS), "all.ark")


def indexed(root):
    """As a Kaldi recipe leaves it: two archives, by paths from the recipe's folder."""
    (root / "exp").mkdir()
    ark.write(root / "exp/1.ark", IDS[::2], VALUES[::2])
    ark.write(root / "exp/2.ark", IDS[1:2], VALUES[1:2])
    lines = "007/a exp/1.ark:6\n007/b.1 /moved/2.ark:8\n7/a exp/1.ark:32\n"
    return text(root, lines, "exp/all.scp")


FORMS = {
    "folder": folder,
    "npz by id": lambda root: npz(root, **dict(PAIRS)),
    "npz matrix": lambda root: npz(root, embeddings=VALUES, paths=IDS, labels=["x", "x", "y"]),
    "hdf5 by id": lambda root: hdf5(root, **dict(PAIRS)),
    "hdf5 matrix": lambda root: hdf5(root, x=VALUES, utts=IDS),
    "csv": table,
    "pandas": lambda root: table(root, ",0,1,2\n"),
    "pandas with a label": lambda root: table(root, ",path,label,0,1,2\n", "5,{0},12,{1},{2},{3}\n"),
    "pandas saved twice": lambda root: table(root, "Unnamed: 0,path,0,1,2\n", "5,{0},{1},{2},{3}\n"),
    "with a box": lambda root: table(root, "path,x1,y1,v0,v1,v2\n", "{0},31,40,{1},{2},{3}\n"),
    "excel": lambda root: table(root, "\ufeffMine;;;\r\nID;e1;e2;e3\r\n", "{0};{1};{2};{3}\r\n;;;\r\n", point=","),
    "spaces": lambda root: table(root, line="{0}  {1} {2} {3}\n", name="all.txt"),
    "text ark": lambda root: table(root, line="{0}  [ {1} {2} {3} ]\n", name="all.ark"),
    "text ark as txt": lambda root: table(root, line="{0}  [ {1} {2} {3} ]\n", name="all.txt"),
    "float ark": lambda root: binary(root, b"FV \4\3\0\0\0", "<f4"),
    "ark of rows of doubles": lambda root: binary(root, b"DM \4\1\0\0\0\4\3\0\0\0", "<f8"),
    "scp": indexed,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_vectors(tmp_path, form):
    path = FORMS[form](tmp_path)
    found = vectors.read(path)
    assert vectors.holds_vectors(path)
    assert sorted(found.ids) == IDS
    assert found.values.dtype == np.float32
    assert np.array_equal(found.values[np.argsort(found.ids)], VALUES)
    assert len(vectors.sources(path)) == (3 if form in ("folder", "scp") else 1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda root: npz(root, a=[1.0, np.nan], b=[1.0, 2]), "'a' holds NaN"),
        (lambda root: npz(root, a=[0.0, 0], b=[1.0, 2]), "'a' is all zeros"),
        (lambda root: npz(root, a=[1.0, 2, 3], b=[1.0, 2], c=[2.0, 1]), "'a' has 3 values, and most have 2"),
        (lambda root: npz(root, a=VALUES, b=VALUES), r"'a' has the shape \(3, 3\)"),
        (lambda root: npz(root, vectors=VALUES), "an id for each row"),
        (lambda root: npz(root, vectors=VALUES, ids=IDS[:2]), "an id for each row"),
        (lambda root: npz(root, vectors=VALUES, ids=np.array(IDS, object)), "pickles are not read"),
        (lambda root: text(root, pickle.dumps(PAIRS), "all.npz"), "pickles are not read"),
        (lambda root: text(root, "a,1.5,2\na,2.5,1"), "'a' has 2 vectors"),
        (lambda root: text(root, "a,1.5,2\nb,2.5"), "all.csv:2: expected 3 columns"),
        (lambda root: text(root, "a,1.5,2\nb,2.5,x"), "all.csv:2: 'x' is not a number"),
        (lambda root: text(root, "0.5,1.5,2\n0.25,2.5,1"), "has no ids"),
        (lambda root: text(root, "a,7,1.5,0.5,0.1,0.2\nb,12,2.5,0.25,0.3,0.1"), "may be a label"),
        (lambda root: text(root, "id,x0,x1,y0,y1\na,1.5,0.5,0.1,0.2"), "like x0 or those like y0"),
        (lambda root: text(root, b"a PKL" + pickle.dumps(VALUES[0]), "all.ark"), "pickled entries are not read"),
        (lambda root: text(root, b"a \0BFV \4" + struct.pack("<if", 3, 1), "all.ark"), "cut short"),
        (lambda root: text(root, "a lost.ark:2", "all.scp"), "there is no file lost.ark"),
        (lambda root: text(root, "", "all.ark"), "holds no vectors"),
        (lambda root: text(root, "", "all.npy"), "does not name its vectors"),
        (lambda root: root / "absent", "do not exist"),
    ],
)
def test_faults_are_named(tmp_path, make, message):
    with pytest.raises(UserError, match=message):
        vectors.read(make(tmp_path))


def test_an_index_runs_no_command(tmp_path):
    with pytest.raises(UserError, match="commands are not run"):
        vectors.read(text(tmp_path, f"a touch {tmp_path}/ran |", "all.scp"))
    assert not (tmp_path / "ran").exists()


def test_a_folder_of_features_is_not_taken_for_embeddings(tmp_path):
    np.save(tmp_path / "a.npy", VALUES)
    assert not vectors.holds_vectors(tmp_path)
