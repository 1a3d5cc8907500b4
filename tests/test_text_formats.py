"""Matrix Market, edge lists and tables, as they are really saved."""

import bz2
import gzip
import io
import lzma
from contextlib import suppress

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from hypothesis import example, given, settings
from hypothesis import strategies as st

import mmfcli
from mmfcli import MMFError
from mmfcli.formats import number_parser
from tests.support import dense, path, random_symmetric

A = np.array([[2, 150, 0], [150, 0, -0.5], [0, -0.5, 9]])
BANNER = "%%MatrixMarket matrix coordinate real symmetric\n"
CLEAN = BANNER + "3 3 4\n1 1 2\n2 1 150\n3 2 -0.5\n3 3 9\n"


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "input").write_bytes(content.encode() if isinstance(content, str) else content)
        return mmfcli.read(tmp_path / "input", **options)

    return read


def parsed(words):
    return number_parser.read_numbers(io.BytesIO("\n".join(words).encode()), 1, 0, 1).reals.ravel().tolist()


@given(
    st.lists(st.floats(allow_nan=False), max_size=50),
    st.sampled_from(["%r", "%.17g", "%.18e", "%.30E", "%.6f", "%+.15g"]),
)
def test_printed_floats_are_read_exactly(values, style):
    words = [style % value for value in values]
    assert parsed(words) == [float(word) for word in words]


def test_random_digits_round_as_python_does():
    rng = np.random.default_rng(0)
    parts = zip(
        rng.integers(2**63, size=60_000), rng.integers(1, 30, 60_000), rng.integers(-330, 310, 60_000), strict=True
    )
    words = [f"{(str(digits) * 2)[:length]}e{power}" for digits, length, power in parts]
    words += [
        f"{2**bits + step}{tail}"
        for bits in range(52, 66)
        for step in range(-2050, 2050, 41)
        for tail in ("", ".5", ".0001")
    ]
    assert parsed(words) == [float(word) for word in words]


@given(st.text("0123456789+-.eEdD,_xinfa", min_size=1, max_size=8))
@example("1e")
@example("1_0")
@example("1.5+02")
@settings(max_examples=500)
def test_a_word_is_a_number_or_is_refused(word):
    expected = number_parser.to_float(word)
    if expected is None:
        with pytest.raises(number_parser.BadLine):
            parsed([word])
    else:
        np.testing.assert_equal(parsed([word])[0], expected)


@given(st.integers(1, 40), st.sampled_from(["\n", "\r\n", "\r"]))
def test_chunks_may_end_anywhere(read, monkeypatch, size, ending):
    monkeypatch.setattr(number_parser, "CHUNK", size)
    np.testing.assert_equal(dense(read(CLEAN.replace("\n", ending)).matrix), A)
    with pytest.raises(MMFError, match="line 5 "):
        read(CLEAN.replace("-0.5", "x").replace("\n", ending))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN[:-1] + " ",
        "\ufeff" + CLEAN.upper(),
        "\n  " + CLEAN[1:].replace(" ", " \t").replace("\n", "\n\n "),
        "% saved by hand\n" + CLEAN,
        CLEAN.replace("150", "1.5D+02").replace("3 3 9", "+3 +3 +9."),
        CLEAN.replace("3 3 4\n", "% caf\xe9\n3 3 4\n% more\n").encode("latin-1"),
        CLEAN.replace("real", "integer"),
        CLEAN.replace("symmetric", "hermitian"),
        CLEAN.replace("2 1 150", "1 2 150"),
        CLEAN.replace("3 3 4", "3 3 6") + "1 2 150\n2 3 -0.5\n",
        CLEAN.replace("3 3 4", "3 3 5").replace("3 3 9", "3 3 4\n3 3 5"),
        "%%MatrixMarket matrix array real symmetric\n3 3\n2\n150\n0\n0\n-.5\n9\n",
        gzip.compress(CLEAN.encode()),
        bz2.compress(CLEAN.encode()),
        lzma.compress(CLEAN.encode()),
    ],
)
def test_matrix_market_variants(read, content):
    np.testing.assert_equal(dense(read(content).matrix), A)


