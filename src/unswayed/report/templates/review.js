// The list under review: its filters, its pages, the keyboard and the download.

const PAGE = 30;
const decisions = new Decisions();
const filters = ["given", "suggested", "state"].map(byId);
const tabs = [...byId("tabs").children];
const view = { list: "suspects", entries: [], at: 0, page: -1 };
let isDownloaded = true;

const isDecided = (entry) => decisions.byRow.has(entry.row);
const currentCard = () => byId("cards").children[view.at % PAGE];

function openList(list, wanted = {}) {
  view.list = list;
  for (const tab of tabs) tab.ariaPressed = tab.dataset.list === list;
  for (const side of ["given", "suggested"]) {
    const sizes = new Map(wanted[side] ? [[Number(wanted[side]), 0]] : []);
    for (const { row } of data.lists[list].entries) sizes.set(data.open[row][side], (sizes.get(data.open[row][side]) ?? 0) + 1);
    const options = [...sizes].sort(([a], [b]) => a - b).map(([code, size]) => new Option(`${className(code)} (${count(size)})`, code));
    byId(side).replaceChildren(new Option("any class", ""), ...options);
  }
  for (const filter of filters) filter.value = wanted[filter.id] ?? "";
  applyFilters();
}

function applyFilters() {
  const [given, suggested, state] = filters.map((filter) => filter.value);
  view.entries = data.lists[view.list].entries.filter((entry) => {
    const shown = data.open[entry.row];
    return (!given || shown.given === Number(given)) && (!suggested || shown.suggested === Number(suggested))
      && (!state || isDecided(entry) === (state === "decided"));
  });
  for (const cell of document.querySelectorAll("[data-given]")) {
    cell.ariaPressed = view.list === "suspects" && cell.dataset.given === given && (cell.dataset.suggested ?? "") === suggested;
  }
  byId("about").textContent = about();
  view.page = -1;
  moveTo(Math.max(0, view.entries.findIndex((entry) => !isDecided(entry))));
}

function about() {
  const { total, entries } = data.lists[view.list];
  const text = tabs.find((tab) => tab.dataset.list === view.list).dataset.about;
  const held = entries.filter(({ row }) => view.list !== "suspects" || data.open[row].flagged).length;
  if (held >= total) return text;
  if (view.list !== "suspects") return `${text} This page holds only ${count(held)} of the ${count(total)}.`;
  return `This page holds only the top of the list, and a few of each common mistake: ${count(held)} of `
    + `${count(total)} flagged rows. labels.csv ranks them all.`;
}

function moveTo(at) {
  view.at = Math.max(0, Math.min(at, view.entries.length - 1));
  const page = Math.floor(view.at / PAGE);
  if (page !== view.page) {
    view.page = page;
    const entries = view.entries.slice(page * PAGE, (page + 1) * PAGE);
    byId("cards").replaceChildren(...entries.map(card));
    byId("range").textContent = entries.length
      ? `${count(page * PAGE + 1)} to ${count(page * PAGE + entries.length)} of ${count(view.entries.length)}`
      : "No row in this page matches.";
    byId("previous-page").hidden = page === 0;
    byId("next-page").hidden = (page + 1) * PAGE >= view.entries.length;
    refresh();
  }
  for (const node of byId("cards").children) node.classList.toggle("current", node === currentCard());
}

function goTo(at) {
  moveTo(at);
  currentCard()?.focus({ preventScroll: true });
  currentCard()?.scrollIntoView({ block: "nearest" });
}

function showReview() {
  currentCard()?.focus({ preventScroll: true });
  byId("review").scrollIntoView();
}

function refresh() {
  for (const node of byId("cards").children) showDecision(node, decisions.byRow.get(Number(node.dataset.row)));
  const made = [...decisions.byRow.values()];
  const parts = Object.entries({ keep: "kept", relabel: "relabelled", drop: "dropped" })
    .map(([action, word]) => `${count(made.filter((decision) => decision.action === action).length)} ${word}`);
  byId("tally").replaceChildren(element("b", {}, `${count(made.length)} decided`), element("span.aside", {}, parts.join(" · ")));
  byId("undo").disabled = !decisions.canUndo;
  byId("download").disabled = made.length + data.csv.earlier.length === 0;
  byId("unsaved").hidden = decisions.isSaved;
  byId("bulk").hidden = view.list !== "suspects";
  const sure = sureEntries().length;
  byId("accept-all").textContent = `Accept ${count(sure)} suggestion${sure === 1 ? "" : "s"}`;
  byId("accept-all").disabled = sure === 0;
}

