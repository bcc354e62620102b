// A row under review, with its evidence. The data's text only ever becomes text nodes and attribute values.

/** element("p.aside", {title}, ...children). Children that are false or empty are left out. */
function element(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = Object.assign(document.createElement(tag), properties);
  node.classList.add(...classes);
  node.append(...children.flat(2).filter(Boolean));
  return node;
}

const count = (number) => number.toLocaleString("en-US");
const className = (code) => data.classes[code] ?? "no label";
const place = (row, shown, kind = "row") => `${kind} ${row}${shown.id ? ` · ${shown.id}` : ""}`;
const hasSuggestion = (shown) => shown.suggested !== shown.given;
const chip = (relation, text) => element(`b.chip.${relation}`, { title: text, dir: "auto" }, text);

function evidenceGroups(entry) {
  const own = data.open[entry.row];
  const titles = { copies: "Its copies", nearest: "Nearest rows", test: "In the test set" };
  return Object.entries(entry.evidence).map(([relation, rows]) => ({
    relation,
    title: titles[relation] ? [titles[relation]] : ["Similar ", chip(relation, className(own[relation]))],
    rows: rows.map((row) => {
      const shown = (relation === "test" ? data.test : data.similar)[row];
      const label = shown.label ?? className(shown.given);
      return { shown, label, isMixed: relation in titles, where: place(row, shown, relation === "test" ? "test row" : "row") };
    }),
  }));
}

function inputs(shown) {
  const { pictures = [], texts = [], cells = [] } = shown;
  const named = (part, at) => data.columns[part].length > 1 && element("span.column", {}, data.columns[part][at]);
  const cell = (text, at) => element("span", {}, element("span.column", {}, data.columns.cells[at]), text || "–");
  return [
    pictures.length > 0 && element("div.frames", {}, pictures.map((src, at) =>
      src ? element("img", { src, alt: shown.id || data.columns.pictures[at] }) : element("span.blank", {}, "no picture"))),
    (texts.length > 0 || cells.length > 0) && element("div.words", {},
      texts.map((text, at) => element("p", { dir: "auto" }, named("texts", at), text || "–")),
      cells.length > 0 && element("p.values", {}, cells.map(cell))),
  ];
}

function sideBySide(entry) {
  const example = ({ shown, label, isMixed, where }) =>
    element("figure", { title: where }, inputs(shown),
      (isMixed || data.layout === "ids") && element("figcaption", {}, chip("plain", label), " ", element("span", {}, where)));
  const group = ({ title, rows }) => element("section", {}, element("h3", {}, title), element("div.examples", {}, rows.map(example)));
  const groups = evidenceGroups(entry);
  return element("div.content", {},
    element("div.own", {}, inputs(data.open[entry.row])),
    groups.length > 0 && element("div.evidence", {}, groups.map(group)));
}

/** A table's row above its evidence, whose cells are dimmed where they agree with it. */
function sheet(entry) {
  const own = data.open[entry.row];
  const more = data.hiddenColumns > 0;
  const line = (kind, title, head, cells) => element(`tr.${kind}`, { title }, element("th", {}, head),
    cells.map((text, at) => element(kind !== "own" && text === own.cells[at] ? "td.same" : "td", {}, text || "–")),
    more && element("td.same", {}, "…"));
  const prefixes = { copies: "Copy ", nearest: "Nearest ", test: "Test row " };
  return element("div.scroll", {}, element("table.sheet", {},
    element("tr", {}, ["", ...data.columns.cells].map((name) => element("th", {}, name)),
      more && element("th", {}, `${count(data.hiddenColumns)} more`)),
    line("own", "", "This row", own.cells),
    evidenceGroups(entry).flatMap(({ relation, rows }) => rows.map(({ shown, label, isMixed, where }) =>
      line("other", where, [prefixes[relation] ?? "Similar ", chip(isMixed ? "plain" : relation, label)], shown.cells)))));
}

function card(entry) {
  const shown = data.open[entry.row];
  const percent = Math.round(100 * shown.p);
  const chance = percent > 99 ? ">99%" : percent < 1 ? "<1%" : `${percent}%`;
  const button = (value, ...text) => element("button", { value }, text);
  const node = element("article.card", { tabIndex: -1 },
    element("header", {},
      element("p.verdict", {},
        chip(hasSuggestion(shown) && shown.given >= 0 ? "given" : "plain", className(shown.given)),
        hasSuggestion(shown) && [element("span.aside", {}, "→"), chip("suggested", className(shown.suggested))]),
      shown.p !== null && element("p.chance", { title: `Probability that the label is wrong: ${shown.p}` },
        element("b", {}, chance), shown.flagged ? " likely wrong" : ", not flagged")),
    data.layout === "cells" ? sheet(entry) : sideBySide(entry),
    element("footer", {},
      element("p.place", { title: place(entry.row, shown) }, place(entry.row, shown)),
      element("p.outcome", {}),
      element("div.actions", {},
        hasSuggestion(shown) && button("accept", "Accept"), shown.given >= 0 && button("keep", "Keep"),
        button("relabel", "Relabel…"), button("drop", "Drop"))));
  node.dataset.row = entry.row;
  return node;
}

function showDecision(node, decision) {
  const shown = data.open[node.dataset.row];
  const action = decision?.action ?? "";
  const pressed = action === "relabel" && decision.label === shown.suggested ? "accept" : action;
  node.dataset.action = action;
  node.querySelector(".outcome").textContent =
    { keep: "✓ Kept", relabel: `✓ Now ${className(decision?.label)}`, drop: "✕ Dropped" }[action] ?? "";
  for (const button of node.querySelectorAll("button")) button.ariaPressed = button.value === pressed;
}
