import csv
import io
import json
import shutil
import signal
import subprocess
import sys

import nbformat
import numpy as np
import onnx
import psutil
import pytest

import graphlens as gl
from graphlens.cli.main import main
from graphlens.cli.notebook import notebook_for
from lab import until
from samples import DATA, floats, onnx_fixture, parse, run_directly, same

SEVEN = DATA / "tvm/seven_reshape_nop/v0.9/graph.json"
BROKEN, ATTENTION = gl.example("broken").path, gl.example("attention").path


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["graphlens", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, *capsys.readouterr()

    return call


def test_as_a_module_with_plain_output_when_piped():
    result = subprocess.run([sys.executable, "-m", "graphlens", "check", SEVEN], capture_output=True, text=True)
    assert result.returncode == 1 and "warning dup_output_name" in result.stdout and "\x1b" not in result.stdout


def test_info_table_draw_and_lookup(cli, tmp_path):
    assert "output 6   reshape_nop:6: float32 [2, 2]" in cli("info", SEVEN)[1]
    assert [row["node"] for row in json.loads(cli("table", SEVEN, "outputs", "-f", "json")[1])] == [2, 3, 4, 5, 6, 7, 8]
    assert cli("table", SEVEN)[1].splitlines()[1].split()[:5] == ["x", "0", "0", "0", "Input"]
    assert (
        cli("draw", SEVEN, "-o", "d.svg", "--focus", "x")[0] == 0 and 'data-key="x"' in (tmp_path / "d.svg").read_text()
    )
    assert json.loads(cli("lookup", SEVEN, "reshape_nop", "-t", "tvm-0.9", "--json")[1])["index"] == 6


def test_names_stay_text_in_a_terminal_and_a_spreadsheet(cli):
    proto = parse("g (float[1] x) => (float[1] y) { t = Neg(x) t = Neg(t) y = Neg(t) }")
    for node in proto.graph.node:
        node.name = "=cmd|'/c calc'!A0\x1b[2J\n"
    onnx.save(proto, "m.onnx")
    rows = list(csv.DictReader(io.StringIO(cli("table", "m.onnx", "-f", "csv")[1])))
    assert rows[1]["node_name"] == "'=cmd|'/c calc'!A0\\x1b[2J\\n"
    assert all("\x1b" not in "".join(cli(command, "m.onnx")[1:]) for command in ("table", "check", "fix", "run"))


def test_check_suits_ci(cli, tmp_path):
    (tmp_path / "zoo/inner").mkdir(parents=True)
    (tmp_path / "zoo/notes.json").write_text("{ not json")
    shutil.copy(onnx_fixture("sanitised_clash_a"), "zoo/inner/no_extension")
    assert cli("check", "zoo")[:2] == (0, "1 file: 0 errors, 0 warnings, 0 notes\n")
    assert cli("check", "zoo", "-t", "coreml")[0] == 1
    assert cli("check", "zoo", "-t", "coreml", "--fail-on", "error")[0] == 0
    (tmp_path / "zoo/empty.ONNX").touch()
    code, out, _ = cli("check", "zoo", BROKEN, "--json")
    assert code == 2 and [(bool(r["error"]), len(r["findings"])) for r in json.loads(out)] == [
        (True, 0),
        (False, 0),
        (False, 4),
    ]


def test_check_takes_only_the_models_from_the_folders_that_frameworks_write(cli, tmp_path):
    shutil.copytree(DATA / "tensorflow/saved_model/model", "zoo/saved")
    shutil.copytree(DATA / "mxnet/gluon_convnet", "zoo/gluon")
    shutil.copy("zoo/gluon/model-0000.params", "zoo/gluon/model-0001.params")
    onnx.save_tensor(onnx.helper.make_tensor("ids", onnx.TensorProto.INT64, [2], [5, 6]), "zoo/input_0.pb")
    (tmp_path / "zoo/saved/fingerprint.pb").write_bytes(b"\x08\xff\xff\x03\x10\x07\x3a\x04uuid")
    assert cli("check", "zoo")[:2] == (0, "2 files: 0 errors, 0 warnings, 0 notes\n")
    symbol = "zoo/gluon/model-symbol.json"
    assert "as --params." in cli("info", symbol)[2]
    epochs = ["--params-a", "zoo/gluon/model-0000.params", "--params-b", "zoo/gluon/model-0001.params"]
    assert "no difference" in cli("compare", symbol, symbol, *epochs)[1]


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["run", ATTENTION, "-o", ATTENTION], "pass --overwrite."),
        (["compare", ATTENTION, ATTENTION], "pass --run or --inputs."),
        (["check", BROKEN], "graphlens fix --choose."),
        (["check", gl.example("shuffled_outputs").path], "graphlens fix --also signature_order."),
        (["check", SEVEN, "-t", "tvm-0.16"], "which graphlens targets describes"),
        (["lookup", SEVEN, "x", "-t", "coreml"], "graphlens check -t coreml "),
        (["run", DATA / "mxnet/gluon_convnet/model-symbol.json"], "with --inputs."),
        (["run", ATTENTION, "--python", "none"], "Pass --python the path"),
        (["run", ATTENTION, "--only", "a focus= b"], "'a focus= b'"),
        (["targets"], "TVM 0.12 to 0.19"),
        (["--version"], gl.__version__),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_advice_is_in_a_shell_s_terms(cli, arguments, advice):
    assert advice in "".join(cli(*arguments)[1:])


