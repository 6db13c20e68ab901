// The search and the condition, which every view obeys, and the histograms that add to it.

const filter = { where: "", search: "" };
const inQuotes = (text) => `'${text.replaceAll("'", "''")}'`;

async function showView(view, { afresh = false } = {}) {
  $("#app").dataset.view = view;
  for (const tab of document.querySelectorAll("#top [role=tab]")) tab.ariaSelected = tab.dataset.command === view;
  if (view === "cuts") return showCuts();
  await (afresh ? list().load() : list().load(list().offset, list().index));
}

/** A condition that is refused leaves the last good one in force. */
async function applyFilter(view = $("#app").dataset.view) {
  const earlier = { ...filter };
  Object.assign(filter, { where: $("#where").value.trim(), search: $("#search").value.trim() });
  try {
    if (view === "cuts") await lists.clips.fetch(0, 0);
    await showView(view, { afresh: true });
  } catch (error) {
    Object.assign(filter, earlier);
    Object.assign($("#problem"), { textContent: error.message, hidden: false });
    return false;
  }
  for (const other of Object.values(lists)) if (other !== list()) [other.offset, other.index] = [0, 0];
  for (const preset of $("#presets").children) preset.ariaPressed = preset.dataset.where === filter.where;
  return ($("#problem").hidden = true);
}

function narrow(condition, view) {
  const earlier = /\bor\b/i.test(filter.where) ? `(${filter.where})` : filter.where;
  $("#where").value = earlier ? `${earlier} and ${condition}` : condition;
  return applyFilter(view);
}

function filterBy({ name, sql, isNumber }) {
  const condition = (typed) => {
    if (!typed) return `${sql} is null`;
    if (!isNumber) return `contains(lower(${sql}::text), lower(${inQuotes(typed)}))`;
    const found = /^(<=|>=|!=|<|>|=)?\s*(-?\d*[.,]?\d+)$/.exec(typed);
    if (!found) throw new Error("Type a number, after <, >, <=, >= or != if you like.");
    return `${sql} ${found[1] ?? "="} ${found[2].replace(",", ".")}`;
  };
  ask({
    title: `Filter by ${name}`,
    hint: `${isNumber ? "Such as > 4 or = 0" : "A part of the value"}. Nothing finds the clips without a value.`,
    save: (typed) => narrow(condition(typed.trim())),
  });
}

let cutsTurn = 0;

function showCuts() {
  const [turn, grid] = [++cutsTurn, $("#cuts .columns")];
  const numbers = facts.columns.filter((column) => column.isNumber && column.name !== "sample_rate");
  numbers.sort((a, b) => (b.name === facts.score) - (a.name === facts.score));
  panel.show(null);
  grid.replaceChildren();
  (async () => {
    for (const { name } of numbers) {
      const html = await request("plot", { ...filter, column: name });
      if (turn !== cutsTurn || list()) return;
      const made = element("template", { innerHTML: html }).content;
      const cut = made.querySelector(".cut");
      const onclick = () => inTurn(() => narrow(cut.dataset.condition));
      cut?.querySelector("p").append(element("button", { className: "act apply", onclick }, "Apply"));
      setUpCuts(made);
      grid.append(made);
    }
  })().catch(complain);
}

let typingTimer;

for (const input of [$("#search"), $("#where")]) {
  const isChanged = () => input.value.trim() !== filter[input.id];
  input.oninput = () => {
    clearTimeout(typingTimer);
    // Half a condition is an error, so it waits for Enter unless it has been cleared.
    if (input.id === "where" && input.value) return;
    typingTimer = setTimeout(() => inTurn(() => isChanged() && applyFilter()), 250);
  };
  input.onkeydown = (event) => {
    if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
    event.preventDefault();
    if (event.key === "Escape") input.blur();
    else inTurn(async () => (await applyFilter()) && input.blur());
  };
}

$("#presets").onclick = ({ target }) => {
  if (target.dataset.where === undefined) return;
  $("#where").value = target.dataset.where;
  inTurn(() => applyFilter());
};
