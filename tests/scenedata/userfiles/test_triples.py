import pandas as pd
import pytest

from embeddings.sources import checksum
from scenedata.errors import UserError
from scenedata.userfiles.triples import read_triples_file

TRIPLES = [["a", "knows", "007"], ["NA", "likes", "b, c"], ["head", "is", "tail"]]


@pytest.mark.parametrize("sep", ["\t", ","])
@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize(
    "header", [False, True, ["head", "relation", "tail"], ["Subject", "Predicate", "Object"]]
)
def test_what_pandas_writes_gives_the_triples(tmp_path, sep, index, header):
    file, plain = tmp_path / "train.txt", tmp_path / "plain.txt"
    pd.DataFrame(TRIPLES, index=[5, 0, 2]).to_csv(
        file, sep=sep, index=index, header=header, lineterminator="\n"
    )
    plain.write_bytes("".join("\t".join(triple) + "\n" for triple in TRIPLES).encode())
    assert read_triples_file(file).to_numpy().tolist() == TRIPLES
    assert checksum({"train": file}) == checksum({"train": plain})


@pytest.mark.parametrize(
    ("text", "triples"),
    [
        ("tail\thead\tweight\trelation\nb\ta\t1\tr\n", [["a", "r", "b"]]),
        ('head\trelation\ttail\na\tsays\t"""hi"""\n', [["a", "says", '"hi"']]),
        ('a\tsays\t"hi"\n', [["a", "says", '"hi"']]),
        ('"a"\t"says"\t"hi"\n', [["a", "says", "hi"]]),
        ("a , says , hi,\n", [["a", "says", "hi"]]),
        ("0\t1\t2\n2\t1\t3\n", [["0", "1", "2"], ["2", "1", "3"]]),
    ],
)
def test_headers_place_the_columns_and_plain_files_are_taken_as_they_are(tmp_path, text, triples):
    (tmp_path / "train.txt").write_text(text)
    assert read_triples_file(tmp_path / "train.txt").to_numpy().tolist() == triples


@pytest.mark.parametrize(
    ("text", "line"),
    [("a\tr\tb\t2019\n", 1), ("1\t0\t2\t9\n1\t0\t3\t9\n", 1), ("h,r,t\n\na,r,\n", 3), ("a r b\n", 1)],
)
def test_a_line_that_is_no_triple_is_named(tmp_path, text, line):
    (tmp_path / "train.txt").write_text(text)
    with pytest.raises(UserError, match=f"line {line}: expected a head, a relation and a tail"):
        read_triples_file(tmp_path / "train.txt")
