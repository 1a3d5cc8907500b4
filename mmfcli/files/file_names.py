"""What an output's name says of its format. Light, so that `--help` can import it."""

from mmfcli.options import FORMATS

TEXT_FORMATS = ("mtx", "tsv", "csv")
OTHER_SUFFIXES = {"hdf5": "h5", "txt": "tsv"}


def format_of(name: str, otherwise: str) -> str:
    suffix = name.lower().removesuffix(".gz").rpartition(".")[2]
    suffix = OTHER_SUFFIXES.get(suffix, suffix)
    return suffix if suffix in FORMATS else otherwise