def test_a_comparison_that_could_not_see_the_outputs_fails(cli):
    onnx.save(parse("g (float[2] x) => (float[2] y) { y = local.Mystery(x) }"), "a.onnx")
    onnx.save(parse("g (float[2] x) => (float[2] y) { y = Neg(x) }"), "b.onnx")
    assert cli("compare", "a.onnx", "b.onnx", "--run")[0] == 1
    assert cli("compare", "a.onnx", "b.onnx")[0] == 0


def test_comparing_on_samples_by_outputs_and_against_recorded_values(cli):
    text = "g (float[2] x) => (float[2] y) <float k = {%d}> { t = Mul(x, k) y = Relu(t) }"
    onnx.save(parse(text % 1), "a.onnx")
    onnx.save(parse(text % 2), "b.onnx")
    np.savez("negative.npz", x=floats(-1, -2))
    np.savez("positive.npz", x=floats(1, 2))
    np.savez("values.npz", x=floats(1, 2), y=floats(1, 3))
    by_outputs = ["compare", "a.onnx", "b.onnx", "--outputs-only", "--sample", "negative.npz"]
    assert cli(*by_outputs)[0] == 0
    code, out, _ = cli(*by_outputs, "--sample", "positive.npz")
    assert code == 1 and "2 samples (the worst is 1)" in out
    code, out, _ = cli("compare", "a.onnx", "values.npz")
    assert code == 1 and "culprit: 'y'" in out


def test_a_notebook_is_used_again_only_for_the_same_load(cli):
    first = notebook_for(SEVEN, None, None)
    assert notebook_for(SEVEN, None, None) == first != notebook_for(SEVEN, SEVEN.with_suffix(".params"), None)


def test_fix_asks_and_then_saves(cli, tmp_path):
    code, out, err = cli("fix", BROKEN, "-o", "fixed.onnx")
    assert code == 1 and "'node 7 input 1'" in out and "--choose" in err and not list(tmp_path.iterdir())
    assert cli("fix", BROKEN, "-o", "fixed.onnx", "--choose", "node 7 input 1=squash:0")[0] == 0
    same(run_directly("fixed.onnx", [floats(0, 0, 0, 0)])[0], floats(0, 0, 0, 0))


