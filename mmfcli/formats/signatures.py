"""Telling a file's format from its first bytes."""

import re
from typing import IO

from mmfcli.errors import MMFError

HDF5 = b"\x89HDF\r\n\x1a\n"
# Text may open with a byte-order mark, and with comments or XML's preamble.
TEXT = rb"(?i)(\xef\xbb\xbf)?(\s*+[%#][^\r\n]*+)*?\s*+"
XML = rb"(?i)(\xef\xbb\xbf)?(\s*+(<\?xml[^>]*>|<!--.*?-->|<!DOCTYPE (?!html)[^>]*>))*+\s*+"
READ = {
    "npy": rb"\x93NUMPY",
    "npz": rb"PK(\x03\x04|\x05\x06)",
    "hdf5": rb"(.{512}|.{1024}|.{2048})?" + HDF5,
    "mat": rb"MATLAB 5|[\x00-\x34]\x00\x00\x00.{8}[\x00\x01]\x00\x00\x00[^\x00]\x00\x00\x00",
    "matrix-market": TEXT + rb"%+[ \t]*MatrixMarket",
    "graphml": XML + rb"<graphml",
    "gexf": XML + rb"<gexf",
    "gml": TEXT + rb'(\w+[ \t]+("[^"]*"|[\d.]+)\s+){0,5}graph\s*\[',
    "pajek": TEXT + rb"\*(network|vertices)\b",
}
AS_CSV = "save the table as CSV"
AS_GRAPH = "save the graph as an edge list, GraphML or Matrix Market"
UNPACK = "unpack it, and name the matrix file inside"
# What each of these is, how it starts, and the remedy.
REFUSED = [
    ("a tar archive", rb".{257}ustar", UNPACK),
    ("a Zstandard, 7-Zip or RAR archive", rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a", UNPACK),
    ("an Excel workbook", rb"\xd0\xcf\x11\xe0", AS_CSV),
    ("a Parquet or Feather file", rb"PAR1\x15|ARROW1\x00", AS_CSV),
    ("an R data file", rb"RD[XA][23]\n|X\n\x00\x00\x00[\x02\x03]", "save it with write.csv or Matrix::writeMM"),
    ("a Python pickle", rb"\x80[\x02-\x05]", "save it with numpy.save or scipy.sparse.save_npz"),
    ("a web page (HTML)", XML + rb"<(!DOCTYPE html|html|head|body|table)\b", "a download may have failed"),
    ("a Git LFS pointer", rb"version https://git-lfs", "fetch the file with `git lfs pull`"),
    ("XML of no known kind", rb"(\xef\xbb\xbf)?\s*<\?xml", AS_GRAPH),
    ("JSON", rb'(\xef\xbb\xbf)?\s*(\{\s*"|\[\s*[\[{])', f"{AS_CSV}, or the graph as GraphML"),
    (
        "a Harwell-Boeing or Rutherford-Boeing file",
        rb"[^\n]*\n[ \d]+\r?\n[RPCIrpci][SUHZRsuhzr][AEae][ \d]+\r?\n\s*\(",
        "use the matrix's Matrix Market or MAT file",
    ),
    ("a Graphviz file", TEXT + rb"(strict\s+)?(di)?graph(\s+\S+)?\s*\{", AS_GRAPH),
    ("a DIMACS graph", rb"(c\b[^\n]*\n\s*)*+p +\w+ +\d+ +\d+", AS_GRAPH),
    ("a UCINET DL file", TEXT + rb"dl[\s,]+n[rcm]?\s*=", AS_GRAPH),
    ("an ARFF file", TEXT + rb"@relation\s", AS_CSV),
    ("a LIBSVM file", rb"[-+\d.]+( \d+:[-+\d.eE]+){2}", "save the points with scipy.sparse.save_npz"),
]


def format_of_head(head: bytes) -> str:
    if not head:
        raise MMFError("the file is empty")
    for name, signature in READ.items():
        if re.match(signature, head, re.DOTALL):
            return name
    for kind, signature, remedy in REFUSED:
        if re.match(signature, head, re.DOTALL):
            raise MMFError(f"this is {kind}, which is not read; {remedy}")
    if b"\0" in head:
        raise MMFError("its format is none of Matrix Market, NPY, NPZ, HDF5, MAT and text; save UTF-16 text as UTF-8")
    return "text"


def has_late_hdf5_signature(stream: IO[bytes], offset: int) -> bool:
    """HDF5 may follow a user block of any content, whose size is a power of two. This looks from `offset` on."""
    while True:
        stream.seek(offset)
        found = stream.read(len(HDF5))
        if found == HDF5 or len(found) < len(HDF5):
            return found == HDF5
        offset *= 2