@given(st.integers(1, 7), st.integers(1, 7), st.sampled_from([0, 1, -1]), st.booleans(), st.integers(0, 99))
def test_what_scipy_writes(read, n, m, sign, sparse, seed):
    a = sp.random_array((n, n if sign else m), density=0.5, rng=seed).toarray()
    a, buffer = a + sign * a.T if sign else a, io.BytesIO()
    scipy.io.mmwrite(
        buffer, sp.coo_array(a) if sparse else a, symmetry=["general", "symmetric", "skew-symmetric"][sign]
    )
    np.testing.assert_equal(dense(read(buffer.getvalue()).matrix), a)


def test_a_repeated_pattern_entry_is_still_one(read):
    text = "%%MatrixMarket matrix coordinate pattern symmetric\n2 2 3\n2 1\n2 1\n1 2\n"
    assert dense(read(text).matrix).tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("-0.5", "-0,5"), "line 5 .* comma"),
        (CLEAN.replace("150", "150 1"), "line 4 .* two indices and a value"),
        (CLEAN.replace("2 1 150", "2.5 1 150"), "line 4"),
        (CLEAN[:-3], "truncated"),
        (CLEAN[:-6], "promises 4 entries"),
        (CLEAN + "2 2 1\n", "the file has 5"),
        (CLEAN.replace("1 1 2", "0 0 2"), "from 1 to 3"),
        (CLEAN.replace("1 1 2", "4294967297 1 2"), "from 1 to 3"),
        (CLEAN.replace("3 3 4", "3 3 5") + "1 2 7\n", "both triangles"),
        (CLEAN.replace("symmetric", "skew-symmetric"), "diagonal is not zero"),
        (CLEAN.replace("3 3 4", "3 4 4"), "not square"),
        (CLEAN.replace("real", "complex"), "complex"),
        (CLEAN.replace("real", "text"), "banner's field"),
        (BANNER, "size line"),
        (BANNER + "9000000000 9000000000 0\n", "too large"),
        ("%%MatrixMarket matrix array real general\n9000000 9000000\n", "memory"),
        (CLEAN.removeprefix(BANNER), "banner"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (gzip.compress(CLEAN.encode())[:-12], "truncated"),
        ("", "empty"),
    ],
)
def test_matrix_market_refusals(read, content, cause):
    with pytest.raises(MMFError, match=cause):
        read(content)


@pytest.mark.parametrize(
    ("content", "nodes"),
    [
        ("# Nodes: 3\n9\t10\n10\t200\n", [9, 10, 200]),
        ("1 2\n2 1\n3 2\n2 3\n2 3", [1, 2, 3]),
        ("\ufeffsource,target\r\n-5,0\r\n0,9000000000000000001\r\n,\r\n", [-5, 0, 9000000000000000001]),
        ('"u";"v";"w"\n"1";"2";"1.0"\n"2";"3";"1"\n', [1, 2, 3]),
        ("1.000000e+00 2.000000e+00\n2.000000e+00 3.000000e+00\n", [1, 2, 3]),
        ("from to\nann bob\nbob çy\n", ["ann", "bob", "çy"]),
        ("Los Angeles,New York\nNew York,San Jose\n", ["Los Angeles", "New York", "San Jose"]),
        ('a b\t"c, d"\n"c, d"\te\n', ["a b", "c, d", "e"]),
        ("007 7\n7 10\n", ["007", "7", "10"]),
        ("weight,label,Source,Target\n1,x,4,5\n1,y,5,6\n", [4, 5, 6]),
        (",source,target\n0,4,5\n1,5,6\n", [4, 5, 6]),
        ("1 2\n# halfway\n2 3\n", [1, 2, 3]),
        ("a \xe9\ne\u0301 \xfc\n", ["a", "\xe9", "\xfc"]),
        ("0,1\na,b\nb,c\n", ["a", "b", "c"]),
        ("0,1\n1,2\n", [0, 1, 2]),
        ("a b {}\nb c {'colour': 'red', 'weight': np.float64(1.0)}\n", ["a", "b", "c"]),
        ('"#a","#b"\n"#b",c\n', ["#a", "#b", "c"]),
        ("who whom weight\na b 1\nb c 1\n", ["a", "b", "c"]),
    ],
)
def test_edge_list_variants(read, content, nodes):
    contents = read(content)
    np.testing.assert_equal(dense(contents.matrix), dense(path(3)))
    assert contents.nodes.tolist() == nodes
    assert contents.about["edges"] == 2


