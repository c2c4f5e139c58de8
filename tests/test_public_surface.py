"""What users' programs depend on. Entries may be added here, and never changed or removed."""

import dataclasses
import inspect
import re
import subprocess
import sys

import pytest
import typer

import graphlens as gl
from graphlens.cli.main import app

SAVE = "save(path, *, overwrite=False)"
FUNCTIONS = [
    "compare(a, b, *, inputs=None, samples=None, run=False, rtol=None, atol=None, dims=None, python=None, runtime=None, resize=False)",
    "diagnose(a, b, *, inputs=None, samples=None, metric=None, dims=None, runtime=None, resize=False)",
    "example(name=None)",
    "explore(source, run=None, *, python=None, runtime=None, color=None, direction='TB')",
    "load(source, *, params=None, format=None, signature=None, inputs=None)",
    "report(source, path, *, run=None, elements=False, overwrite=False, color=None, direction='TB')",
    "record(*modules, limit=None, files=())",
    "runtimes()",
    "targets()",
]
MEMBERS = {
    "Model": [
        "format", "path", "tensors", "nodes", "edges", "inputs", "outputs", "graphs", "groups", "profile(inputs=None, *, runtime=None, dims=None)", "tensor(ref)", "find(pattern)",
        "input_index(name)", "output_index(name)", "constant(ref)", "read_run(path)", SAVE,
        "run(inputs=None, *, python=None, seed=0, dims=None, only=None, memory=None, runtime=None, overrides=None, disk=None)",
        "draw(focus=None, *, radius=2, expand=None, run=None, shapes=None, color=None, direction='TB')",
        "check(target=None, *, run=None, runtime=None)", "lookup(name, target, side='output')",
        "fix(target=None, *, choices=None, run=None, also=())", "rename(names=None, *, nodes=None)",
        "extract(outputs, inputs=None, *, run=None)",
    ],
    "Run": ["occurrences(ref)", "dequantized(ref)", "generated", "overridden", "runtime", "notes", "failures", "tensors", "groups", "stats", "nonfinite", "first_nonfinite()", SAVE],
    "Recording": ["calls", "notes", "model(call=0)", "run(call=0)", "inputs(call=0)", "outputs(call=0)"],
    "Repair": ["model", "changes", "unresolved", SAVE],
    "Comparison": ["tensors", "unmatched", "inputs", "outputs", "changes", "samples", "agrees", "outputs_agree", "first_divergence", "culprit", "fix()", "draw(focus=None, *, radius=2, expand=None, color=None, direction='TB')"],
    "Diagnosis": ["causes", "error", "is_estimate", "comparison", "remedy(*, nodes=None, error=None, size=None)", "reproducer(cause=0)"],
    "Remedy": ["exclude", "disable", "error", "size", "seconds", "actions", "model", "code"],
    "Reproducer": ["model", "inputs", "expected", "error", SAVE],
    "Runtime": ["name", "python", "options"],
    "Diagram": ["dot", "svg", SAVE],
    "Explorer": ["selection", "select(ref)", "value", "model", "run", "call"],
}  # fmt: skip
FIELDS = {
    "Tensor": "key node slot name dtype shape flat_index output_positions explanation",
    "Lookup": "index tensor shadowed explanation",
}
ERRORS = ["GraphLensError", "AmbiguousName", "UnknownName", "ValueUnavailable"]
COLUMNS = {
    "model.tensors": "key: node slot graph op node_name name dtype shape flat_index output_positions consumers aliases",
    "model.nodes": "node: graph kind op name scope file_index attrs module module_class source group",
    "model.edges": "None: key node slot consumer input_slot candidates name",
    "model.inputs": "position: key node slot name dtype shape signature_key has_default",
    "model.outputs": "position: key node slot name dtype shape signature_key candidates",
    "model.graphs": "graph: name parent role node",
    "model.check()": "None: rule severity name graph keys message fix",
    "model.fix().changes": "None: action graph key old new rule",
    "model.fix().unresolved": "id: rule severity message candidates",
    "run.stats": "key: min max mean std nan inf zeros size",
    "run.nonfinite": "key: role explanation",
    "run.failures": "node: op name message",
    "comparison.tensors": "None: key_a key_b matched_by op max_abs rel_l2 cosine diverges note growth scope worst_sample",
    "comparison.samples": "sample: agrees error shapes inputs_agree",
    "comparison.unmatched": "None: side key op",
    "comparison.inputs": "None: position_a position_b name_a name_b status",
    "comparison.outputs": "None: position_a position_b name_a name_b status",
    "comparison.changes": "None: change key_a key_b what name old new element rel_l2",
    "gl.diagnose(model, model).causes": "None: key name op scope kind error_alone share explanation",
    "gl.record().calls": "call: model runtime seconds shapes source error",
    "gl.runtimes()": "runtime: formats version options",
    "gl.targets()": "target: format lookup evidence summary",
}
COMMANDS = {
    "info": "model --params --signature",
    "table": "model which --format/-f --params --signature",
    "draw": "model --output/-o --focus --radius --expand --overwrite --params --signature",
    "check": "paths --target/-t --runtime --fail-on --json --params --signature",
    "targets": "--format/-f",
    "runtimes": "--format/-f",
    "lookup": "model name --target/-t --side --json --params --signature",
    "fix": "model --output/-o --target/-t --choose --also --overwrite --params --like --inputs --dim --python",
    "run": "model --inputs --output/-o --only --dim --seed --python --format/-f --overwrite --params --signature --runtime --overrides --disk",
    "compare": "a b --inputs --run --rtol --atol --dim --python --format/-f --output/-o --overwrite --params-a --params-b --signature-a --signature-b --runtime --sample --outputs-only --resize",
    "diagnose": "a b --inputs --sample --runtime --dim --resize --nodes --error --size --metric --format/-f --output/-o --reproducer --overwrite --params-a --params-b",
    "report": "model --output/-o --run --values --against --inputs --elements --dim --python --overwrite --params --signature --runtime",
    "lab": "model --params --signature",
}


