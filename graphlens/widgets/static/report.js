// A report has no kernel, so this answers the canvas and the panels from what was worked out beforehand.

const LISTED = 50;
const PAGE = 200;
const NOT_DRAWN = `<div class="gl-hint">No picture on this page shows this tensor. Follow its readers, under "to".</div>`;
const SEARCH_BOX = `<input type="search" placeholder="Search names and ops" aria-label="Search tensors" data-input="search" data-enter="submit" spellcheck="false">`;

const $ = (selector) => document.querySelector(selector);
const packed = Uint8Array.from(atob($("#data").textContent), (character) => character.charCodeAt(0));
const data = await new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
const tensors = new Map(data.tensors.map((tensor) => [tensor.ref, tensor]));

function make(tag, properties, dataset = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  Object.assign(element.dataset, dataset);
  element.append(...children);
  return element;
}

// As much of a widget's model as the canvas and the panel use.
function mount(render, el, state) {
  const listeners = [];
  render({ el, model: { get: (name) => state[name], on: (_, listener) => listeners.push(listener), send: act } });
  return (changes) => {
    Object.assign(state, changes);
    listeners.forEach((listener) => listener());
  };
}

const setCanvas = mount(renderCanvas, $(".gl-canvas"), { svg: "", selected: "", framing: null });
const setList = mount(renderPanel, $("#list"), { html: "" });
const setTensor = mount(renderPanel, $("#tensor"), { html: data.tabs.model });
const setPicker = mount(renderPanel, $(".gl-picker"), { html: SEARCH_BOX });
followTheme($(".gl-explorer"));

function option({ ref, key, about }) {
  const parts = [make("span", { className: "gl-name" }, {}, key), make("span", { className: "gl-muted" }, {}, about)];
  return make("button", { role: "option" }, { click: "pick", value: ref }, ...parts);
}

// Python resolved every name beforehand. A tensor that was left out of the page still counts as an answer.
const answers = new Map(data.answers);
const named = (text) => (answers.get(text) ?? []).map((ref) => tensors.get(ref) ?? { ref, key: text, about: "left out of this page" });
const holding = (text) => data.tensors.filter(({ searched }) => searched.includes(text.trim().toLowerCase()));

function table(first) {
  const rows = data.tensors.slice(first, first + PAGE).map(({ ref, key, about }) => {
    const link = make("button", { className: "gl-link", title: key }, {}, key);
    return make("tr", {}, { click: "pick", value: ref }, make("td", {}, {}, link), make("td", {}, {}, about));
  });
  const turn = (label, to) => make("button", { disabled: to < 0 || to >= tensors.size }, { click: "page", value: to }, label);
  const pager = make("div", { className: "gl-pager" }, {}, turn("\u2039", first - PAGE), `from ${first + 1} of ${tensors.size}`, turn("\u203a", first + PAGE));
  return pager.outerHTML + make("table", { className: "gl-list" }, {}, ...rows).outerHTML;
}

const actions = {
  toggle(group) {
    const picture = data.pictures[group];
    if (!picture) return;
    setCanvas({ svg: picture.svg, framing: Number(group) });
    const crumb = ([id, label]) => make("button", { className: "gl-link" }, { click: "toggle", value: id }, label);
    $(".gl-crumbs").replaceChildren(...picture.crumbs.flatMap((entry) => ["\u203a", crumb(entry)]).slice(1));
  },
  pick(ref) {
    const tensor = tensors.get(ref);
    if (tensor?.picture != null && !$(`.slot[data-ref="${ref}"]`)) actions.toggle(tensor.picture);
    setCanvas({ selected: ref });
    const note = tensor?.picture === null ? NOT_DRAWN : "";
    setTensor({ html: tensor ? tensor.html + note : "This tensor was left out of the page." });
    setPicker({ html: SEARCH_BOX });
  },
  search(text) {
    const found = [...new Set([...named(text), ...holding(text)])];
    const heading = make("div", { className: "gl-heading" }, {}, `${found.length} found`);
    const results = make("div", { className: "gl-results", role: "listbox" }, {}, heading, ...found.slice(0, LISTED).map(option));
    setPicker({ html: SEARCH_BOX + (text.trim() ? results.outerHTML : "") });
  },
  // Enter picks only where there is nothing to choose among.
  submit(text) {
    const found = named(text).length ? named(text) : holding(text);
    if (found.length === 1) actions.pick(found[0].ref);
    else actions.search(text);
  },
  tab(name) {
    for (const tab of document.querySelectorAll("[role=tab]")) tab.ariaSelected = tab.dataset.value === name;
    setList({ html: name === "table" ? table(0) : name === "tensor" ? "" : data.tabs[name] });
  },
  page: (first) => setList({ html: table(Number(first)) }),
};

function act({ action, value }) {
  actions[action](value);
}

for (const part of [$(".gl-toolbar"), $(".gl-tabs")]) {
  part.addEventListener("click", ({ target }) => {
    const control = target.closest("[data-click]");
    if (control) actions[control.dataset.click](control.dataset.value);
  });
}

actions.toggle(0);
if (data.start) actions.pick(data.start);
