"""Tables of points, vectors and labels, as pandas, R and spreadsheets write them."""

import csv
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.preprocessing import StandardScaler

import mmfcli
from mmfcli import MMFError
from tests.support import ROOT

X = [[1.5, 2], [3.25, 4]]


@pytest.mark.parametrize(
    ("content", "nodes"),
    [
        ("1.5 2\n3.25 4\n", None),
        ("x,y\n1.5, 2\n3.25, 4\n", None),
        ("0\t1\n1.5\t2\n3.25\t4\n", None),
        ('"1.5";"2"\n"3.25";"4"', None),
        ("x;y;\r1,5;2;\r3,25;4;\r;;\r", None),
        ("x\ty\n1,5\t2\n3,25\t4\n", None),
        ('x,y\n"1,5",2\n"3,25",4\n', None),
        ("Plots, spring 2020, north\n\nx,y\n1.5,2\n3.25,4\n", None),
        ("Plots;;\nsep=;\n;;\nid;x;y\n7;1,5;2\n8;3,25;4\n", [7, 8]),
        ("# name: A\n# type: matrix\n 1.5D+00 2\n 3.25 4\n", None),
        (",0,1\n0,1.5,2\n1,3.25,4\n", [0, 1]),
        ('"x" "y"\n"p q" 1.5 2\n"r" 3.25 4\n', ["p q", "r"]),
        ("x\ty\n5\t1.5\t2\n6\t3.25\t4\n", [5, 6]),
        ("country,2019,2020\nChad,1.5,2\nPeru,3.25,4\n", ["Chad", "Peru"]),
        (",sample_id,x,y\n0,1001,1.5,2\n1,1007,3.25,4\n", [1001, 1007]),
        ("x,PassengerId,y\n1.5,007,2\n3.25,7,4\n", ["007", "7"]),
        ('x,y,town\n1.5,2,"Rome, NY"\n3.25,4,#2b\n', ["Rome, NY", "#2b"]),
        ("p 1.5 2\nq 3.25 4\n", ["p", "q"]),
        ("# id x y\n7 1.5 2\n9 3.25 4\n", [7, 9]),
        ("#,x,y\n1,1.5,2\n2,3.25,4\n", [1, 2]),
        ("id,x,y\n4,1.5,2\n4b,3.25,4\n", ["4", "4b"]),
        ("acid,grid\n1.5,2\n3.25,4\n", None),
    ],
)
def test_tables(read, content, nodes):
    found = read(content, text="table")
    assert found.matrix.tolist() == X
    assert (found.nodes.tolist() if "id_column" in found.about else None) == nodes


@given(
    st.integers(0, 99),
    st.sampled_from(",;\t"),
    st.sampled_from([None, "range", "text", "named"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC, csv.QUOTE_ALL]),
    st.sampled_from([["a b", "c", "d"], [0, 1, 2], [2019, 2020, 2023]]),
    st.sampled_from(".,"),
)
def test_what_pandas_writes(read, seed, separator, index, quoting, columns, decimal):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.standard_normal((7, 3)) * 10.0 ** rng.integers(-8, 8, 3), columns=columns)
    if index in ("text", "named"):
        frame.index = pd.Index([f'n°{row}; "x", y' for row in range(7)], name="plot" if index == "named" else None)
    text = frame.to_csv(sep=separator, index=bool(index), quoting=quoting, decimal=decimal)
    found = read(text, text="table")
    np.testing.assert_equal(found.matrix, frame.to_numpy())
    assert found.column_ids.tolist() == columns
    assert not index or found.nodes.tolist() == frame.index.tolist()


WINES = "region,acid,ash,lot_id,note\nN,1.5,2,4,dry\nN,3.25,4,4,\n"


