"""TVM's entry in the list of formats."""

from ..base import Format
from .bundle import recognises
from .document import open_document
from .dump import read_dump

TVM = Format("tvm", "TVM graph executor", recognises, open_document, flat_index="TVM entry", read_dump=read_dump)
