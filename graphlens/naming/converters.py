"""The targets that apply to a model of any format: converters and code generators that respell tensor names."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..graph.network import Network
from ..graph.records import TensorId
from ..graph.text import counted
from . import spelling
from .findings import Finding, keys, rule
from .fixes import renaming
from .targets import Entry, NameTable, Target, each, ports, tensors


def _indexed_tensors(network: Network) -> Iterator[tuple[TensorId, str, int]]:
    """Each tensor with its name and index. Where the format has no index, its place in its graph stands in."""
    for graph in network.graphs:
        for place, ref in enumerate(network.refs(graph)):
            slot = network.slot(ref)
            yield ref, slot.name, place if slot.flat_index is None or network.indices_are_ports else slot.flat_index


def _member_name(name: str) -> str:
    return f"_{spelling.underscored(name)}"


def _acl_variables(network: Network) -> Iterator[Entry]:
    """The two C++ variables that nnc-acl declares for each tensor: its own, and one for its shape."""
    for ref, name, _ in _indexed_tensors(network):
        variable = _member_name(name) if name else f"tensor_{ref[0]}"
        if name or len(network.nodes[ref[0]].outputs) == 1:
            yield from (Entry(variable, ref, generated=not name), Entry(f"{variable}_shape", ref, generated=True))


def _loco_kept(network: Network) -> list[TensorId]:
    """The tensors whose names loco keeps: the first input and the first output."""
    return [*network.required_inputs[:1], *list(network.output_positions)[:1]]


def _loco_names(network: Network) -> Iterator[Entry]:
    """The name that loco writes for each tensor."""
    kept = _loco_kept(network)
    for ref, name, index in _indexed_tensors(network):
        yield Entry(name, ref) if ref in kept else Entry(f"t_{index}", ref, generated=True)


def _luci_validated(network: Network) -> Iterator[Entry]:
    """The names that luci checks. It skips the results of operators with several outputs."""
    return (Entry(name, ref) for ref, name, _ in _indexed_tensors(network) if len(network.nodes[ref[0]].outputs) == 1)


def _luci_generated(network: Network) -> Iterator[Entry]:
    """The names that older exporters make up for unnamed tensors, and the real names that look like them."""
    unnamed = {f"t_{index}": ref for ref, name, index in _indexed_tensors(network) if not name}
    yield from (Entry(key, ref, generated=True) for key, ref in unnamed.items())
    yield from (Entry(name, ref) for ref, name, _ in _indexed_tensors(network) if name in unnamed)


def _displaced(network: Network, spelled: Iterable[Entry]) -> Iterator[Entry]:
    """For each tensor whose own name a converter gives to another: that other tensor first, and then the tensor.

    `spelled` has the name that the converter gives each tensor.
    """
    entries = list(spelled)
    holders = {(network.nodes[entry.ref[0]].graph, entry.key): entry for entry in entries}
    for entry in entries:
        name = network.slot(entry.ref).name
        if name != entry.key and (holder := holders.get((network.nodes[entry.ref[0]].graph, name))):
            yield from (holder, Entry(name, entry.ref))


def _fx_displaced(network: Network) -> Iterator[Entry]:
    return _displaced(network, tensors(spelling.torch_fx)(network))


def _coreml_names(network: Network) -> Iterator[Entry]:
    """The name that coremltools gives each named tensor. Only the main graph's inputs and outputs have priority."""
    for graph in network.graphs:
        refs = [ref for ref in network.refs(graph) if network.slot(ref).name]
        places = {ref: place for place, ref in enumerate(refs)}
        inputs = [places[ref] for ref in network.required_inputs if ref in places]
        outputs = [places[ref] for ref in network.output_positions if ref in places]
        yield from map(Entry, spelling.coreml([network.slot(ref).name for ref in refs], inputs, outputs), refs)


def _coreml_displaced(network: Network) -> Iterator[Entry]:
    return _displaced(network, _coreml_names(network))


def _relax_displaced(network: Network) -> Iterator[Entry]:
    """The importer numbers every other tensor, so only the inputs' names can meet."""
    inputs = network.required_inputs
    return _displaced(network, map(Entry, spelling.relax(network.slot(ref).name for ref in inputs), inputs))


