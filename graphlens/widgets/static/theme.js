// Keeps the explorer light or dark with its page. Returns a function that stops this.
function followTheme(el) {
  el.classList.add("tex2jax_ignore", "mathjax_ignore"); // Or MathJax reads the dollar signs in names.

  // Front ends announce their theme in many ways, but all of them paint a background.
  const update = () => {
    let dark = false;
    for (let at = el.parentElement; at; at = at.parentElement ?? at.getRootNode().host) {
      const [red, green, blue, alpha = 1] = getComputedStyle(at).backgroundColor.match(/[\d.]+/g)?.map(Number) ?? [0, 0, 0, 0];
      if (alpha > 0.5) {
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
