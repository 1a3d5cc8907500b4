"""Numbers in text, and Matrix Market as it is really saved."""

import bz2
import gzip
import io
import lzma

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from hypothesis import example, given, settings
from hypothesis import strategies as st

import mmfcli
from mmfcli import MMFError
from mmfcli.formats import number_parser
from tests.support import dense, random_symmetric

A = np.array([[2, 150, 0], [150, 0, -0.5], [0, -0.5, 9]])
BANNER = "%%MatrixMarket matrix coordinate real symmetric\n"
CLEAN = BANNER + "3 3 4\n1 1 2\n2 1 150\n3 2 -0.5\n3 3 9\n"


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
        CLEAN.replace("real", "float"),
        CLEAN.replace("real", "pattern"),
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


def test_threads_do_not_change_what_is_read(cli, monkeypatch):
    monkeypatch.setattr(number_parser, "CHUNK", 1000)
    scipy.io.mmwrite("a.mtx", random_symmetric(200, 0.2))
    one, five = (cli("factorize", "a.mtx", "--threads", threads, "-o", "f.h5") for threads in (1, 5))
    assert one["fingerprint"] == five["fingerprint"] == mmfcli.factorize(random_symmetric(200, 0.2)).fingerprint
