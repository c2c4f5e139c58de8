// A report has no kernel, so this answers the canvas and the panels from what was worked out beforehand.

const LISTED = 50;
const PAGE = 200;
const NOT_DRAWN = `<div class="gl-hint">No picture on this page shows this tensor. Follow its readers, under "read by".</div>`;
const SEARCH_BOX = `<input type="search" placeholder="Search by words of a name or op" aria-label="Search tensors" data-input="search" data-enter="submit" data-reopen spellcheck="false">`;

const $ = (selector) => document.querySelector(selector);
function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

// A recording's report has a packed page for each call, and starts with one of them.
const page = await unpack($("#data").textContent);
let data, tensors, answers;
function use(next) {
  data = next;
  tensors = new Map(data.tensors.map((tensor) => [tensor.ref, tensor]));
  answers = new Map(data.answers);
}
use(page.calls ? (await unpack(page.calls[page.call])).data : page);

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

const setCanvas = mount(renderCanvas, $(".gl-canvas"), { svg: "", selected: "", framing: null, direction: data.direction });
const setList = mount(renderPanel, $("#list"), { html: "" });
const setCalls = page.calls && mount(renderCalls, $(".gl-calls"), { html: $(".gl-calls template").innerHTML });
const setTensor = mount(renderValue, $("#tensor"), { html: "" });
const setPicker = mount(renderPanel, $(".gl-picker"), { html: SEARCH_BOX });
followTheme($(".gl-explorer"));
const now = { picture: null, tab: data.tab, selected: null, first: 0, column: null, isDescending: false };

function option({ ref, key, label, op, type }) {
  const parts = [make("span", { className: "gl-name" }, {}, label), make("span", { className: "gl-muted" }, {}, `${op} \u00b7 ${type}`)];
  return make("button", { role: "option", title: key }, { click: "pick", value: ref }, ...parts);
}

