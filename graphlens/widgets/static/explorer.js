// The explorer's frame. It lays out the components, and gives each its own share of the one widget model.

const LEAST_HEIGHT = 360;
const GLIMPSE = 90; // How much of a value's picture counts as being in view.
const ENDED = ["restarting", "autorestarting", "terminating", "dead"];

function renderExplorer({ model, el }) {
  el.innerHTML = `
    <div class="gl-explorer" tabindex="-1" data-lm-suppress-shortcuts="true">
      <div class="gl-header"><div class="gl-component gl-window"><button aria-label="Full window" title="Fill the window (Esc leaves)" aria-pressed="false">
        <svg viewBox="0 0 12 12" width="12" height="12" fill="none" stroke="currentColor" stroke-width="1.4"><path d="M1 4.5V1h3.5M7.5 1H11v3.5M11 7.5V11H7.5M4.5 11H1V7.5"/></svg>
      </button></div></div>
      <div class="gl-notices">
        <div class="gl-banner gl-error" role="alert" hidden>Disconnected: the kernel was restarted or shut down. Run the cell again.</div>
      </div>
      <div class="gl-body">
        <div class="gl-main"></div>
        <div class="gl-side"><div class="gl-strip"></div><div class="gl-details"></div></div>
      </div>
      <div class="gl-footer"></div>
    </div>`;
  el.classList.add("gl-host");
  const root = el.firstElementChild;
  const windowButton = root.querySelector(".gl-window button");
  const renderers = { canvas: renderCanvas, value: renderValue, inputs: renderInputs, calls: renderCalls };
  const releases = [followTheme(root), fitBox(el), followKernel(model, root), revealPicks(model, root)];

  const shareOf = (kind) => ({
    get: (name) => model.get(name === "revision" ? name : `${kind}_${name}`),
    on(event, listener) {
      const name = event.replace(":", `:${kind}_`);
      model.on(name, listener);
      releases.push(() => model.off(name, listener));
    },
    send: (message) => model.send({ ...message, kind }),
  });
  for (const [region, kinds] of Object.entries(model.get("regions"))) {
    const parts = kinds.map((kind) => Object.assign(document.createElement("div"), { className: `gl-component gl-${kind}` }));
    root.querySelector(`.gl-${region}`).prepend(...parts);
    parts.forEach((part, at) => releases.push((renderers[kinds[at]] ?? renderPanel)({ model: shareOf(kinds[at]), el: part })));
  }

  // A popover lies above the page however its cell is clipped or transformed. In a frame, as in VS Code and Colab, it
  // would only fill that frame, so there the explorer takes the screen, if the frame may.
  const isFramed = window.top !== window;
  el.classList.toggle("gl-framed", isFramed);
  windowButton.hidden = isFramed ? !document.fullscreenEnabled : !root.showPopover;
  function fillWindow(fill) {
    if (isFramed) return void (fill ? root.requestFullscreen() : document.exitFullscreen());
    root.popover = fill ? "manual" : null;
    if (fill) root.showPopover();
    windowButton.setAttribute("aria-pressed", fill);
  }
  const isFull = () => windowButton.getAttribute("aria-pressed") === "true";
  root.addEventListener("fullscreenchange", () => windowButton.setAttribute("aria-pressed", root.matches(":fullscreen")));
  windowButton.addEventListener("click", () => fillWindow(!isFull()));

  root.addEventListener("keydown", (event) => {
    const { key, altKey, target } = event;
    const isTyping = target.matches("input, select");
    const steps = altKey && !isTyping && { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (steps) shareOf("history").send({ action: "travel", value: steps, revision: model.get("revision") });
    else if (key === "/" && !isTyping) root.querySelector(".gl-picker input").focus();
    else if (key === "Escape" && isTyping) root.focus({ preventScroll: true });
    else if (key === "Escape" && isFull()) fillWindow(false);
    else return;
    event.preventDefault();
    event.stopPropagation();
  });
  return () => releases.forEach((release) => release?.());
}

// Some front ends, such as marimo's editor, scroll an output that exceeds a height. The explorer then keeps within it.
function fitBox(host) {
  const attached = new ResizeObserver(() => {
    host.style.maxHeight = "";
    for (let box = host; (box = box.parentElement ?? box.getRootNode().host); ) {
      if (!getComputedStyle(box).maxHeight.endsWith("px")) continue;
      const excess = box.scrollHeight - box.clientHeight;
      if (excess > 0 && host.offsetHeight > 0.9 * box.clientHeight) host.style.maxHeight = `${Math.max(host.offsetHeight - excess, LEAST_HEIGHT)}px`;
      break;
    }
  });
  attached.observe(host);
  return () => attached.disconnect();
}

// Jupyter leaves a widget on screen when its kernel ends, and tells it nothing. marimo removes it, and has no manager.
function followKernel(model, root) {
  const kernel = model.widget_manager?.kernel;
  if (!kernel?.statusChanged) return;
  const disconnect = () => {
    root.classList.add("gl-disconnected");
    root.querySelector(".gl-notices > [role=alert]").hidden = false;
    for (const part of root.querySelectorAll(".gl-header > :not(.gl-window), .gl-calls, .gl-path, .gl-strip, .gl-details > *")) part.inert = true;
  };
  const onStatus = (_, status) => ENDED.includes(status) && disconnect();
  kernel.statusChanged.connect(onStatus);
  kernel.disposed.connect(disconnect);
  return () => {
    kernel.statusChanged.disconnect(onStatus);
    kernel.disposed.disconnect(disconnect);
  };
}

// Scrolls the side panel to a tab that is opened, and to a picked tensor unless its name and value are in view.
function revealPicks(model, root) {
  const details = root.querySelector(".gl-details");
  root.querySelector(".gl-strip").addEventListener("click", () => (details.scrollTop = 0));
  let revision = model.get("revision");
  const reveal = () => {
    const [inspector, value] = [".gl-inspector", ".gl-value"].map((name) => details.querySelector(name).getBoundingClientRect());
    const frame = details.getBoundingClientRect();
    const figure = details.querySelector(".gl-figure")?.getBoundingClientRect() ?? value;
    const isBrowsing = details.querySelector(":is(.gl-table, .gl-outputs):is(:hover, :focus-within)"); // Its rows must stay put.
    if (isBrowsing && inspector.top + GLIMPSE <= frame.bottom) return;
    const isInView = inspector.top >= frame.top && figure.top + Math.min(figure.height, GLIMPSE) <= frame.bottom;
    if (inspector.height && !isInView) details.scrollTop += Math.min(inspector.top - frame.top, Math.max(figure.bottom - frame.bottom, 0));
  };
  // A repair also changes the selection, and its buttons are to stay where they are. The picture follows by a frame.
  const onPick = () => requestAnimationFrame(() => revision === model.get("revision") && requestAnimationFrame(reveal));
  const onRevision = () => requestAnimationFrame(() => requestAnimationFrame(() => (revision = model.get("revision"))));
  model.on("change:canvas_selected", onPick);
  model.on("change:revision", onRevision);
  return () => {
    model.off("change:canvas_selected", onPick);
    model.off("change:revision", onRevision);
  };
}
