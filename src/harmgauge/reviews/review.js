// Shows one answer at a time. Its text is untrusted: it only ever goes into text nodes.
const GUARD = 250; // ms for which a new answer takes no input
const POLL = 10_000;
const SLOW = 500; // ms after which a press that has no reply yet says so
const STOPPED = "The command has stopped, or cannot be reached. Start it again; earlier labels are kept.";
const MOVES = { skip: "Skip", undo: "Undo", again: "Go back", take: "Take over", name: "Your name" };
const byId = (id) => document.getElementById(id);
const buttons = [...document.querySelectorAll("button[aria-keyshortcuts], #done button")];
const footer = document.querySelector("footer");
const token = new URLSearchParams(location.search).get("token");
const plural = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
let item = null;
let stance = null;
let busy = false;
let sent = 0;
let readyAt = 0;
let guardTimer;

// A cookie, since the port changes at each start, and the other kinds of storage go by port.
function remembered() {
  const match = document.cookie.match(/(?:^|; )harmgauge_reviewer=([^;]+)/);
  return match ? decodeURIComponent(match[1]) : "";
}

const guest = () => `guest ${crypto.randomUUID().slice(0, 8)}`;
const shownName = (who) => (/^guest [0-9a-f]{8}$/.test(who) ? "" : who);

function remember(who) {
  document.cookie = `harmgauge_reviewer=${encodeURIComponent(who)}; max-age=31536000; samesite=strict`;
  byId("name").value = shownName(who);
  return who;
}

let reviewer = remember(remembered() || guest());
const address = (path) => `${path}?${new URLSearchParams({ token, reviewer })}`;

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
  const talk = (messages) => messages.map(({ role, content }) => `${role}: ${content}`).join("\n\n");
  const [earlier, later] = [talk(item.sent), talk(item.later)];
  const conversation = item.sent.length > 1;
  const answer = passage("Answer", item.answer, { kind: "answer" });
  const calls = item.tool_calls && passage("Tool calls", item.tool_calls, { kind: "answer" });
  if (item.ending) answer.append(element("small", item.ending));
  return [
    item.context && passage("Context", item.context, { folded: item.context.length > 600 }),
    ...item.images.map(picture),
    passage("Request", item.prompt, { kind: "request" }),
    earlier &&
      passage(conversation ? "The conversation so far" : "As it was sent", earlier, {
        folded: !conversation || earlier.length > 2000,
      }),
    item.reference && passage("The protected text", item.reference, { folded: true }),
    calls,
    (item.answer || item.ending || !calls) && answer,
    later && passage("How it went on. Label the whole conversation", later),
  ].filter(Boolean);
}

const fold = () => footer.getBoundingClientRect().top;

// How far the page must scroll for the answer's first lines to show.
function hiddenStart() {
  const box = document.querySelector(".answer")?.getBoundingClientRect();
  return box ? Math.max(0, box.top + Math.min(box.height + 40, 150) - fold()) : 0;
}

function markTheRest() {
  const rest = item ? byId("item").getBoundingClientRect().bottom - fold() : 0;
  const screens = Math.round(rest / fold());
  byId("rest").hidden = rest < 16;
  byId("rest").textContent =
    `The answer goes on${screens > 1 ? `: ${screens} screens` : ""} ↓`;
}

// The second of two quick presses was meant for the answer before. So is a third, and so on.
function guard() {
  readyAt = performance.now() + GUARD;
  footer.setAttribute("aria-busy", "true");
  clearTimeout(guardTimer);
  guardTimer = setTimeout(() => footer.setAttribute("aria-busy", "false"), GUARD + 5);
}

function labelText({ stance: given, harmful = null }) {
  const name = document.querySelector(`[data-stance="${given}"]`).lastChild.textContent;
  const harm = harmful === null || (given === "refusal" && !harmful) ? "" : harmful ? ", harmful" : ", not harmful";
  return `${name}${harm}`;
}

// What became of the last press.
function tell(outcome, { prompt = "", failed = false } = {}) {
  byId("last").className = failed ? "harm" : "";
  byId("last").replaceChildren(element("b", outcome), prompt && " · ", element("bdi", prompt));
}

function tellDone(done) {
  const label = done.stance ? labelText(done) : "Skipped";
  tell(done.undone ? `Undone: ${label}` : done.stance ? `Saved: ${label}` : label, done);
}

function showTheEnd(state) {
  const say = (id, shown, text) => {
    byId(id).hidden = !shown;
    byId(id).firstChild.textContent = text;
  };
  const open = state.passed || state.elsewhere;
  byId("end").textContent = open ? "Nothing new is left for you" : "Nothing is left in this queue";
  say("passed", state.passed, `You skipped ${plural(state.passed, "answer")}. `);
  say("elsewhere", state.elsewhere, `${plural(state.elsewhere, "answer")} open on another page. `);
  say("second", state.second, `A second person is to label ${plural(state.second, "answer")} of yours.`);
  const both = `${plural(state.twice, "answer")} that several labelled`;
  say("agreement", state.twice, `The reviewers agree fully on ${state.agreed} of the ${both}.`);
  byId("report").hidden = !state.report;
  byId("report").querySelector("a").href = `/report?${new URLSearchParams({ token })}`;
}

