"""OpenVINO's entry in the list of formats."""

from ..base import Format
from .bundle import recognises
from .document import open_document
from .targets import TARGET

OPENVINO = Format("openvino", "OpenVINO IR", ".xml", recognises, open_document, (TARGET,), flat_index="port")
