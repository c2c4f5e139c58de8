"""What a user waits for in Chromium. Our clocks stop two frames after the element is there, and Netron's at once."""

import shutil
import time
from contextlib import contextmanager

import netron
from playwright.sync_api import sync_playwright

import synthetic
from lab import CHROMIUM_FLAGS, Server, open_notebook
from measure import ROUNDS, medians
from needs import hub_model, program

CLICKS = 20
REAL_MODELS = ("minilm", "kokoro", "piper")
PAINTED = """async (test) => {
    for (const limit = performance.now() + 60000; !test(); await new Promise((resume) => setTimeout(resume, 2))) {
        if (performance.now() > limit) throw new Error(`${test} did not come true`);
    }
    await new Promise((resume) => requestAnimationFrame(() => requestAnimationFrame(resume)));
    return performance.now() / 1000;
}"""
IMPORTS = "import pandas, onnx, anywidget, traitlets"
PICTURE = "document.querySelector('.gl-stage .group')"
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
run = model.run()
gl.explore(model, run)"""


@contextmanager
def session(folder):
    server = Server(folder)
    try:
        with sync_playwright() as playwright:
            yield server, playwright.chromium.launch(executable_path=program("chromium"), args=CHROMIUM_FLAGS)
    finally:
        server.stop()


@contextmanager
def painted(server, browser, cell, test, before=IMPORTS):
    """In a new kernel, run `before` and then `cell`. Gives the page, and the seconds until `test` held there."""
    with open_notebook(server, browser, before, cell, run=False) as notebook:
        notebook.command("notebook:run-cell-and-select-next")
        notebook.page.wait_for_timeout(1000)
        yield notebook.page, timed(notebook.page, 'jupyterapp.commands.execute("notebook:run-cell")', test)


def timed(page, action, test):
    """The seconds from an action until a test holds, both in JavaScript."""
    return page.evaluate(f"""async () => {{
        const start = performance.now() / 1000;
        {action};
        return await ({PAINTED})(() => {test}) - start;
    }}""")


def clicked(page, selector, test):
    """The milliseconds from a click until a test holds."""
    action = f"""const element = document.querySelector('{selector}');
        const {{ right, bottom }} = element.getBoundingClientRect(); // Two clicks at one place are a double click.
        const where = {{ bubbles: true, clientX: right, clientY: bottom }};
        for (const kind of ["pointerdown", "pointerup", "click"]) element.dispatchEvent(new PointerEvent(kind, where))"""
    return 1000 * timed(page, action, test)


def exploring(path):
    return f"import graphlens as gl\ngl.explore({str(path)!r})"


def seconds_to_paint(*arguments):
    with painted(*arguments) as (_, seconds):
        return seconds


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


def cell_to_paint(folder):
    with session(folder) as (server, browser):
        for name in REAL_MODELS:
            cells = (exploring(hub_model(name)), PICTURE), (ECHO, "document.querySelector('#echo')")
            rounds = [
                [seconds_to_paint(server, browser, *cell) for cell in cells] for _ in range(1 + ROUNDS)
            ]  # The first compiles.
            work = f"Cell to painted explorer in a new kernel on {name}, against an empty anywidget"
            yield work, *medians(rounds[1:]), "s", 2


def against_netron(folder):
    with session(folder) as (server, browser):
        for name, target in zip(REAL_MODELS, (1 / 3, 0.1, 0.1), strict=True):
            path = shutil.copy(hub_model(name), folder / f"{name}.onnx")
            rounds = [
                (seconds_to_paint(server, browser, exploring(path), PICTURE), netrons(browser, path))
                for _ in range(ROUNDS)
            ]
            yield f"Cell to painted explorer in a new kernel on {name}, against Netron", *medians(rounds), "s", target


def first_clicks(folder):
    """Half a second after the picture, when a large model is still being checked in the background."""

    def actions(page):
        page.wait_for_timeout(500)
        # The group comes first, while the Model tab is open and has to describe it.
        page.evaluate("window.before = document.querySelector('.gl-stage svg')")
        toggle = clicked(page, ".gl-stage .group", "!window.before.isConnected")
        pick = clicked(page, ".gl-stage .slot[data-ref]", "document.querySelector('.gl-inspector')?.textContent.trim()")
        typing = """const box = document.querySelector(".gl-picker input");
            box.value = "add";
            box.dispatchEvent(new Event("input", { bubbles: true }))"""
        return toggle, pick, 1000 * timed(page, typing, "document.querySelector('.gl-results [role=option]')")

    with session(folder) as (server, browser):
        for name, path in (("piper", hub_model("piper")), ("200,000 nodes", synthetic.blocks(folder, 200_000))):
            rounds = []
            for _ in range(ROUNDS):
                with painted(server, browser, exploring(path), PICTURE) as (page, _):
                    ours = actions(page)
                with painted(server, browser, ECHO, "document.querySelector('#echo')") as (page, _):
                    page.wait_for_timeout(500)
                    rounds.append((*ours, clicked(page, "#echo", "echo.textContent === '1'")))
            *ours, peer = medians(rounds)
            for action, figure, target in zip(
                ("click on a group", "click on a tensor", "search"), ours, (10, 3, 10), strict=True
            ):
                yield f"First {action}, on {name}, against a click on an empty anywidget", figure, peer, "ms", target


def clicking(folder):
    with session(folder) as (server, browser):
        for size, rows in (("a small", 4), ("a 100 MB", 24_414)):
            with open_notebook(server, browser, ECHO, "import graphlens as gl" + WIDE % rows) as notebook:
                page, rounds = notebook.page, []
                page.wait_for_selector(".gl-stage .slot", timeout=120_000)
                for click in range(CLICKS + 2):
                    key = "ty"[click % 2]
                    shown = f"document.querySelector('.gl-value .gl-code pre')?.textContent === 'run[\"{key}\"]'"
                    value = clicked(page, f'.slot[data-key="{key}"]', shown)
                    page.wait_for_timeout(100)
                    rounds.append((value, clicked(page, "#echo", f"echo.textContent === '{click + 1}'")))
                    page.wait_for_timeout(100)
            yield (
                f"Click to value of {size} tensor, against an empty anywidget",
                *medians(rounds[2:]),
                "ms",
                3,
            )


BENCHMARKS = [cell_to_paint, against_netron, first_clicks, clicking]
