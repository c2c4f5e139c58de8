// The diagram. It highlights at once, and asks Python for whatever needs the model.

const DRAG_THRESHOLD = 4;
const DOUBLE_CLICK_MS = 500;
const OVERVIEW_CARDS = 20; // A picture of so few, some of them groups, is shown whole however small its frame is.
const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const HELP = "Drag to pan. Click, then scroll to zoom. Arrow keys and Enter pick.";

function renderCanvas({ model, el }) {
  el.innerHTML = `
    <div class="gl-frame" tabindex="0" role="application" aria-label="Model diagram. ${HELP}"><div class="gl-stage"></div></div>
    <div class="gl-status" aria-live="polite">${HELP}</div>
    <div class="gl-zoom">
      <button data-do="out" aria-label="Zoom out">&minus;</button><button data-do="in" aria-label="Zoom in">+</button>
      <button data-do="fit" title="Show the whole picture">Fit</button><button data-do="save" title="Download this picture as SVG">Save</button>
    </div>`;
  const [frame, stage, status] = [".gl-frame", ".gl-stage", ".gl-status"].map((name) => el.querySelector(name));
  const camera = new Camera(frame, stage);
  const all = (selector) => [...stage.querySelectorAll(selector)];
  const slotOf = (ref) => stage.querySelector(`.slot[data-ref="${ref}"]`);
  const titleOf = (element) => element?.querySelector("title")?.textContent.replace("\n", " \u00b7 ");
  const send = (action, value) => model.send({ action, value, revision: model.get("revision") });
  let shown = {};
  let toggled = null;
  let cursor = null;
  let firstClick = null;

  function highlight(ref) {
    all(".selected").forEach((element) => element.classList.remove("selected"));
    all(`:is(.slot, .edge, .stub, .result)[data-ref="${ref}"]`).forEach((element) => element.classList.add("selected"));
    status.textContent = titleOf(slotOf(ref)) ?? HELP;
  }

  // Returns true if it opened or closed a group.
  function activate(target) {
    const element = target.closest("[data-ref], [data-group]");
    if (!element) return;
    const { ref, group } = element.dataset;
    if (group) {
      // A cluster closes by its heading only: a click that just misses a slot must not fold the layer away.
      if (element.matches(".cluster") && target.matches("path, polygon")) return;
      toggled = { group, at: camera.locate(element) };
      send("toggle", group);
      return true;
    }
    highlight(ref);
    // If the kernel is busy, what the side panel shows belongs to the tensor picked before.
    el.closest(".gl-explorer")?.classList.toggle("gl-waiting", ref !== model.get("selected"));
    if (slotOf(ref) && element.matches(".stub")) camera.bring(slotOf(ref));
    send("pick", ref);
  }

  // Where the picture is cut at its sides, the card at which the flow starts must be in view.
  function resetCamera() {
    const isSideways = model.get("direction") === "LR";
    const isOverview = all(".group").length && all(".node, .group").length <= OVERVIEW_CARDS;
    camera.fit(isOverview ? 0 : Camera.READABLE, isSideways);
    const boxes = all(".node, .group").map((card) => camera.locate(card));
    const start = (box) => (isSideways ? box.left : box.top);
    const first = boxes.reduce((a, b) => (start(b) < start(a) ? b : a), boxes[0]);
    if (!first || (isSideways ? camera.y : camera.x) >= 0 || boxes.some((box) => start(box) < 120 && camera.sees(box))) return;
    if (isSideways) camera.pan(0, (frame.clientHeight - first.height) / 2 - first.y);
    else camera.pan((frame.clientWidth - first.width) / 2 - first.x, 0);
  }

  // Puts a group that was opened or closed back where it was on screen.
  function keepPlace({ group, at }) {
    const now = stage.querySelector(`.cluster[data-group="${group}"]`) ?? stage.querySelector(`[data-group="${group}"]`);
    if (!now) return resetCamera();
    const box = camera.locate(now);
    const inside = (middle, half, size) => Math.min(Math.max(middle, Math.min(half, size / 2)), Math.max(size - half, size / 2));
    const x = inside(at.x + at.width / 2, box.width / 2, frame.clientWidth);
    const y = Math.min(Math.max(at.y, 8), Math.max(frame.clientHeight - box.height - 8, frame.clientHeight / 3));
    camera.pan(x - box.x - box.width / 2, y - box.y);
  }

  function update() {
    if (!frame.clientWidth) return; // Not on screen yet: the resize observer calls again.
    const before = shown;
    shown = Object.fromEntries(["svg", "selected", "framing"].map((name) => [name, model.get(name)]));
    if (shown.svg !== before.svg) {
      const held = slotOf(shown.selected) && camera.locate(slotOf(shown.selected));
      stage.innerHTML = shown.svg;
      cursor = null;
      if (shown.framing === before.framing && toggled) keepPlace(toggled);
      else if (held && slotOf(shown.selected) && camera.sees(held)) {
        const now = camera.locate(slotOf(shown.selected));
        camera.pan(held.x - now.x, held.y - now.y);
      }
    }
    if (shown.framing !== before.framing) resetCamera();
    const moved = shown.selected !== before.selected || (!toggled && (shown.svg !== before.svg || shown.framing !== before.framing));
    if (moved && slotOf(shown.selected)) camera.bring(slotOf(shown.selected));
    if (moved || shown.svg !== before.svg) {
      toggled = null;
      highlight(shown.selected);
      el.closest(".gl-explorer")?.classList.remove("gl-waiting");
    }
  }

  function moveCursor([dx, dy]) {
    const stops = all(".slot, .group, .body, .stub, .more, .cluster > text");
    const from = cursor ?? slotOf(shown.selected);
    const middle = (element) => {
      const { x, y, width, height } = camera.locate(element);
      return [x + width / 2, y + height / 2];
    };
    const [x, y] = from ? middle(from) : [frame.clientWidth / 2 - dx * 1e5, -dy * 1e5];
    const cost = (stop) => {
      const [u, v] = middle(stop);
      const ahead = (u - x) * dx + (v - y) * dy;
      return ahead > 1 ? ahead + 2 * Math.abs((u - x) * dy + (v - y) * dx) : Infinity;
    };
    const next = stops.map((stop) => [cost(stop), stop]).sort((a, b) => a[0] - b[0])[0];
    if (!next || next[0] === Infinity) return;
    cursor?.classList.remove("cursor");
    cursor = next[1];
    cursor.classList.add("cursor");
    camera.bring(cursor);
    status.textContent = titleOf(cursor.closest("g"));
  }

  const commands = {
    in: () => camera.zoom(1.25),
    out: () => camera.zoom(0.8),
    fit: () => camera.fit(),
    save() {
      const href = URL.createObjectURL(new Blob([model.get("svg")], { type: "image/svg+xml" }));
      Object.assign(document.createElement("a"), { href, download: "diagram.svg" }).click();
      URL.revokeObjectURL(href);
    },
  };
  el.querySelector(".gl-zoom").addEventListener("click", ({ target }) => commands[target.dataset.do]?.());

  // The wheel zooms only after a click on the diagram, so scrolling the notebook past it is never caught.
  let engaged = false;
  let press = null;
  frame.addEventListener("pointerdown", ({ button, clientX, clientY, target }) => {
    engaged = true;
    press = button === 0 ? { x: clientX, y: clientY, target, dragged: false } : null;
  });
  frame.addEventListener("pointermove", ({ clientX, clientY, pointerId }) => {
    if (!press || (!press.dragged && Math.hypot(clientX - press.x, clientY - press.y) < DRAG_THRESHOLD)) return;
    frame.setPointerCapture(pointerId);
    camera.pan(clientX - press.x, clientY - press.y);
    press = { x: clientX, y: clientY, dragged: true };
  });
  frame.addEventListener("pointerup", ({ clientX: x, clientY: y, timeStamp }) => {
    // The second click of a double click would undo the first, or hit whatever the new picture has there.
    const isSecond = firstClick && timeStamp - firstClick.timeStamp < DOUBLE_CLICK_MS && Math.hypot(x - firstClick.x, y - firstClick.y) < DRAG_THRESHOLD;
    if (press && !press.dragged && !isSecond) firstClick = activate(press.target) ? { x, y, timeStamp } : null;
    press = null;
  });
  frame.addEventListener("pointerleave", () => ([engaged, press] = [false, null]));
  frame.addEventListener("wheel", (event) => {
    if (!engaged && !event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const { left, top } = frame.getBoundingClientRect();
    camera.zoom(Math.exp(-Math.max(Math.min(event.deltaY, 60), -60) / 300), event.clientX - left, event.clientY - top);
  }, { passive: false });
  frame.addEventListener("keydown", (event) => {
    const direction = DIRECTIONS[event.key];
    const command = commands[{ "+": "in", "=": "in", "-": "out", 0: "fit" }[event.key]];
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (direction && event.shiftKey) camera.pan(-60 * direction[0], -60 * direction[1]);
    else if (direction) moveCursor(direction);
    else if (command) command();
    else if ((event.key === "Enter" || event.key === " ") && cursor) activate(cursor);
    else return;
    event.preventDefault();
    event.stopPropagation();
  });

  for (const name of ["svg", "selected", "framing"]) model.on(`change:${name}`, update);
  // A frame that grows or shrinks a lot, as for the full window, is fitted anew. A notice must not move the picture.
  let fitted = null;
  const resized = new ResizeObserver(() => {
    const { clientWidth: width, clientHeight: height } = frame;
    if (!width) return;
    if (!fitted || Math.abs(width - fitted.width) > 40 || Math.abs(height - fitted.height) > 140) {
      fitted = { width, height };
      shown = { ...shown, framing: null };
    }
    update();
  });
  resized.observe(frame);
  showError(model, el);
  return () => resized.disconnect();
}
