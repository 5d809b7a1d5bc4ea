"""Formats that hold no table that can be read, told by how a file opens."""

import re

from coembed.core.errors import InputError

IMAGE_OPENING = rb"(?s)\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\x00|MM\x00\*|RIFF.{4}WEBP|BM.{4}\x00{4}"
_TEXT = rb"(?:\xef\xbb\xbf)?(?:\s|#.*+)*+"
_PACKED = {
    "bzip2": rb"BZh[1-9]1AY",
    "xz": rb"\xfd7zXZ",
    "Zstandard": rb"\x28\xb5\x2f\xfd",
    "LZ4": rb"\x04\x22\x4d\x18",
    "tar": rb"(?s).{257}ustar(?:\x00|  \x00)",
    "7z": rb"7z\xbc\xaf",
    "RAR": rb"Rar!\x1a",
}
_OTHERS = {
    "Arrow or Feather": rb"ARROW1\x00|FEA1\x00|\xff{4}..\x00\x00",
    "ORC": rb"(?s)ORC.*[\x00-\x08]",
    "Avro": rb"Obj\x01",
    "HDF5 or NetCDF": rb"\x89HDF|CDF[\x01\x02\x05]",
    "SQLite": rb"SQLite format 3\x00",
    "DuckDB": rb"(?s).{8}DUCK.\x00",
    "Python pickle": rb"\x80[\x02-\x05]",
    "RDS or RData": rb"(?:RD[XB][23]\n)?[XB]\n\x00\x00\x00",
    "Stata": rb"<stata_dta>|[\x6e-\x73][\x01\x02]\x01",
    "SPSS": rb"\$FL[23]@",
    "SAS": rb"\x00{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}",
    "PDF": rb"%PDF-\d",
    "a NumPy or MATLAB array": rb"\x93NUMPY|MATLAB \d\.\d MAT",
    "an image": IMAGE_OPENING,
    "Turtle": _TEXT + rb"(?i:@?prefix [\w.-]*:|@?base )\s*<",
    "RDF/XML": _TEXT + rb"<(?s:[?!].*<)?rdf:RDF",
    "XML or HTML": rb"(?:\xef\xbb\xbf)?\s*<(?:[?!]|html|table[ >])",
}


def refuse_other_formats(content: bytes, name: str) -> None:
    """Refuse a file of a known format other than those of tables, by that format's name."""
    for kind, opening in (_PACKED | _OTHERS).items():
        if re.match(opening, content[:4096]):
            if kind in _PACKED:
                raise InputError(f"{name}: it is packed with {kind}. Unpack it, or use gzip.")
            wanted = "N-Triples" if kind in ("Turtle", "RDF/XML") else "CSV or Parquet"
            raise InputError(
                f"{name}: this is {kind}, which cannot be read here. Save it as {wanted}."
            )
