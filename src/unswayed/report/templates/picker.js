// The dialog in which a class is chosen by typing part of its name.

const byId = (id) => document.getElementById(id);
const MOST_CHOICES = 100;

/** Calls `chosen` with a class's code, unless the dialog is dismissed. */
function pickClass(suggested, chosen) {
  const [dialog, search, choices] = ["picker", "search", "choices"].map(byId);
  let codes, at;

  function choose(code) {
    dialog.close();
    chosen(code);
  }

  function mark(next) {
    at = Math.max(0, Math.min(next, codes.length - 1));
    [...choices.children].forEach((node, place) => node.classList.toggle("marked", place === at));
    choices.children[at].scrollIntoView({ block: "nearest" });
  }

  function list() {
    const typed = search.value.trim();
    const lower = typed.toLowerCase();
    const distance = (code) => {
      const name = data.classes[code];
      if (!typed) return code === suggested ? 0 : 1;
      return name === typed ? 0 : name.toLowerCase() === lower ? 1 : name.toLowerCase().startsWith(lower) ? 2 : 3;
    };
    codes = [...data.classes.keys()].filter((code) => data.classes[code].toLowerCase().includes(lower))
      .sort((a, b) => distance(a) - distance(b)).slice(0, MOST_CHOICES);
    const buttons = codes.map((code) => element("button", { onclick: () => choose(code), dir: "auto" }, data.classes[code]));
    choices.replaceChildren(...(codes.length ? buttons : [element("p.aside", {}, "No class has that name.")]));
    mark(0);
  }

  search.value = "";
  search.oninput = list;
  search.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing || !(step || event.key === "Enter")) return;
    event.preventDefault();
    if (step) mark(at + step);
    else if (codes.length) choose(codes[at]);
  };
  dialog.onclick = (event) => event.target === dialog && dialog.close();
  dialog.showModal();
  list();
}
