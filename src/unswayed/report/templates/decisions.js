// The decisions, as a log of steps in the browser's storage. Undo takes back the last step.

const source = document.getElementById("data");
const data = JSON.parse(source.textContent);

class Decisions extends EventTarget {
  #key = `unswayed:${source.dataset.key}`;
  #steps = [];
  byRow = new Map();
  isSaved = true;

  constructor() {
    super();
    this.#load();
    // Another tab with this page would otherwise overwrite what is decided here.
    addEventListener("storage", (event) => event.key === this.#key && this.#load());
  }

  get canUndo() {
    return this.#steps.length > 0;
  }

  /** One step: a list of {row, action, label}. */
  add(step) {
    this.#steps.push(step);
    this.#save();
  }

  undo() {
    const step = this.#steps.pop();
    this.#save();
    return step;
  }

  asCsv() {
    const lines = [...this.byRow.values()].sort((a, b) => a.row - b.row).map(({ row, action, label }) => {
      const [before, after] = data.open[row].csv;
      return [before, action, data.csv.labels[label] ?? "", after].join(",");
    });
    const text = [data.csv.header, ...data.csv.earlier, ...lines, ""].join("\n");
    // Excel takes a file for UTF-8 only if it has a byte-order mark.
    return /[^\0-\x7f]/.test(text) ? `\ufeff${text}` : text;
  }

  #load() {
    try {
      this.#steps = JSON.parse(localStorage.getItem(this.#key)) ?? [];
    } catch {
      this.isSaved = false;
    }
    this.#changed();
  }

  #save() {
    try {
      localStorage.setItem(this.#key, JSON.stringify(this.#steps));
      this.isSaved = true;
    } catch {
      this.isSaved = false;
    }
    this.#changed();
  }

  #changed() {
    this.byRow = new Map(this.#steps.flat().map((decision) => [decision.row, decision]));
    this.dispatchEvent(new Event("change"));
  }
}
