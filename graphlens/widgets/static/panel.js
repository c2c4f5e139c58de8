// Shows HTML from Python, and reports what the user does to it.

const TYPING_PAUSE_MS = 120;
const SLIDING_PAUSE_MS = 30;
const SETTLING_MS = 500;

// Patches in place, so that a slider being dragged or a box being typed in survives each answer.
function morph(current, wanted) {
  const olds = [...current.childNodes];
  const news = [...wanted.childNodes];
  olds.slice(news.length).forEach((old) => old.remove());
  news.forEach((node, at) => {
    const old = olds[at];
    if (!old) return current.append(node);
    if (old.nodeName !== node.nodeName || old.type !== node.type) return old.replaceWith(node);
    if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = node.nodeValue);
    if (old.matches("details[data-key]") && old.dataset.key === node.dataset.key) node.open = old.open;
    for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of node.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    const chosen = node.value;
    morph(old, node);
    const isSet = old.matches("input[value], select");
    if (isSet && old !== old.getRootNode().activeElement) old.value = chosen;
  });
}

function renderPanel({ model, el }) {
  const content = el.appendChild(Object.assign(document.createElement("div"), { className: "gl-content" }));
  const show = () => {
    const template = Object.assign(document.createElement("template"), { innerHTML: model.get("html") });
    morph(content, template.content);
    el.classList.toggle("gl-empty", !model.get("html"));
  };
  let timer, waiting;
  const flush = () => {
    clearTimeout(timer);
    if (waiting) model.send(waiting);
    waiting = null;
  };
  const message = (action, { dataset, value }) => {
    const text = dataset.value ?? value ?? "";
    return { action, value: dataset.name ? `${dataset.name}=${text}` : text, revision: model.get("revision") };
  };
  const send = (action, control) => {
    flush();
    // The action must use the text in this view's box, even if another view was typed in since.
    for (const box of control.closest(".gl-row")?.querySelectorAll("input[type=text][data-input]") ?? []) {
      model.send(message(box.dataset.input, box));
    }
    model.send(message(action, control));
  };

  // A list of results that a pick has closed comes back with the box.
  const reopen = (box) => box.matches("[data-reopen]") && box.value && !el.querySelector("[role=listbox]") && send(box.dataset.input, box);

  el.addEventListener("click", ({ target }) => {
    reopen(target);
    const control = target.closest("[data-click]");
    if (control) send(control.dataset.click, control);
    if (control?.role === "option") el.querySelector("input").focus();
    if (target.matches("[data-copy]")) {
      getSelection().selectAllChildren(target.previousElementSibling);
      document.execCommand("copy"); // Unlike navigator.clipboard, this works on a remote server without HTTPS.
    }
  });
  el.addEventListener("input", ({ target }) => {
    if (!target.dataset.input || (target.type === "number" && !/^\d+$/.test(target.value))) return;
    if (waiting?.action !== target.dataset.input) flush();
    const isThrottled = waiting && target.type === "range";
    waiting = message(target.dataset.input, target);
    if (isThrottled) return;
    clearTimeout(timer);
    timer = setTimeout(flush, target.type === "range" ? SLIDING_PAUSE_MS : TYPING_PAUSE_MS);
  });
  el.addEventListener("change", ({ target }) => target.dataset.change && send(target.dataset.change, target));
  el.addEventListener("keydown", (event) => {
    const { target, key } = event;
    if (key === "Enter" && target.dataset.enter) send(target.dataset.enter, target);
    if (key === "ArrowDown") reopen(target);
    const stops = [...el.querySelectorAll("input[type=search], [role=option]")];
    const step = { ArrowDown: 1, ArrowUp: -1 }[key];
    if (step && stops.includes(target)) {
      stops[stops.indexOf(target) + step]?.focus();
      event.preventDefault();
    }
  });
  // A menu keeps the user's choice while it has the focus, even one that Python refused.
  const settle = (menu) => menu.matches(":focus") || (menu.selectedIndex = menu.querySelector("[selected]")?.index ?? 0);
  el.addEventListener("focusout", ({ target }) => target.matches("select") && setTimeout(settle, SETTLING_MS, target));
  // Safari gives a clicked button no focus, so the list would close before the click lands.
  el.addEventListener("mousedown", (event) => event.target.closest("[role=listbox]") && event.preventDefault());

  // What an action brings up, such as a message or a box to type in, must not lie out of view.
  const revealed = () => [...el.querySelectorAll("[data-reveal]")];
  model.on("change:html", () => {
    const before = revealed().map(({ dataset }) => dataset.reveal);
    const hadFocus = el.matches(":focus-within");
    show();
    // Without the focus, the next keys would go to the notebook, where they delete cells.
    const focused = el.getRootNode().activeElement;
    if (hadFocus && (!el.contains(focused) || focused.disabled || !focused.offsetParent)) el.closest(".gl-explorer").focus({ preventScroll: true });
    const added = revealed().findLast(({ dataset }) => !before.includes(dataset.reveal));
    // The other panels change in the same message, and may yet move this one.
    if (added) requestAnimationFrame(() => added.scrollIntoView({ block: "nearest" }));
    added?.querySelector("[data-focus]")?.focus();
    added?.querySelector("[data-focus]")?.select();
  });
  show();
  showError(model, el);
}