@pytest.mark.parametrize(
    ("content", "cause", "remedy"),
    [
        (WINES, "text in column 'region'.*`ignore`.*`use`", {"use": "acid,ash"}),
        (WINES, "text in column", {"ignore": ["region", 4, "note"]}),
        ("lot_id,x,y\n4,1.5,2\n4,3.25,4\n", "column 'lot_id' is named like ids", {"use": [2, 3]}),
        ("a,b,x,y\np,r,1.5,2\nq,s,3.25,4\n", "text in column 'a', 'b'", {"id": "b", "ignore": "a"}),
    ],
)
def test_a_refusal_names_the_option_that_settles_it(read, content, cause, remedy):
    with pytest.raises(MMFError, match=cause):
        read(content, text="table")
    assert read(content, text="table", **remedy).matrix.tolist() == X


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("x,y\n1,2\n\n# later\n3,\n", r"row 2 \(line 5\), column 'y': the value is missing \(empty\)"),
        ("x,y\n1,2\n,\n3,4\n", r"row 2 \(line 3\), column 'x': the value is missing"),
        ("x,y\n1,2\n#N/A,4\n", r"row 2 \(line 3\), column 'x': the value is missing \('#N/A'\)"),
        ("# a remark\n1 2\n\nnan 4\n", r"row 2 \(line 4\), column 1: the value is missing"),
        ("1\t\t2\n\t3\t4\n", "the value is missing"),
        ('x\n1\n""\n3\n', r"row 2 \(line 3\)"),
        ("x,y\n1,2\n3,4,5\n6,7\n", "line 3 has a column count of 3, not 2"),
        ("x,y\n1,2\n3,four\n5,6\n", "'four' is not a finite number"),
        ("x,y\n1,12%\n3,15%\n", "'12%' is not a finite number"),
        ("x\ty\n1,200\t2\n3,500\t4\n", "decimals or thousands"),
        ("x;y\n1.200,5;2\n3,5;4\n", "decimals or thousands"),
        ("0,1,2\n5,0,2\n0,3,0\n", "header=True or header=False"),
        ("400 410 420\n0.1 0.2 0.3\n0.2 0.2 0.1\n", "may be a header"),
        ("obs,x\n" + "".join(f"{row},0.{row}\n" for row in range(1, 7)), "column 'obs' may only number the rows"),
        ("name,x\na,1\nb,2.5\nTotal,3.5\n", "line 4 sums up"),
        ("load\n1,5\n2,25\n", "commas may be decimal"),
    ],
)
def test_doubtful_tables_are_refused(read, content, cause):
    with pytest.raises(MMFError, match=cause):
        read(content, text="table")


@pytest.mark.parametrize(
    "content",
    [
        ",a,b\na,1,2\nb,2,5\n",
        "person\tb\ta\na\t2\t1\nb\t5\t2\n",
        '"a" "b"\n"a" 1 2\n"b" 2 5\n',
    ],
)
def test_a_labelled_matrix_needs_no_option(read, content):
    found = read(content)
    assert (found.matrix.tolist(), found.nodes.tolist()) == ([[1, 2], [2, 5]], ["a", "b"])


def test_the_report_says_how_a_table_was_taken_and_when_a_column_swamps_the_rest(cli, rng):
    frame = pd.DataFrame(rng.standard_normal((30, 3)) * [1, 300, 1], columns=["ash", "proline", "hue"])
    frame = frame.assign(sample_id=rng.permutation(30) + 100, region="N")
    Path("wine.csv").write_text("Wines\n" + frame.to_csv(index=False))
    words = ("factorize", "wine.csv", "--as", "rbf", "--ignore", "region", "-o", "f.h5")
    report = cli(*words)
    taken = {"columns": ["ash", "proline", "hue"], "left_out": ["region"], "id_column": "sample_id", "skipped_lines": 1}
    assert taken.items() <= report["input"].items()
    assert "'proline' has nearly all the variance" in report["notes"][0]
    report = cli(*words, "--standardize")
    assert "swamped_by" not in report["input"]
    expected = mmfcli.Kernel(StandardScaler().fit_transform(frame.iloc[:, :3]))
    assert report["input"]["bandwidth"] == pytest.approx(expected.bandwidth)
    assert cli("reconstruct", "f.h5", "--against", "wine.csv")["same_matrix"]


@pytest.mark.parametrize("scale", [1e-300, 1, 1e300])
def test_standardizing_at_any_scale(rng, scale):
    x = np.column_stack([rng.standard_normal((9, 2)), np.full(9, 0.1)])
    np.testing.assert_allclose(mmfcli.standardize(x * scale).matrix, StandardScaler().fit_transform(x), atol=1e-14)


def test_columns_of_any_format_can_be_chosen(tmp_path):
    np.save(tmp_path / "x.npy", np.column_stack([[7, 8], X]))
    assert mmfcli.read(tmp_path / "x.npy", ignore=1).matrix.tolist() == X
    with pytest.raises(MMFError, match="there is no column 'z', only 1, 2, 3"):
        mmfcli.read(tmp_path / "x.npy", use="z")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("10\n20\n30\n", ()),
        ("10,20,30\n", ()),
        ("load\n10\n20\n30\n", ()),
        ("vertex,load\n2,30\n0,10\n1,20\n", ()),
        ('"","x"\n"1",10\n"2",20\n"3",30\n', ()),
        ("0\n10\n20\n30\n", ("--rhs-header",)),
        ("2 30\n0 10\n1 20\n", ("--rhs-id", 1)),
        ("0\n10.0\n20.0\n30.0\n", ("--rhs-header",)),
        ("unit;load\nN;10,0\nN;20,0\nN;30,0\n", ("--rhs-use", "load")),
    ],
)
def test_vectors(cli, content, words):
    np.save("a.npy", np.eye(3))
    Path("b.csv").write_text(content)
    if words:
        assert words[0] in cli.refusal("solve", "a.npy", "b.csv", "-o", "x.npy")
    cli("solve", "a.npy", "b.csv", *words, "-o", "x.npy")
    np.testing.assert_allclose(np.load("x.npy"), [10, 20, 30])


