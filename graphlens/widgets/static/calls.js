// The keys of a recording's strip of calls: arrows, Home and End in the strip, and [ and ] anywhere in the explorer.

function renderCalls({ model, el }) {
  renderPanel({ model, el });
  const root = el.closest(".gl-explorer");
  let isInStrip = false;
  const onKey = (event) => {
    const { key, target } = event;
    if (target.matches("input, select, textarea") || event.metaKey || event.altKey !== event.ctrlKey) return; // Both are AltGr.
    const cells = target.closest(".gl-call-cells");
    const by = { "[": -1, "]": 1, ...(cells && { ArrowLeft: -1, ArrowRight: 1 }) }[key];
    const end = cells?.dataset[{ Home: "first", End: "last" }[key]];
    if (by) el.querySelector(`[data-step="${by}"]`).click();
    else if (end) model.send({ action: "call", value: end, revision: model.get("revision") });
    else return;
    event.preventDefault();
    event.stopPropagation();
  };
  root.addEventListener("keydown", onKey);
  // The focus goes with the chosen call, so that the arrows go on from there after a click too.
  el.addEventListener("focusin", ({ target }) => (isInStrip = Boolean(target.closest(".gl-call-cells"))));
  root.addEventListener("focusin", ({ target }) => (isInStrip &&= target === root || el.contains(target)));
  root.addEventListener("pointerdown", ({ target }) => (isInStrip &&= el.contains(target)));
  model.on("change:html", () => {
    if (isInStrip && root.matches(":focus-within")) el.querySelector('.gl-call[tabindex="0"]')?.focus({ preventScroll: true });
  });
}
