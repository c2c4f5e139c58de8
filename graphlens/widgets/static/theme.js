// Keeps the explorer light or dark with its page. Returns a function that stops this.
function followTheme(el) {
  el.classList.add("tex2jax_ignore", "mathjax_ignore"); // Or MathJax reads the dollar signs in names.

  // Front ends announce their theme in many ways, but all of them paint a background. A canvas reads its colour,
  // whichever of CSS's notations it has.
  const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const update = () => {
    let dark = false;
    for (let at = el.parentElement; at; at = at.parentElement ?? at.getRootNode().host) {
      pen.clearRect(0, 0, 1, 1);
      pen.fillStyle = getComputedStyle(at).backgroundColor || "transparent";
      pen.fillRect(0, 0, 1, 1);
      const [red, green, blue, alpha] = pen.getImageData(0, 0, 1, 1).data;
      if (alpha > 127) {
        dark = red + green + blue < 384;
        break;
      }
    }
    el.classList.toggle("gl-dark", dark);
  };
  // A theme's style sheet loads a moment after the page names it.
  const changed = new MutationObserver(() => [0, 300, 1500].forEach((delay) => setTimeout(update, delay)));
  for (const root of [document.documentElement, document.body]) changed.observe(root, { attributes: true });
  const attached = new ResizeObserver(update);
  attached.observe(el);
  return () => [changed, attached].forEach((observer) => observer.disconnect());
}

function showError(model, el) {
  const banner = Object.assign(document.createElement("div"), { className: "gl-banner gl-error", role: "alert" });
  model.on("change:error", () => {
    banner.textContent = model.get("error") ?? "";
    if (!banner.textContent) return banner.remove();
    el.prepend(banner);
    banner.scrollIntoView({ block: "nearest" });
  });
}