def spelled(name, member):
    if not inspect.isfunction(member):
        return name
    parameters = [
        p.replace(annotation=p.empty) for p in inspect.signature(member).parameters.values() if p.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}"


def test_the_names_and_signatures():
    functions = [re.match(r"\w+", text)[0] for text in FUNCTIONS]
    assert sorted(gl.__all__) == sorted([*functions, *MEMBERS, *FIELDS, *ERRORS])
    assert [spelled(name, getattr(gl, name)) for name in functions] == FUNCTIONS
    assert all(issubclass(getattr(gl, name), gl.GraphLensError) for name in ERRORS)


@pytest.mark.parametrize("name", MEMBERS)
def test_the_members(name):
    owner = getattr(gl, name)
    own = {key: member for key, member in vars(owner).items() if key[0] != "_" and not hasattr(owner.__base__, key)}
    assert sorted(map(spelled, own, own.values())) == sorted(MEMBERS[name])


@pytest.mark.parametrize("name", FIELDS)
def test_the_fields(name):
    assert " ".join(field.name for field in dataclasses.fields(getattr(gl, name))) == FIELDS[name]


def test_the_columns():
    run = (model := gl.example("attention")).run()
    names = {"gl": gl, "model": model, "run": run, "comparison": gl.compare(run, run)}
    tables = {code: eval(code, names) for code in COLUMNS}
    assert {code: f"{table.index.name}: {' '.join(table.columns)}" for code, table in tables.items()} == COLUMNS


def test_the_commands_and_their_options():
    commands = typer.main.get_command(app).commands
    assert {name: " ".join("/".join(p.opts) for p in command.params) for name, command in commands.items()} == COMMANDS


def test_no_instance_has_a_public_attribute_by_accident():
    run = (model := gl.example("attention")).run()
    for instance in (model, run, model.fix(), model.draw(), gl.compare(run, run)):
        assert [name for name in vars(instance) if name[0] != "_"] == []


def test_importing_and_reading_load_no_framework():
    code = "import sys, graphlens as gl; assert 'pandas' not in sys.modules; gl.example('seven_outputs').check(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"onnx", "onnxruntime", "tensorboard", "ipywidgets", "torch"} & set(loaded)
