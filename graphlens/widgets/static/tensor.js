// The panel that shows a tensor's value. It draws the picture, and reads out the element under the pointer or the keys.

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

function themeOf(el) {
  const style = getComputedStyle(el);
  const colours = ["text", "muted", "line", "accent"].map((name) => [name, style.getPropertyValue(`--gl-${name}`)]);
  return { ...Object.fromEntries(colours), isDark: style.colorScheme === "dark" };
}

function drawColourBar(canvas, picture, scale, theme) {
  const [pen, colourOf] = [canvas.getContext("2d"), colourMap(scale, theme)];
  for (let x = 0; x < canvas.width; x++) {
    const share = x / (canvas.width - 1);
    pen.fillStyle = `rgb(${picture.kind === "rgb" ? Array(3).fill(share * 255) : colourOf(scale.low * (1 - share) + scale.high * share)})`;
    pen.fillRect(x, 0, 1, 1);
  }
}

// Layers shrink each on its own, so a's cell and b's may hold different elements. Only those at one index are read together.
function readingOf(picture, elements) {
  const read = elements.map(({ layer, cell }) => ({ layer, index: `[${indexOfCell(picture, layer, cell).join(", ")}]`, text: textOfCell(layer, cell) }));
  return read
    .filter(({ layer, index }) => layer === read[0].layer || index === read[0].index)
    .map(({ layer, index, text }) => `${layer.digits ? `(${layer.label})` : layer.label}${index} = ${text}`)
    .join("\n");
}

function renderValue({ model, el }) {
  const detach = renderPanel({ model, el });
  const find = (selector) => el.querySelector(selector);
  let source, picture, chart, drawn, spot, pointer, request, awaitsNumbers;

  // The picture is kept in `drawn`, so that pointing costs only a copy of it.
  function draw() {
    const figure = find(".gl-figure");
    const text = figure && (figure.dataset.picture ?? model.get("picture"));
    chart = spot = undefined;
    if (!text) return;
    if (!figure.clientWidth) return drawWhenShown();
    if (text !== source) [source, picture] = [text, parsePicture(text)];
    const [theme, width] = [{ ...themeOf(el), hasContrast: "contrast" in figure.dataset }, figure.clientWidth];
    // In a low window, the picture leaves room for the reading below it.
    const tallest = Math.max(Math.min(innerHeight * 0.3, innerHeight - 490, 380), 160) * (picture.kind === "tiles" ? 1.2 : 1);
    chart = (picture.axes.length === 1 ? plot : heatMap)(picture, width, tallest, theme);
    drawn = new OffscreenCanvas(Math.round(width * devicePixelRatio), Math.round(chart.height * devicePixelRatio));
    const pen = drawn.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    chart.draw(pen);
    const cursor = cursorSpot();
    if (cursor) chart.outline(pen, cursor, true);
    const canvas = Object.assign(find(".gl-figure canvas"), { width: drawn.width, height: drawn.height });
    canvas.style.height = `${chart.height}px`;
    el.querySelectorAll(".gl-scale canvas").forEach((bar, at) => drawColourBar(bar, picture, picture.scales[at] ?? picture.scales[0], theme));
    point(pointer && chart.spotAt(...pointer));
    if (awaitsNumbers && find(".gl-grid")) find(".gl-elements").scrollIntoView({ block: "nearest" });
    awaitsNumbers &&= !find(".gl-grid");
  }

  const cursorSpot = () => chart.spotOf(find(".gl-figure").dataset.cursor.split(",").map(Number));

  function point(at) {
    spot = at;
    const [canvas, tip] = [find(".gl-figure canvas"), find(".gl-tip")];
    const pen = canvas.getContext("2d");
    pen.resetTransform();
    pen.clearRect(0, 0, canvas.width, canvas.height);
    pen.drawImage(drawn, 0, 0);
    tip.textContent = spot ? readingOf(picture, chart.elements(spot)) : "";
    if (!spot) return;
    pen.scale(devicePixelRatio, devicePixelRatio);
    chart.outline(pen, spot, false);
    const [x, y] = chart.centre(spot);
    tip.style.left = `${Math.max(Math.min(x - tip.offsetWidth / 2, canvas.clientWidth - tip.offsetWidth), 0)}px`;
    tip.style.top = `${y > tip.offsetHeight + 14 ? y - tip.offsetHeight - 14 : y + 22}px`;
  }

  function pick() {
    if (!spot || find(".gl-figure").dataset.picture) return; // A report has no kernel to move the cursor.
    const [{ layer, cell }] = chart.elements(spot);
    model.send({ action: "point", value: indexOfCell(picture, layer, cell).join(), revision: model.get("revision") });
  }

  const onPicture = (type, handle) =>
    el.addEventListener(type, (event) => chart && event.target.matches(".gl-figure canvas") && handle(event));
  const follow = ({ offsetX, offsetY }) => point(chart.spotAt(...(pointer = [offsetX, offsetY])));
  onPicture("pointermove", follow);
  onPicture("pointerdown", follow);
  onPicture("click", pick);
  for (const type of ["pointerout", "focusout"]) onPicture(type, () => point((pointer = undefined)));
  onPicture("keydown", (event) => {
    const steps = ARROWS[event.key]?.map((step) => step * (event.shiftKey ? 10 : 1));
    if (steps) point(chart.moved(spot ?? cursorSpot() ?? chart.first, ...steps));
    else if (event.key === "Enter") pick();
    else return;
    pointer = undefined;
    event.preventDefault();
  });

  el.addEventListener("click", ({ target }) => (awaitsNumbers = target.matches("[data-value=numbers][aria-pressed=false]")));

  // The HTML and the elements may change one after the other, and only both together make a picture.
  const redraw = () => {
    chart = undefined;
    cancelAnimationFrame(request);
    request = requestAnimationFrame(draw);
  };
  for (const name of ["html", "picture"]) model.on(`change:${name}`, redraw);
  let lastWidth, wasDark;
  const resized = new ResizeObserver(() => el.clientWidth !== lastWidth && ((lastWidth = el.clientWidth), redraw()));
  const themed = new MutationObserver(() => themeOf(el).isDark !== wasDark && ((wasDark = themeOf(el).isDark), redraw()));
  resized.observe(el);
  // JupyterLab hides the page for one frame as it changes the theme, which is too short to count as a change of size.
  function drawWhenShown() {
    if (el.clientWidth) return;
    lastWidth = 0;
    resized.unobserve(el);
    resized.observe(el);
  }
  themed.observe(el.closest(".gl-explorer") ?? el, { attributeFilter: ["class"] });
  return () => {
    [resized, themed].forEach((observer) => observer.disconnect());
    detach?.();
  };
}