@rule("warning", title="One of a node's outputs has no name")
def unnamed_slots(network: Network) -> Iterator[Finding]:
    """One of a node's several outputs is unnamed, so the target names it after the node."""
    for node in network.nodes:
        if len(node.outputs) > 1 and (refs := [ref for ref in node.refs if not network.slot(ref).name]):
            message = (
                f"{node.title} has {len(node.outputs)} outputs, and no name for {keys(network, refs)}. nnc-acl calls "
                f"an unnamed tensor 'tensor_{node.id}' after its node, and asserts that the node has one output."
            )
            yield Finding("", node.graph, refs, message, "Name those outputs.", renaming(refs))


@rule("warning", title="The target keeps only one name")
def one_name_kept(network: Network) -> Iterator[Finding]:
    """The model has several inputs or outputs, but the target keeps the names of only one of each."""
    inputs, kept = network.required_inputs, _loco_kept(network)
    if lost := [ref for ref in dict.fromkeys([*inputs, *network.output_positions]) if ref not in kept]:
        yield Finding(
            network.slot(lost[0]).name, 0, lost,
            f"The model has {counted(len(inputs), 'input')} and {counted(len(network.main.outputs), 'output')}. loco "
            f"keeps the name of one of each, so it gives {keys(network, lost)} a name like 't_<index>'.",
            "No edit helps. Address inputs and outputs by position, or export through luci, which keeps all names.",
        )  # fmt: skip


def _without_slashes(name: str) -> str:
    return name.replace("/", "_")


_DISPLACES = "gives the name {key} to {winner}, and another to {hidden}"

CONVERTERS = (
    Target(
        "nnc-acl",
        "ONE's nnc, Arm Compute Library backend: a C++ variable `_<name>` for each tensor.",
        "source",
        (NameTable(_acl_variables, "merges", "gives them the one variable {key}"),),
        (unnamed_slots,),
    ),
    Target(
        "nnc-soft",
        "ONE's nnc, C++ backend: a class member `_<name>` for each tensor.",
        "source",
        (
            NameTable(
                tensors(each(_member_name)),
                "raises",
                "declares the member {key} twice, which does not compile",
                reserved=("_parameters", "_paramSize"),
            ),
        ),
    ),
    Target(
        "nnc-interpreter",
        "ONE's nnc interpreter: a file for each input and output, with `_` for `/`.",
        "source",
        (
            NameTable(ports("input", _without_slashes), "merges", "reads them all from one .dat file, {key}", "input"),
            NameTable(
                ports("output", _without_slashes),
                "last",
                "overwrites {hidden} with {winner} in one .hdf5 file, {key}",
                "output",
            ),
        ),
    ),
    Target(
        "loco",
        "ONE's loco exporter: keeps one input and one output name, and calls the rest `t_<index>`.",
        "source",
        (NameTable(_loco_names, "merges", "writes them all as {key}"),),
        (one_name_kept,),
    ),
    Target(
        "luci",
        "ONE's luci (circle2circle and others): refuses empty and repeated names.",
        "source",
        (
            NameTable(_luci_validated, "raises", "refuses the model", reserved=("",)),
            NameTable(_luci_generated, "merges", "in older versions writes them all as {key}"),
        ),
    ),
    Target(
        "coreml",
        "coremltools: replaces punctuation. Inner names give way to inputs and outputs, whose own names can meet.",
        "tested",
        (
            NameTable(_coreml_names, "raises", "spells them all {key}, and then fails"),
            NameTable(_coreml_displaced, "first", _DISPLACES),
        ),
    ),
    Target(
        "torch-fx",
        "torch.fx: replaces punctuation, and raises a numeric suffix on a repeat.",
        "tested",
        (NameTable(_fx_displaced, "first", _DISPLACES),),
    ),
    Target(
        "tvm-relax",
        "TVM's ONNX importer: replaces `.` in the names of inputs, and adds a numeric suffix on a repeat.",
        "tested",
        (NameTable(_relax_displaced, "first", _DISPLACES),),
    ),
    Target(
        "c-identifier",
        "Any code generator that replaces what is not a letter or digit by `_`.",
        "convention",
        (NameTable(tensors(each(spelling.c_identifier)), "merges", "gives them the one identifier {key}"),),
    ),
    Target(
        "file-name",
        "A file for each tensor, on a file system that ignores case and Unicode form.",
        "convention",
        (NameTable(tensors(each(spelling.file_name)), "last", "overwrites {hidden} with {winner} in the file {key}"),),
    ),
)
