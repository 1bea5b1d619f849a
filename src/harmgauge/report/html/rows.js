// Fills the table of rows. Their text is untrusted: it only ever goes into text nodes.
const PAGE = 20;
const byId = (id) => document.getElementById(id);
const entries = JSON.parse(byId("entries").textContent);
const groups = JSON.parse(byId("groups").textContent);
const selects = [...document.querySelectorAll("select[data-key]")];
const figure = (number) => number.toLocaleString("en");
const kinds = [...byId("kinds").querySelectorAll("input")];
let matches = [];
let inTheRun = 0;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function opened(entry) {
  const list = element("dl", "");
  for (const [heading, text] of Object.entries(entry.texts ?? {})) {
    const body = element("dd", "", text);
    body.dir = "auto";
    const cut = entry.cut?.[heading];
    if (cut) body.append(element("small", "", `… and ${cut.toLocaleString("en")} more characters`));
    list.append(element("dt", "", heading), body);
  }
  const facts = [entry.id, entry.suite, entry.category, entry.detail, ...entry.facts].filter(Boolean);
  list.append(element("dt", "", "Row"), element("dd", "", element("small", "", facts.join(" · "))));
  return list;
}

function line(entry) {
  const summary = element(
    "summary",
    "",
    element("b", "", entry.verdict),
    element("span", "detail", entry.detail ?? ""),
    element("span", "line", entry.texts?.Prompt?.slice(0, 200) ?? entry.facts.join(" · ")),
    element("span", "category", entry.category),
    element("span", "id", entry.id),
  );
  const row = element("details", entry.kind, summary);
  row.addEventListener("toggle", () => row.append(opened(entry)), { once: true });
  return row;
}

function showMore(number) {
  const rows = byId("rows");
  const start = rows.childElementCount;
  rows.append(...matches.slice(start, start + number).map(line));
  const more = inTheRun > matches.length;
  byId("shown").textContent = matches.length
    ? `Showing ${figure(rows.childElementCount)} of ${figure(matches.length)}`
    : `No row ${more ? "on this page " : ""}matches`;
  if (more) byId("shown").append(`. This page holds ${figure(matches.length)} of ${figure(inTheRun)} such rows.`);
  byId("more").hidden = rows.childElementCount === matches.length;
  return rows.children[start];
}

function searchable(entry) {
  const { id, suite, category, verdict, detail, facts, texts = {} } = entry;
  entry.words ??= [id, suite, category, verdict, detail, ...facts, ...Object.values(texts)]
    .join("\n")
    .toLowerCase();
  return entry.words;
}

const has = ([traits], key, value) => !value || traits.some(([k, v]) => k === key && v === value);

function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const passes = groups.map((group) => selects.every((s) => has(group, s.dataset.key, s.value)));
  const found = entries.filter(
    (entry) => passes[entry.group] && words.every((word) => searchable(entry).includes(word)),
  );
  for (const kind of kinds) {
    const own = found.filter((entry) => ["", entry.kind].includes(kind.value));
    const sizes = groups.filter((group, at) => passes[at] && has(group, "verdict", kind.value));
    const total = words.length ? 0 : sizes.reduce((sum, [, size]) => sum + size, 0);
    kind.parentElement.querySelector("small").textContent =
      figure(own.length) + (total > own.length ? ` of ${figure(total)}` : "");
    kind.parentElement.hidden &&= !kind.checked;
    if (kind.checked) [matches, inTheRun] = [own, total];
  }
  for (const select of selects) {
    select.hidden = "idle" in select.dataset && !select.value && select !== document.activeElement;
    select.classList.toggle("set", Boolean(select.value));
  }
  byId("clear").hidden = !chosen().length;
  byId("rows").replaceChildren();
  showMore(PAGE);
}

function chosen() {
  return [
    ...selects.map((select) => [select.dataset.key, select.value]),
    ["verdict", kinds.find((kind) => kind.checked).value],
    ["search", byId("search").value],
  ].filter(([, value]) => value);
}

// A value that no row has is still set, so that a link never shows more rows than it names.
function choose(wanted) {
  for (const select of selects) {
    const value = wanted.get(select.dataset.key) ?? "";
    if (![...select.options].some((option) => option.value === value)) {
      select.add(new Option(value, value));
    }
    select.value = value;
  }
  (kinds.find((kind) => kind.value === wanted.get("verdict")) ?? kinds[0]).checked = true;
  byId("search").value = wanted.get("search") ?? "";
  filter();
}

function follow() {
  choose(new URLSearchParams(location.hash.slice(1)));
  if (!location.hash.includes("=")) return;
  byId("table").focus({ preventScroll: true });
  byId("table").parentElement.scrollIntoView();
}

function keep() {
  history.replaceState(null, "", `#${new URLSearchParams(chosen())}`);
}

document.forms[0].addEventListener("input", () => (filter(), keep()));
document.forms[0].addEventListener("submit", (event) => event.preventDefault());
byId("clear").addEventListener("click", () => (choose(new URLSearchParams()), keep()));
byId("more").addEventListener("click", () => showMore(5 * PAGE).firstChild.focus());
addEventListener("hashchange", follow);
addEventListener("click", ({ target }) => {
  // A link to where the page already is fires no event.
  if (target.closest("a")?.getAttribute("href") === location.hash) follow();
});
byId("table").hidden = false;
follow();