def test_run_compare_and_report(cli, tmp_path):
    for name, op in (("a", "Abs"), ("b", "Sqrt")):
        onnx.save(parse(f"g (float[n] x) => (float[n] y) {{ y = {op}(x) }}"), f"{name}.onnx")
    np.savez("in.npz", x=floats(-4, 9))
    code, out, err = cli("run", "b.onnx", "--inputs", "in.npz", "-o", "b.glrun", "-f", "json")
    assert (code, json.loads(out)[1]["max"], json.loads(out)[1]["nan"]) == (0, 3, 1) and "First NaN or Inf: 'y'" in err
    assert cli("compare", "a.onnx", "a.onnx", "--run", "--dim", "n=3")[0] == 0
    code, out, _ = cli("compare", "a.onnx", "b.onnx", "--inputs", "in.npz")
    assert code == 1 and "culprit: 'y'" in out
    assert cli("report", "b.onnx", "-o", "page.html", "--values", "b.glrun", "--against", "a.onnx")[0] == 0
    assert "First divergence" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    "arguments",
    [
        ["info", "missing.onnx"],
        ["table", SEVEN, "nothing"],
        ["draw", SEVEN, "-o", "d.svg", "--focus", "reshape_nop"],
        ["draw", SEVEN, "-o", "no/such/folder.svg"],
        ["check", SEVEN, "-t", "nothing"],
        ["check", "."],
        ["fix", BROKEN, "--choose", "nonsense"],
        ["run", ATTENTION, "--dim", "tokens=many"],
        ["run", ATTENTION, "--inputs", SEVEN],
        ["run", SEVEN],
        ["lab", "missing.onnx"],
    ],
)
def test_a_mistake_gets_a_message_and_exit_code_2(cli, arguments):
    code, _, err = cli(*arguments)
    assert code == 2 and err.strip() and "Traceback" not in err


@pytest.mark.skipif(sys.platform == "win32", reason="stops JupyterLab with a POSIX signal")
def test_lab_opens_a_notebook_that_loads_the_model(tmp_path):
    model = shutil.copy(ATTENTION, tmp_path / "it's é.onnx")
    (tmp_path / "it's é.ipynb").write_text("someone's work")
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--LabApp.extension_manager=readonly"]
    with (
        (tmp_path / "log").open("w") as log,
        psutil.Popen([sys.executable, "-m", "graphlens", "lab", model, *options], cwd=tmp_path, stderr=log) as lab,
    ):
        try:
            until(lambda: "is running at" in (tmp_path / "log").read_text(), 90)
        finally:
            for server in lab.children():
                server.send_signal(signal.SIGTERM)
    namespace = {}
    exec(nbformat.read(tmp_path / "it's é-1.ipynb", 4).cells[0].source, namespace)
    assert namespace["model"].path == model and (tmp_path / "it's é.ipynb").read_text() == "someone's work"


def test_a_runtime_with_options_and_overrides(cli):
    onnx.save(parse("g (float[2] x) => (float[2] y) { t = Neg(x) y = Abs(t) }"), "m.onnx")
    np.savez("t.npz", t=floats(-3, 4))
    assert (
        cli(
            "run", "m.onnx", "--runtime", "onnxruntime:optimize=all,threads=1", "--overrides", "t.npz", "-o", "r.glrun"
        )[0]
        == 0
    )
    run = gl.load("m.onnx").read_run("r.glrun")
    same(run["y"], floats(3, 4))
    assert "optimize='all', threads=1" in run.runtime and [tensor.key for tensor in run.overridden] == ["t"]
    code, out, _ = cli(
        "compare", "m.onnx", "m.onnx", "--run", "--runtime", "onnxruntime", "--runtime", "onnx-reference"
    )
    assert code == 0 and "reference" in out
    code, _, error = cli("run", "m.onnx", "--runtime", "onnxruntime:optimise=all")
    assert code == 2 and "no option 'optimise'" in error
    assert "openvino" in cli("runtimes")[1]