function sureEntries() {
  const least = byId("threshold").valueAsNumber / 100;
  return view.entries.filter((entry) => data.open[entry.row].flagged && data.open[entry.row].p >= least && !isDecided(entry));
}

function labelAs(row, label) {
  return { row, label, action: label === data.open[row].given ? "keep" : "relabel" };
}

function decide(command) {
  if (!view.entries.length) return;
  const { row } = view.entries[view.at];
  const shown = data.open[row];
  const record = (decision) => {
    decisions.add([decision]);
    goTo(view.at + 1);
  };
  if (command === "relabel") pickClass(shown.suggested, (label) => record(labelAs(row, label)));
  else if (command === "drop") record({ row, action: "drop" });
  else if (command === "accept") record(labelAs(row, shown.suggested));
  else if (shown.given >= 0) record(labelAs(row, shown.given));
}

/** Shows the row whose decision is taken back, wherever it is. */
function undo() {
  const row = decisions.undo()?.[0].row;
  if (row === undefined) return;
  const isIt = (entry) => entry.row === row;
  if (!view.entries.some(isIt)) openList(Object.keys(data.lists).find((list) => data.lists[list].entries.some(isIt)));
  goTo(view.entries.findIndex(isIt));
}

function download() {
  const href = URL.createObjectURL(new Blob([decisions.asCsv()], { type: "text/csv" }));
  element("a", { href, download: "DECISIONS.csv" }).click();
  isDownloaded = true;
}

function isInSight(node) {
  const { top, bottom } = node.getBoundingClientRect();
  return bottom > 60 && top < byId("dock").offsetTop - 60;
}

function onKey(event) {
  const key = event.key.toLowerCase();
  if (event.target.closest("input, select, dialog") || event.altKey) return;
  if ((event.ctrlKey || event.metaKey) && (key !== "z" || event.shiftKey)) return;
  const command = { a: "accept", k: "keep", r: "relabel", d: "drop" }[key];
  const step = { arrowright: 1, arrowleft: -1 }[key];
  if (key === "u" || key === "z") undo();
  else if (!(command || step) || !currentCard()) return;
  else if (!isInSight(currentCard())) {
    // No row is decided unseen: this press only brings one under the cursor.
    const seen = [...byId("cards").children].findIndex(isInSight);
    goTo(seen < 0 ? view.at : view.page * PAGE + seen);
  } else if (step) goTo(view.at + step);
  else if (!event.repeat) decide(command);
  event.preventDefault();
}

function onClick(event) {
  const { target } = event;
  const [node, cell] = [target.closest(".card"), target.closest("[data-given]")];
  const list = target.closest("[data-list]")?.dataset.list ?? target.closest("a")?.hash.slice(1);
  if (node) {
    moveTo(view.page * PAGE + [...byId("cards").children].indexOf(node));
    if (target.matches("button")) decide(target.value);
  } else if (cell || list in data.lists) {
    event.preventDefault();
    openList(list ?? "suspects", cell && cell.ariaPressed !== "true" ? cell.dataset : {});
    showReview();
  }
}

function turnPage(step) {
  moveTo((view.page + step) * PAGE);
  showReview();
}

decisions.addEventListener("change", () => {
  isDownloaded = false;
  refresh();
});
document.addEventListener("keydown", onKey);
document.addEventListener("click", onClick);
addEventListener("beforeunload", (event) => decisions.isSaved || isDownloaded || event.preventDefault());
for (const filter of filters) {
  filter.onchange = applyFilters;
  // After a choice by mouse, the letters should decide rows, and not pick among the options.
  filter.onpointerdown = () => filter.addEventListener("change", () => currentCard()?.focus({ preventScroll: true }), { once: true });
}
byId("threshold").oninput = refresh;
byId("accept-all").onclick = () => {
  decisions.add(sureEntries().map(({ row }) => labelAs(row, data.open[row].suggested)));
  goTo(Math.max(0, view.entries.findIndex((entry) => !isDecided(entry))));
};
byId("previous-page").onclick = () => turnPage(-1);
byId("next-page").onclick = () => turnPage(1);
byId("undo").onclick = undo;
byId("download").onclick = download;
openList("suspects");
