"""What a user waits for in Chromium. Our clocks stop two frames after the element is there, and Netron's at once."""

import shutil
import time
from contextlib import contextmanager
from statistics import median

import netron
from playwright.sync_api import sync_playwright

from in_process import ROUNDS
from lab import CHROMIUM_FLAGS, Server, open_notebook
from needs import hub_model, program

CLICKS = 20
PAINTED = """async (test) => {
    while (!test()) await new Promise((resume) => setTimeout(resume, 2));
    await new Promise((resume) => requestAnimationFrame(() => requestAnimationFrame(resume)));
    return performance.now() / 1000;
}"""
WARM = "import graphlens as gl, numpy as np\ngl.explore(gl.example('attention'))"
ECHO = """
import anywidget, traitlets
class Echo(anywidget.AnyWidget):
    _esm = '''export default { render({ model, el }) {
        el.innerHTML = "<button id=echo>0</button>";
        el.onclick = () => model.send({});
        model.on("change:count", () => el.firstChild.textContent = model.get("count"));
    } }'''
    count = traitlets.Int().tag(sync=True)
echo = Echo()
echo.on_msg(lambda *_: setattr(echo, "count", echo.count + 1))
echo"""
WIDE = """
import onnx
model = gl.load(onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 18]> g (float[%d,1024] x) => (y) { t = Sin(x) y = Neg(t) }'))
gl.explore(model, model.run())"""


@contextmanager
def session(folder):
    server = Server(folder)
    try:
        with sync_playwright() as playwright:
            yield server, playwright.chromium.launch(executable_path=program("chromium"), args=CHROMIUM_FLAGS)
    finally:
        server.stop()


def ours(server, browser, path):
    with open_notebook(server, browser, WARM, f"gl.explore({str(path)!r})", run=False) as notebook:
        notebook.command("notebook:run-cell")
        notebook.page.wait_for_selector(".gl-stage .slot")
        notebook.command("notebook:clear-cell-output")
        notebook.command("notebook:move-cursor-down")
        notebook.page.wait_for_timeout(1000)
        return notebook.page.evaluate(f"""async () => {{
            const start = performance.now() / 1000;
            jupyterapp.commands.execute("notebook:run-cell");
            return await ({PAINTED})(() => document.querySelector(".gl-stage .group")) - start;
        }}""")


def netrons(browser, path):
    address = netron.start(str(path), address=("127.0.0.1", 0), browse=False)
    url, page = f"http://127.0.0.1:{address[1]}/", browser.new_page(viewport={"width": 1400, "height": 1000})
    page.route("**/*", lambda route: route.continue_() if route.request.url.startswith(url) else route.abort())
    page.context.add_cookies([{"name": "consent", "value": "1", "url": url}])  # As for a returning user.
    try:
        start = time.perf_counter()  # Netron's page forbids evaluating scripts, so this clock runs outside it.
        page.goto(url)
        page.wait_for_selector("body.default:not(.spinner) .graph-node", state="attached", timeout=120_000)
        return time.perf_counter() - start
    finally:
        page.close()
        netron.stop(address)


def first_picture(folder):
    with session(folder) as (server, browser):
        for name, target in (("minilm", 1 / 3), ("kokoro", 0.1), ("piper", 0.1)):
            path = shutil.copy(hub_model(name), folder / f"{name}.onnx")
            rounds = [(ours(server, browser, path), netrons(browser, path)) for _ in range(ROUNDS)]
            yield (
                f"Cell to painted explorer on {name}, against Netron",
                *map(median, zip(*rounds, strict=True)),
                "s",
                target,
            )


def clicking(folder):
    def milliseconds(page, selector, test):
        return 1000 * page.evaluate(f"""async () => {{
            const [element, start] = [document.querySelector('{selector}'), performance.now() / 1000];
            for (const kind of ["pointerdown", "pointerup", "click"]) element.dispatchEvent(new PointerEvent(kind, {{ bubbles: true }}));
            return await ({PAINTED})(() => {test}) - start;
        }}""")

    with session(folder) as (server, browser):
        for size, rows in (("a small", 4), ("a 100 MB", 24_414)):
            with open_notebook(server, browser, ECHO, "import graphlens as gl" + WIDE % rows) as notebook:
                page, rounds = notebook.page, []
                page.wait_for_selector(".gl-stage .slot", timeout=120_000)
                for click in range(CLICKS + 2):
                    key = "ty"[click % 2]
                    shown = f"document.querySelector('.gl-value pre')?.textContent === 'run[\"{key}\"]'"
                    value = milliseconds(page, f'.slot[data-key="{key}"]', shown)
                    page.wait_for_timeout(100)
                    rounds.append((value, milliseconds(page, "#echo", f"echo.textContent === '{click + 1}'")))
                    page.wait_for_timeout(100)
            yield (
                f"Click to value of {size} tensor, against an empty anywidget",
                *map(median, zip(*rounds[2:], strict=True)),
                "ms",
                3,
            )


BENCHMARKS = [first_picture, clicking]
