// The table of clips and the table of voices, a page at a time.

const PAGE = 100;
const COLOURS = { enhanced: 1, original: 0, dropped: 3 };

class List {
  rows = [];
  total = 0;
  offset = 0;
  index = 0;
  order = {};

  constructor(name) {
    this.name = name;
  }

  get row() {
    return this.rows[this.index];
  }

  fetch(offset, limit) {
    return request(this.name, { ...filter, ...this.order, offset, limit });
  }

  async load(offset = 0, index = 0) {
    const page = await this.fetch(offset, PAGE);
    if (offset && !page.rows.length) return this.load(Math.max(0, page.total - PAGE), PAGE);
    Object.assign(this, page, { offset });
    this.draw();
    await this.select(index);
  }

  draw() {
    const last = this.offset + this.rows.length;
    $("#rows thead").replaceChildren(element("tr", {}, ...this.headings()));
    $("#rows tbody").replaceChildren(...this.rows.map((row) => this.line(row)));
    $("#empty").hidden = this.rows.length > 0;
    $("#total").textContent = this.told;
    $("#range").textContent = last ? [this.offset + 1, last].map((n) => n.toLocaleString("en")).join("–") : "";
    $("[data-command=previousPage]").disabled = !this.offset;
    $("[data-command=nextPage]").disabled = last >= this.total;
    this.highlight();
  }

  highlight() {
    [...$("#rows tbody").rows].forEach((line, index) => (line.ariaSelected = index === this.index));
  }

  async select(index) {
    this.index = Math.max(0, Math.min(index, this.rows.length - 1));
    this.highlight();
    const [box, line] = [$("#rows"), $("#rows tbody").rows[this.index]];
    if (line) {
      const room = 2 * line.offsetHeight;
      const lowest = line.offsetTop + room - box.clientHeight;
      box.scrollTop = Math.min(Math.max(box.scrollTop, lowest), line.offsetTop - room);
    }
    await this.open();
  }

  async move(step) {
    const index = this.index + step;
    if (index < 0) await this.turnPage(-1, PAGE);
    else if (index >= this.rows.length) return this.turnPage(1, 0);
    else await this.select(index);
    return true;
  }

  /** Rows that a decision took out of the filter stay in sight, and are not counted again. */
  async turnPage(step, index) {
    if (step < 0) return this.offset && this.load(Math.max(0, this.offset - PAGE), Math.min(index, this.offset - 1));
    if (this.offset + this.rows.length >= this.total) return false;
    const gone = this.total - (await this.fetch(0, 0)).total;
    await this.load(Math.max(0, this.offset + this.rows.length - gone), index);
    return true;
  }
}

class ClipList extends List {
  get columns() {
    return facts.columns.filter((column) => column.isShown);
  }

  headings() {
    const heading = (column) => {
      const cell = element(
        "th",
        { className: column.isNumber ? "number" : "" },
        element("button", { className: "sort", title: `Sort by ${column.name}`, onclick: () => inTurn(() => this.sort(column)) }, column.name),
        element("button", { className: "funnel", title: `Filter by ${column.name}`, onclick: () => filterBy(column) }),
      );
      if (this.order.order_by === column.name) cell.ariaSort = this.order.descending ? "descending" : "ascending";
      return cell;
    };
    return [element("th"), ...this.columns.map(heading)];
  }

  line({ cells }) {
    const cell = ({ name, isNumber }) => {
      const made = element("td", { className: isNumber ? "number" : "", title: cells[name] });
      if (name === "outcome") {
        made.append(element("span", { className: `key series${COLOURS[cells.outcome]}` }, cells.outcome));
      } else if (name === "text" && !cells.text && cells.outcome === "dropped") {
        made.append(element("i", { className: "note" }, cells.reason.replaceAll("_", " ")));
      } else if (name === "id") made.append(element("bdi", {}, cells.id));
      else Object.assign(made, { textContent: cells[name], dir: isNumber ? "ltr" : "auto" });
      made.dataset.column = name;
      return made;
    };
    const signs = ({ keep: "✓", reject: "✕" }[cells.decision] ?? "") + (cells.edited ? "✎" : "");
    const title = [cells.decision, cells.edited].filter(Boolean).join(", ");
    const line = element("tr", {}, element("td", { className: "mark", title }, signs), ...this.columns.map(cell));
    line.dataset.decision = cells.decision;
    return line;
  }

  open() {
    panel.show(this.row?.place ?? null);
  }

  sort({ name }) {
    const { order_by, descending } = this.order;
    this.order = order_by !== name ? { order_by: name } : descending ? {} : { order_by, descending: true };
    return this.load();
  }

  /** Returns the row's index, or -1 if it is not on this page. */
  replace(row) {
    const index = this.rows.findIndex(({ place }) => place === row.place);
    if (index >= 0) {
      this.rows[index] = row;
      $("#rows tbody").rows[index].replaceWith(this.line(row));
      this.highlight();
    }
    return index;
  }
}

class VoiceList extends List {
  samples = [];
  sample = 0;

  headings() {
    const numbers = ["Audio", "Clips", facts.scoreTitle].map((name) => element("th", { className: "number" }, name));
    return [element("th"), element("th", {}, "Voice"), element("th"), ...numbers];
  }

  line({ speaker, seconds, time, clips, score }) {
    const share = element("i", { style: `width:${(100 * seconds) / this.rows[0].seconds}%` });
    return element(
      "tr",
      {},
      element("td"),
      element("td", { dir: "auto", title: speaker, style: "max-width:20em" }, speaker),
      element("td", { style: "width:100%;min-width:60px" }, element("div", { className: "bar series2" }, share)),
      ...[time, clips.toLocaleString("en"), score].map((value) => element("td", { className: "number" }, value)),
    );
  }

  async open() {
    this.samples = this.row ? await request("samples", { speaker: this.row.speaker }) : [];
    this.sample = 0;
    panel.show(this.samples[0] ?? null);
  }

  hearAnother(step) {
    if (!this.samples.length) return;
    this.sample = (this.sample + step + this.samples.length) % this.samples.length;
    panel.show(this.samples[this.sample], { plays: true });
  }

  replace() {
    return -1;
  }
}

const lists = { clips: new ClipList("clips"), voices: new VoiceList("voices") };
const list = () => lists[$("#app").dataset.view];

$("#rows tbody").onclick = (event) => {
  const index = event.target.closest("tr")?.sectionRowIndex;
  if (index !== undefined) inTurn(() => list().select(index));
};

for (const column of facts.columns) {
  const box = element("input", { type: "checkbox", name: column.name, checked: column.isShown });
  box.onchange = () => ((column.isShown = box.checked), lists.clips.draw());
  $("#columns").append(element("label", {}, box, " ", column.name));
}