def labelled(pattern, header=""):
    return header + "".join(
        pattern.format(node=node, label="xy"[row // 3], row=row) for row, node in enumerate("abcdef")
    )


@pytest.mark.parametrize(
    ("content", "words", "scored"),
    [
        (labelled("{label}\n"), (), 6),
        (labelled("club {label}\n", "side\n"), (), 6),
        (labelled("{node} {label}\n"), (), 6),
        (labelled("{node} {label}\n").replace("x", "Mr Hi"), (), 6),
        (labelled("{node},{label}\n", "who,side\n").replace("f,y", "f,"), (), 5),
        (labelled("{node},{label}\n").replace("a,x", "a,NA"), (), 5),
        (labelled("{label},{node}\n", "label,node\n"), (), 6),
        (labelled("{node},{row},{label}\n", "node,age,class\n"), (), 6),
        (labelled("{row},{node},{label}\n", ",who,side\n"), (), 6),
        (labelled("{node},{row},{label}\n", "who,age,side\n"), ("--truth-use", "side"), 6),
        (labelled("{node},{node}!,{label}\n", "Id,Label,modularity_class\n"), ("--truth-use", 3), 6),
        (labelled("{row}.5,{label}\n", "length,species\n"), ("--truth-use", "species"), 6),
    ],
)
def test_known_labels(cli, content, words, scored):
    Path("edges.txt").write_text("a b\nb c\na c\nc d\nd e\ne f\nd f\n")
    Path("known.txt").write_text(content)
    line = ("cluster", "edges.txt", "--clusters", 2, "--truth", "known.txt")
    if words:
        assert words[0] in cli.refusal(*line)
    agreement = cli(*line, *words)["agreement"]
    assert (agreement["ari"], agreement["nodes"]) == (1, scored)


def test_a_blank_line_does_not_shift_the_labels(cli):
    Path("edges.txt").write_text("a b\nb c\n")
    Path("known.txt").write_text("side\nx\n\ny\n")
    assert "write NA" in cli.refusal("cluster", "edges.txt", "--truth", "known.txt")


@pytest.mark.parametrize(("content", "loaded"), [("1 2\n2 3\n", []), ("from,to\na,b\n", ["pyarrow"])])
def test_libraries_load_only_when_needed(tmp_path, content, loaded):
    (tmp_path / "edges").write_text(content)
    script = (
        "import sys, mmfcli; mmfcli.read(sys.argv[1]); print(*{'pyarrow', 'pandas', 'networkx'} & set(sys.modules))"
    )
    done = subprocess.check_output([sys.executable, "-c", script, tmp_path / "edges"], cwd=ROOT, text=True)
    assert done.split() == loaded


@given(
    st.sampled_from(
        [
            "%%MatrixMarket matrix coordinate real symmetric\n3 3 2\n1 1 2\n3 2 -0.5\n",
            'T\n\n"";x;y\n"p";1,5;2\nq;3;4\n',
            "a,b,w\n1,2,0.5\n2,3,1e3\n",
            "# c\nx y\ny z\n",
        ]
    ),
    st.lists(
        st.tuples(
            st.integers(0, 90),
            st.integers(0, 4),
            st.binary(max_size=2) | st.sampled_from([b"\n", b" ", b",", b'"', b"9" * 30, b"-", b"#", b"\t"]),
        ),
        max_size=4,
    ),
    st.sampled_from([None, "table"]),
)
@settings(max_examples=600)
def test_fuzzed_text_is_read_or_refused_with_a_reason(read, text, edits, kind):
    content = bytearray(text.encode())
    for at, length, new in edits:
        content[at % (len(content) + 1) : at % (len(content) + 1) + length] = new
    with suppress(MMFError):
        try:
            matrix = read(bytes(content), text=kind).matrix
        except MMFError as error:
            assert "damaged or truncated" not in str(error)  # that would be an error of ours, in disguise
            raise
        assert matrix.ndim == 2


@pytest.mark.parametrize("content", ["0.0,5\n1.0,5\n2.0,6\n3.0,6\n", '"","x"\n"1",5\n"2",5\n"3",6\n"4",6\n'])
def test_labels_for_numbered_rows(cli, content):
    Path("edges.txt").write_text("0 1\n2 3\n")
    Path("known.txt").write_text(content)
    agreement = cli("cluster", "edges.txt", "--clusters", 2, "--truth", "known.txt")["agreement"]
    assert (agreement["ari"], agreement["nodes"]) == (1, 4)


@pytest.mark.parametrize("header", ["% fat,% protein", "# fat,protein"])
def test_a_header_that_starts_as_a_comment_takes_no_row_with_it(read, header):
    assert read(f"{header}\n1.5,2\n3.25,4\n", text="table", header=True).matrix.tolist() == X


def test_an_unnamed_row_of_totals_is_no_point(read):
    with pytest.raises(MMFError, match="line 7 sums up"):
        read("x,y\n1,2\n3,5\n2,7\n4,1\n1,1\n11,16\n", derive="rbf")
