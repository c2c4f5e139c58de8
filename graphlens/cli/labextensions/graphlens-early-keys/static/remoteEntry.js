// JupyterLab drops a Shift+Enter that comes before the notebook has its kernel. This holds the key until then.
// Only `graphlens lab` loads it. It has the form of a prebuilt extension, and is small enough to need no bundler.
(() => {
  let isPressed = false;
  function hold(event) {
    if (event.key !== "Enter" || !event.shiftKey || event.target.closest(".jp-FileEditor, .jp-CodeConsole, .jp-Terminal, .jp-Dialog")) return;
    isPressed = true;
    event.preventDefault();
    event.stopImmediatePropagation();
  }
  addEventListener("keydown", hold, true);

  async function release(app) {
    await app.restored;
    // The notebook named in the address may open only after the rest of the workspace.
    for (let waited = 0; waited < 60_000 && !app.shell.currentWidget?.sessionContext?.isReady; waited += 100) {
      await new Promise((resolve) => setTimeout(resolve, 100));
    }
    removeEventListener("keydown", hold, true);
    if (isPressed) app.commands.execute("notebook:run-cell-and-select-next");
  }

  const plugin = { id: "graphlens-early-keys:plugin", autoStart: true, activate: (app) => void release(app) };
  (window._JUPYTERLAB ??= {})["graphlens-early-keys"] = { init() {}, get: async () => () => ({ __esModule: true, default: plugin }) };
})();
