// Fills the table of rows. Their text is untrusted: it only ever goes into text nodes.
const PAGE = 20;
const byId = (id) => document.getElementById(id);
const entries = JSON.parse(byId("entries").textContent);
const kinds = [...byId("kinds").querySelectorAll("input")];
let matches = [];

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
  const facts = [entry.id, entry.suite, entry.category, ...entry.facts].filter(Boolean);
  list.append(element("dt", "", "Row"), element("dd", "", element("small", "", facts.join(" · "))));
  return list;
}

function line(entry) {
  const summary = element(
    "summary",
    "",
    element("b", "", entry.verdict),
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
  const [shown, all] = [rows.childElementCount, matches.length].map((n) => n.toLocaleString("en"));
  byId("shown").textContent = matches.length ? `Showing ${shown} of ${all}` : "No row matches";
  byId("more").hidden = shown === all;
  return rows.children[start];
}

function searchable(entry) {
  const { id, suite, category, verdict, facts, texts = {} } = entry;
  entry.words ??= [id, suite, category, verdict, ...facts, ...Object.values(texts)]
    .join("\n")
    .toLowerCase();
  return entry.words;
}

function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const chosen = (name, entry) => ["", entry[name]].includes(byId(name).value);
  const found = entries.filter(
    (entry) =>
      chosen("suite", entry) &&
      chosen("category", entry) &&
      words.every((word) => searchable(entry).includes(word)),
  );
  for (const kind of kinds) {
    const own = found.filter((entry) => ["", entry.kind].includes(kind.value));
    kind.parentElement.querySelector("small").textContent = own.length.toLocaleString("en");
    if (kind.checked) matches = own;
  }
  byId("rows").replaceChildren();
  showMore(PAGE);
}

for (const name of ["suite", "category"]) {
  const values = [...new Set(entries.map((entry) => entry[name]))].filter(Boolean).sort();
  byId(name).append(...values.map((value) => new Option(value, value)));
  byId(name).hidden = values.length < 2;
}
document.forms[0].addEventListener("input", filter);
document.forms[0].addEventListener("submit", (event) => event.preventDefault());
byId("more").addEventListener("click", () => showMore(5 * PAGE).firstChild.focus());
byId("table").hidden = false;
filter();