// Python resolved every name beforehand. A tensor that was left out of the page still counts as an answer.
const termsOf = (text) => [...text.matchAll(/(?<!\S)(["'`])(.+?)\1(?!\S)|(\S+)/g)].map((match) => match[2] ?? match[3]);

function named(text) {
  const terms = termsOf(text);
  const refs = answers.get(text) ?? (terms.length === 1 && answers.get(terms[0]));
  const own = (refs || []).map((ref) => tensors.get(ref) ?? { ref, key: text, label: text, op: ref, type: "left out of this page" });
  return [...own, ...data.former.filter(({ key }) => key === text || (terms.length === 1 && key === terms[0]))];
}

// The tensors that have every word: operators first, and among them those of a kind that a word names.
function holding(text) {
  const terms = termsOf(text.toLowerCase());
  const rank = ({ isOperator, op }) => 2 * !isOperator + !terms.some((term) => op.toLowerCase().includes(term));
  const matches = ({ searched }) => terms.every((term) => searched.includes(term));
  return [...data.tensors.filter(matches).sort((a, b) => rank(a) - rank(b)), ...data.former.filter(matches)];
}

function table() {
  const { first, column, isDescending } = now;
  const { compare } = new Intl.Collator("en", { numeric: true });
  const sign = isDescending ? -1 : 1;
  const byData = (a, b) => ("rank" in b) - ("rank" in a) || (a.rank - b.rank) * sign || 0; // Rows without a value come last.
  const sorted = column ? data.tensors.toSorted(column === "data" ? byData : (a, b) => compare(a[column], b[column]) * sign) : data.tensors;
  const columns = { key: "tensor", op: "op", type: "type", ...(data.dataName === null ? {} : { data: data.dataName }) };
  const heading = ([name, text]) => {
    const ariaSort = name !== column ? "none" : isDescending ? "descending" : "ascending";
    return make("th", { ariaSort }, {}, make("button", {}, { click: "sort", value: name }, text));
  };
  const head = make("tr", {}, {}, ...Object.entries(columns).map(heading));
  head.firstChild.style.width = data.dataName === null ? "50%" : "36%";
  const rows = sorted.slice(first, first + PAGE).map(({ ref, key, label, op, type, data: figure = "" }) => {
    const cells = [make("button", { className: "gl-link", title: key }, {}, label), op, type, ...("data" in columns ? [figure] : [])];
    return make("tr", {}, { click: "pick", value: ref }, ...cells.map((cell) => make("td", {}, {}, cell)));
  });
  const turn = (label, to) => make("button", { disabled: to < 0 || to >= tensors.size }, { click: "page", value: to }, label);
  const range = `${first + 1} to ${first + rows.length} of ${tensors.size}`;
  const pager = make("div", { className: "gl-pager" }, {}, turn("\u2039", first - PAGE), range, turn("\u203a", first + PAGE));
  return pager.outerHTML + make("table", { className: "gl-list" }, {}, head, ...rows).outerHTML;
}

function tensorHtml() {
  const tensor = tensors.get(now.selected);
  if (!tensor) return now.selected ? "This tensor was left out of the page." : now.tab === "tensor" ? data.tabs.tensor : "";
  return tensor.html + (tensor.picture === null ? NOT_DRAWN : "");
}

const actions = {
  show(id) {
    const { svg, crumbs, framing, toggles } = (now.picture = data.pictures[id]);
    setCanvas({ svg, framing });
    for (const heading of document.querySelectorAll(".gl-stage .cluster > text")) {
      if (!(heading.parentElement.dataset.group in toggles)) heading.textContent = heading.textContent.replace(/^\[-\]\s/, "");
    }
    const crumb = ([value, label]) => make("button", { className: "gl-link" }, { click: "show", value }, label);
    $(".gl-crumbs").replaceChildren(...crumbs.map(crumb));
    $("#close").hidden = crumbs.length < 2;
    $("#close").dataset.value = crumbs.at(-2)?.[0];
  },
  toggle(group) {
    const id = now.picture.toggles[group];
    if (id === undefined) $(".gl-status").textContent = "This page has no picture for that. The explorer does.";
    else actions.show(id);
  },
  pick(ref) {
    const tensor = tensors.get((now.selected = ref));
    if (tensor?.picture != null && !$(`.slot[data-ref="${ref}"]`)) actions.show(tensor.picture);
    setCanvas({ selected: ref });
    setPicker({ html: SEARCH_BOX });
    actions.tab(now.tab === "model" ? "tensor" : now.tab);
  },
  search(text) {
    const found = [...new Set([...named(text), ...holding(text)])];
    const count = found.length > LISTED ? `The first ${LISTED} of ${found.length}. Add a word.` : `${found.length} found`;
    const heading = make("div", { className: "gl-heading" }, {}, count);
    const results = make("div", { className: "gl-results", role: "listbox" }, {}, heading, ...found.slice(0, LISTED).map(option));
    setPicker({ html: SEARCH_BOX + (text.trim() ? results.outerHTML : "") });
  },
  // Enter picks only where there is nothing to choose among. A name of a is listed, since its row says what became of it.
  submit(text) {
    const found = named(text).length ? named(text) : holding(text);
    if (found.length === 1 && !data.former.includes(found[0])) actions.pick(found[0].ref);
    else actions.search(text);
  },
  tab(name) {
    now.tab = name;
    for (const tab of document.querySelectorAll("[role=tab]")) tab.ariaSelected = tab.dataset.value === name;
    setList({ html: name === "table" ? table() : name === "tensor" ? "" : data.tabs[name] });
    for (const row of document.querySelectorAll("[data-refs]")) row.ariaCurrent = row.dataset.refs.split(" ").includes(now.selected);
    setTensor({ html: name === "model" ? "" : tensorHtml() });
  },
  // The selected tensor stays selected. If this call lacks it, a later one may have it again.
  async call(number) {
    const { data: next, html } = await unpack(page.calls[(now.call = number)]);
    if (now.call !== number) return;
    const parsed = new DOMParser().parseFromString(html, "text/html");
    const parts = parsed.querySelectorAll("[data-per-call]");
    document.querySelectorAll("[data-per-call]").forEach((part, at) => part.replaceWith(parts[at]));
    setCalls({ html: parsed.querySelector(".gl-calls template").innerHTML });
    now.followed = data.identities[now.selected] ?? now.followed;
    const crumbs = JSON.stringify(now.picture.crumbs);
    use(next);
    Object.assign(now, { selected: null, first: 0 });
    actions.show(Object.keys(data.pictures).find((id) => JSON.stringify(data.pictures[id].crumbs) === crumbs) ?? 0);
    setCanvas({ selected: "" });
    const ref = Object.keys(data.identities).find((each) => data.identities[each] === now.followed);
    if (ref) actions.pick(ref);
    else actions.tab(now.tab in data.tabs || now.tab === "table" ? now.tab : data.tab);
  },
  page(first) {
    now.first = Number(first);
    setList({ html: table() });
  },
  sort(column) {
    Object.assign(now, { column, isDescending: column === now.column && !now.isDescending });
    actions.page(0);
  },
};

function act({ action, value }) {
  actions[action](value);
}

document.addEventListener("click", ({ target }) => {
  const control = target.closest("[data-fixed] [data-click]");
  if (control) actions[control.dataset.click](control.dataset.value);
});

actions.show(0);
if (data.start) actions.pick(data.start);
else actions.tab(data.tab);
