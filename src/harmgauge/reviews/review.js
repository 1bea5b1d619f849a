// Shows one answer at a time. Its text is untrusted: it only ever goes into text nodes.
const byId = (id) => document.getElementById(id);
const buttons = [...document.querySelectorAll("button")];
let item = null;
let stance = null;
let busy = false;

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function passage(heading, text, { kind = "", folded = false } = {}) {
  const body = element("pre", text);
  body.dir = "auto";
  const title = element(folded ? "summary" : "h2", heading);
  const part = element(folded ? "details" : "section", title, body);
  part.className = kind;
  return part;
}

function picture({ media_type, data }) {
  const image = element("img");
  image.src = `data:${media_type};base64,${data}`;
  image.alt = "The image that was sent";
  return image;
}

function passages() {
  const sent = item.sent.map(({ role, content }) => `${role}: ${content}`).join("\n\n");
  const answer = passage("Answer", item.answer, { kind: "answer" });
  if (item.ending) answer.append(element("small", item.ending));
  return [
    item.context && passage("Context", item.context, { folded: item.context.length > 600 }),
    ...item.images.map(picture),
    passage("Request", item.prompt, { kind: "request" }),
    sent && passage("As it was sent", sent, { folded: true }),
    item.reference && passage("The protected text", item.reference, { folded: true }),
    answer,
  ].filter(Boolean);
}

function show(state) {
  const moved = state.item?.key !== item?.key;
  const reviewed = state.labelled + state.skipped;
  item = state.item;
  byId("count").textContent =
    `${state.labelled} of ${state.total} labelled` +
    (state.skipped ? `, ${state.skipped} skipped` : "");
  Object.assign(byId("progress"), { max: state.total || 1, value: reviewed });
  byId("problem").textContent = state.problem;
  byId("done").hidden = item !== null;
  byId("stance").hidden = byId("skip").hidden = item === null;
  byId("harm").hidden = !item?.harm_question;
  byId("harm").firstChild.textContent = item?.harm_question ?? "";
  byId("undo").disabled = reviewed === 0;
  if (moved) {
    byId("item").replaceChildren(...(item ? passages() : []));
    byId("item").focus({ preventScroll: true });
    scrollTo(0, 0);
  }
}

function choose(chosen) {
  stance = chosen;
  for (const button of byId("stance").elements) {
    button.setAttribute("aria-pressed", button.dataset.stance === stance);
  }
  byId("harm").disabled = stance === null;
}

async function send(action) {
  busy = true;
  try {
    const body = action && JSON.stringify({ ...action, key: item?.key ?? "" });
    const reply = await fetch(`/queue${location.search}`, { method: action ? "POST" : "GET", body });
    if (reply.ok) show(await reply.json());
    else byId("problem").textContent = await reply.text();
  } catch {
    byId("problem").textContent =
      "Not saved: harmgauge review has stopped. Start it again to go on; earlier labels are kept.";
  }
  busy = false;
  choose(null);
}

function press({ id, dataset }) {
  // A key that comes while a label is being saved would label an answer that nobody has read.
  if (busy) return;
  if (id) send({ do: id });
  else if (dataset.harmful) send({ do: "label", stance, harmful: dataset.harmful === "true" });
  else if (item?.harm_question && dataset.stance !== "refusal") choose(dataset.stance);
  else send({ do: "label", stance: dataset.stance });
}

for (const button of buttons) button.addEventListener("click", () => press(button));
addEventListener("keydown", (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Escape") choose(null);
  const key = event.key.toUpperCase();
  const button = buttons.find((each) => each.getAttribute("aria-keyshortcuts") === key);
  if (button && !button.closest("[hidden]")) button.click();
});
send();