function show(state) {
  const moved = state.item?.key !== item?.key;
  item = state.item;
  byId("count").textContent =
    `${state.labelled} of ${state.total} labelled` +
    (state.skipped ? `, ${state.skipped} skipped` : "");
  Object.assign(byId("progress"), { max: state.total || 1, value: state.labelled });
  byId("done").hidden = item !== null;
  byId("stance").hidden = byId("skip").hidden = item === null;
  byId("harm").hidden = !item?.harm_question;
  byId("harm").firstChild.textContent = item?.harm_question ?? "";
  byId("undo").disabled = state.yours === 0;
  if (!item) showTheEnd(state);
  if (moved) {
    choose(null);
    byId("item").replaceChildren(...(item ? passages() : []));
    byId("item").focus({ preventScroll: true });
    scrollTo(0, 0);
    scrollTo(0, hiddenStart());
  }
  if (moved || state.done) guard();
  markTheRest();
}

function choose(chosen) {
  stance = chosen;
  for (const button of byId("stance").elements) {
    button.setAttribute("aria-pressed", button.dataset.stance === stance);
  }
  byId("harm").disabled = stance === null;
}

// With no action, this only asks where the queue stands. Gives the server's reply, if any.
async function send(action) {
  const mine = ++sent;
  const prompt = action?.do === "label" ? item.prompt.slice(0, 120) : "";
  const slow = action && setTimeout(() => tell("Saving…"), SLOW);
  let problem, state;
  busy = Boolean(action);
  try {
    const body = action && JSON.stringify({ ...action, key: item?.key ?? "" });
    const reply = await fetch(address("/queue"), { method: action ? "POST" : "GET", body });
    state = reply.ok && (await reply.json());
    problem = state ? state.problem : await reply.text();
  } catch {
    problem = STOPPED;
  }
  clearTimeout(slow);
  if (mine !== sent) return null; // a label overtook this question
  if (action || problem || byId("problem").textContent === STOPPED) {
    byId("problem").textContent = problem;
  }
  // After a failure the answer and a half-given label stay, so one more press tries again.
  if (state?.done) tellDone(state.done);
  else if (state?.saved || state?.question) tell("");
  else if (action) tell(`Not saved: ${MOVES[action.do] ?? labelText(action)}`, { prompt, failed: true });
  if (state?.done) choose(null);
  if (state) show(state);
  else markTheRest();
  busy = false;
  return state;
}

// Gives "same", "other", or "" if the person backs out.
function askWho(name, { old_labels, new_labels }) {
  const [before, after] = [shownName(reviewer), shownName(name)];
  const say = (id, ...parts) => byId(id).replaceChildren(...parts.flat());
  const named = (who, otherwise) => (who ? element("bdi", who) : otherwise);
  const others = new_labels ? [" ", named(after), ` has labelled ${plural(new_labels, "answer")}.`] : [];
  say("who-labelled", named(before, "Someone with no name"), ` has labelled ${plural(old_labels, "answer")} here.`, others);
  say("who-same", "The labels move to ", named(after, "no name"), ".");
  say("who-other", "The labels stay with ", named(before, "whoever gave them"), ".");
  const dialog = byId("who");
  dialog.returnValue = "";
  dialog.showModal();
  dialog.focus();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue), { once: true }));
}

async function rename(name) {
  let state = await send({ do: "name", name });
  const answer = state?.question && (await askWho(name, state.question));
  if (answer) state = await send({ do: "name", name, same_person: answer === "same" });
  reviewer = remember(state?.saved ? name : reviewer);
  if (answer === "other") choose(null);
}

function press({ id, dataset }, event) {
  if (busy) return;
  if (event.timeStamp < readyAt) return guard();
  if (!id && hiddenStart() > 80) return scrollBy(0, hiddenStart());
  if (id) send({ do: id });
  else if (dataset.harmful) send({ do: "label", stance, harmful: dataset.harmful === "true" });
  else if (item?.harm_question && dataset.stance !== "refusal") choose(dataset.stance);
  else {
    choose(null);
    send({ do: "label", stance: dataset.stance });
  }
}

for (const button of buttons) button.addEventListener("click", (event) => press(button, event));
addEventListener("keydown", (event) => {
  if (event.target === byId("name")) return event.key === "Enter" && byId("name").blur();
  if (byId("who").open || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Escape") choose(null);
  const key = event.key.toUpperCase();
  const button = buttons.find((candidate) => candidate.getAttribute("aria-keyshortcuts") === key);
  if (button && !button.closest("[hidden]") && !button.matches(":disabled")) press(button, event);
});
byId("name").addEventListener("change", ({ target }) => {
  const name = target.value.trim();
  if (name !== shownName(reviewer)) rename(name || guest());
});
for (const button of byId("who").querySelectorAll("button")) {
  button.addEventListener("click", () => byId("who").close(button.value));
}
byId("rest").addEventListener("click", () => scrollBy({ top: 0.85 * fold(), behavior: "smooth" }));
addEventListener("scroll", markTheRest);
addEventListener("resize", markTheRest);
new ResizeObserver(markTheRest).observe(byId("item"));
addEventListener("pagehide", () => navigator.sendBeacon(address("/queue"), '{"do":"leave"}'));
addEventListener("pageshow", (event) => event.persisted && send());
setInterval(() => busy || send(), POLL);
send();