@given(
    st.dictionaries(st.frozensets(st.integers(0, 30), min_size=1, max_size=2), st.floats(0.1, 9), min_size=4),
    st.sampled_from(["", "n"]),
    st.sampled_from(" \t,;"),
)
def test_weighted_edges_against_a_loop(read, edges, prefix, separator):
    lines = [(min(edge), max(edge), weight) for edge, weight in edges.items()]
    lines += [(j, i, weight) for i, j, weight in lines[::2]]
    contents = read(
        "".join(f"{prefix}{i}{separator}{prefix}{j}{separator}{weight}\n" for i, j, weight in lines), text="edges"
    )
    names = [str(node) for node in contents.nodes]
    expected = np.zeros((len(names), len(names)))
    for i, j, weight in lines:
        i, j = names.index(f"{prefix}{i}"), names.index(f"{prefix}{j}")
        expected[i, j] = expected[j, i] = weight
    np.testing.assert_equal(dense(contents.matrix), expected)


@pytest.mark.parametrize("content", ["1 2 5\n2 1 6\n2 3 7\n3 2 8\n", "1 2 x\n2 3 y z\n", "1 2 1 1999\n2 3 1 2004\n"])
def test_further_columns_can_be_ignored(read, content):
    with pytest.raises(MMFError, match="--unweighted"):
        read(content)
    np.testing.assert_equal(dense(read(content, unweighted=True).matrix), dense(path(3)))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("1 2 0,5\n2 3 1,5\n", "comma"),
        ("1;2;0,5\n2;3;1,5\n", "comma"),
        ("0.5 1.5\n2.5 3.5\n", "decimals"),
        ("2 1 0\n1 2 1\n0 1 2\n", "3 × 3"),
        ("1\n2\n", "1 column"),
        ("1 2\n2 3 4\n", "line 2 has a column count of 3"),
        ("1,2,1\n2,,1\n", "line 2"),
        ("1 2 nan\n2 3 1\n", "finite"),
        (",a,b\n0,1,2\n1,2,3\n", "index"),
        ("1 2\n#N/A 3\n", "#N/A"),
        ("1 2\n2 3\nnan 4\n", "'nan'"),
        ("source,target,year\n1,2,1999\n", "--unweighted"),
        ("source,target\n", "empty"),
        ("0,1\n7,8\n8,9\n", "number the columns"),
        (",0,1\n0,7,8\n1,8,9\n", "index"),
        ("<?xml version='1.0'?>\n<graphml>\n", "GraphML"),
        ("a #b\n#b c\n", "comment"),
        ("".join(f"{i} {i + 1}\n" for i in range(30)) + "total 30\n", "'total'"),
        ("é a\n".encode("latin-1"), "UTF-8"),
        ("# nothing\n", "empty"),
    ],
)
def test_doubtful_edge_lists_are_refused(read, content, cause):
    with pytest.raises(MMFError, match=cause):
        read(content)


@pytest.mark.parametrize(
    "content",
    [
        "1 2.5\n3 4\n",
        "x,y\n1, 2.5\n3, 4\n",
        "0,1\n1,2.5\n3,4\n",
        ",0,1\n0,1,2.5\n1,3,4\n",
        "id,x,y\n7,1,2.5\n8,3,4\n",
        '"1";"2.5"\n"3";"4"',
        "node\ta\tb\np\t1\t2.5\nq\t3\t4\n",
    ],
)
def test_tables(read, content):
    assert read(content, text="table").matrix.tolist() == [[1, 2.5], [3, 4]]


@given(
    st.sampled_from([CLEAN, "a,b,w\n1,2,0.5\n2,3,1e3\n", "# c\nx y\ny z\n"]),
    st.lists(
        st.tuples(
            st.integers(0, 90),
            st.integers(0, 4),
            st.binary(max_size=2) | st.sampled_from([b"\n", b" ", b",", b'"', b"9" * 30, b"-"]),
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


def test_a_square_table_is_not_cut_down_to_two_columns(read):
    with pytest.raises(MMFError, match="square matrix"):
        read("0 1 1 0\n1 0 1 0\n1 1 0 1\n0 0 1 0\n", unweighted=True)


def test_threads_do_not_change_what_is_read(cli, monkeypatch):
    monkeypatch.setattr(number_parser, "CHUNK", 1000)
    scipy.io.mmwrite("a.mtx", random_symmetric(200, 0.2))
    one, five = (cli("factorize", "a.mtx", "--threads", threads, "-o", "f.h5") for threads in (1, 5))
    assert one["fingerprint"] == five["fingerprint"] == mmfcli.factorize(random_symmetric(200, 0.2)).fingerprint
