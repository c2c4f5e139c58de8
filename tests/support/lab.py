"""A Jupyter server on loopback, and a notebook open in Chromium."""

import ast
import json
import os
import secrets
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress

import nbformat
import psutil
from jupyter_client import BlockingKernelClient

CHROMIUM_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},
    "@jupyterlab/docmanager-extension/plugin": {"autosave": False},
}
# A page that connects late can miss the kernel's last status, so it asks for another.
IS_IDLE = """() => {
    const kernel = window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel;
    if (kernel?.connectionStatus === "connected" && kernel.status !== "idle") kernel.requestKernelInfo();
    return kernel?.status === "idle";
}"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def stop(process):
    """End a process, and those that it started."""
    started = psutil.Process(process.pid).children(recursive=True)
    process.terminate()
    process.wait(30)
    for child in psutil.wait_procs(started, 5)[1]:
        with suppress(psutil.NoSuchProcess):  # It may have ended by itself just now.
            child.kill()


def write_notebook(path, *cells):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, path)


class Server:
    def __init__(self, folder, module="jupyterlab", arguments=("--LabApp.expose_app_in_browser=True",), command=()):
        self.folder, self.token = folder, secrets.token_hex(8)
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        for name, values in SETTINGS.items():
            path = folder / "settings" / f"{name}.jupyterlab-settings"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(values))
        homes = {
            "JUPYTERLAB_SETTINGS_DIR": "settings",
            "JUPYTERLAB_WORKSPACES_DIR": "spaces",
            "JUPYTER_RUNTIME_DIR": "rt",
        }
        options = [
            "--no-browser",
            "--allow-root",
            "--ip=127.0.0.1",
            f"--port={port}",
            "--LabApp.extension_manager=readonly",
        ]
        with (folder / "server.log").open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", module, *command, *options, f"--IdentityProvider.token={self.token}", *arguments],
                cwd=folder, env=os.environ | {name: str(folder / sub) for name, sub in homes.items()}, stdout=log, stderr=log,
            )  # fmt: skip
        until(self._answers, 90)

    def _answers(self):
        try:
            return self.api("status")
        except OSError:
            return False

    def api(self, path, method="GET"):
        request = urllib.request.Request(f"{self.url}/api/{path}?token={self.token}", method=method)
        with urllib.request.urlopen(request, timeout=30) as response:
            return json.loads(response.read() or "null")

    def stop(self):
        stop(self.process)


class Notebook:
    def __init__(self, server, page, cells, route="lab/workspaces/{name}/tree/{name}.ipynb"):
        self.page, name = page, secrets.token_hex(4)
        write_notebook(server.folder / f"{name}.ipynb", *cells)
        page.goto(f"{server.url}/{route.format(name=name)}?token={server.token}")
        page.wait_for_function(IS_IDLE, timeout=90_000, polling=250)
        self.session = next(session for session in server.api("sessions") if session["path"] == f"{name}.ipynb")
        self.kernel = BlockingKernelClient()
        self.kernel.load_connection_file(str(server.folder / "rt" / f"kernel-{self.session['kernel']['id']}.json"))
        self.kernel.start_channels(iopub=False, stdin=False, hb=False, control=False)
        if page.locator("#filebrowser").is_visible():
            self.command("application:toggle-left-area")

    def command(self, name, **arguments):
        self.page.evaluate("([name, args]) => jupyterapp.commands.execute(name, args).then(() => 0)", [name, arguments])

    def run_all(self):
        self.command("notebook:run-all-cells")

    def python(self, expression):
        """The value of an expression in the notebook's kernel. It must print as a Python literal."""
        wanted = {"it": f"repr({expression})"}
        reply = self.kernel.execute("", user_expressions=wanted, silent=True, reply=True, timeout=60)
        result = reply["content"]["user_expressions"]["it"]
        assert result["status"] == "ok", f"{result['ename']}: {result['evalue']}"
        return ast.literal_eval(ast.literal_eval(result["data"]["text/plain"]))

    def holds(self, expression):
        """Clicks and this question reach the kernel by different ways, so wait for the click."""
        until(lambda: self.python(f"bool({expression})"), 30, expression)


@contextmanager
def open_notebook(server, browser, *cells, run=True, size=(1400, 1000), **options):
    page = browser.new_page(viewport=dict(zip(("width", "height"), size, strict=True)))
    page.set_default_timeout(30_000)
    notebook = Notebook(server, page, cells, **options)
    try:
        if run:
            notebook.run_all()
        yield notebook
    finally:
        notebook.kernel.stop_channels()
        page.close()
        server.api(f"sessions/{notebook.session['id']}", "DELETE")


def until(condition, seconds, what="the condition"):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"{what} did not come true in {seconds} s"
        time.sleep(0.05)
