// What keys and buttons do.

// While audio is made, or a box for typing is on its way, keys would decide what nobody meant.
let isDeaf = false;

function countDecisions(count) {
  $("#decisions").textContent = count ? `${count.toLocaleString("en")} decision${count > 1 ? "s" : ""} saved` : "";
}

/** Returns the index of the clip on this page, or -1. */
function decided({ told, row, decisions }) {
  tell(told);
  countDecisions(decisions);
  return row && list() ? list().replace(row) : -1;
}

async function decide(kind) {
  const place = panel.place;
  if (place === null) return;
  const isInList = list().row?.place === place;
  const isRestored = kind === "keep" && isInList && list().row.cells.outcome === "dropped";
  if (kind === "take" || isRestored) tell("Making that version…", { stays: true });
  decided(await request("decide", { kind, place }));
  const goesOn = kind !== "take" && !isRestored && isInList; // New audio is for hearing first.
  if (!(goesOn && (await list().move(1)))) panel.show(place, { plays: !goesOn && panel.playsAtOnce });
}

function edit({ id, text }) {
  const place = panel.place;
  const save = async (text) => {
    decided(await request("correct", { place, text }));
    panel.show(place, { plays: false });
  };
  ask({ title: `Text of ${id}`, value: text ?? "", isLong: true, save });
}

function rename({ speaker }) {
  if (speaker === null) return tell("This clip has no speaker.");
  const save = async (name) => {
    decided(await request("rename", { speaker, name }));
    await list().load(list().offset, list().index);
  };
  ask({ title: `Rename ${speaker}`, value: speaker, hint: "Another voice’s name merges the two.", save });
  const suggest = ({ rows }) =>
    $("#suggestions").replaceChildren(...rows.map((row) => element("option", { value: row.speaker })));
  request("voices", { limit: 500 }).then(suggest, complain);
}

async function undo() {
  const answer = await request("undo");
  const index = decided(answer);
  if (index >= 0) await list().select(index);
  else if (answer.row && list()) panel.show(answer.row.place);
  else await showView($("#app").dataset.view);
}

function playSpot({ spot }) {
  const take = current ?? panel.chosenTake();
  if (spot === null) tell("The guard marked no spot in this clip.");
  else if (take) play(take, Math.max(0, spot - 1 - take.dataset.start));
}

const withTake = (action) => () => panel.whenShown(() => panel.chosenTake() && action(current ?? panel.chosenTake()));
const amongVoices = (action) => () => list() === lists.voices && list().row && action(list());

const COMMANDS = {
  next: () => list()?.move(1),
  previous: () => list()?.move(-1),
  nextPage: () => list()?.turnPage(1, 0),
  previousPage: () => list()?.turnPage(-1, 0),
  play: withTake(toggle),
  switch: withTake(switchTake),
  spot: () => panel.whenShown(playSpot),
  auto: () => tell((panel.playsAtOnce = !panel.playsAtOnce) ? "Each clip plays as it is shown" : "Clips wait for Space"),
  keep: () => decide("keep"),
  reject: () => decide("reject"),
  take: () => decide("take"),
  edit: () => panel.whenShown(edit),
  name: () => panel.whenShown(rename),
  undo,
  clips: () => showView("clips"),
  voices: () => showView("voices"),
  cuts: () => showView("cuts"),
  nextSample: amongVoices((voices) => voices.hearAnother(1)),
  previousSample: amongVoices((voices) => voices.hearAnother(-1)),
  clipsOfVoice: amongVoices(({ row }) => narrow(`speaker = ${inQuotes(row.speaker)}`, "clips")),
  help: () => $("#help").showModal(),
  copy: async () => {
    if (!filter.where) return tell("There is no condition to copy.");
    await navigator.clipboard.writeText(whereOption(filter.where));
    tell(`Copied ${whereOption(filter.where)}`);
  },
};

const KEYS = {
  ArrowDown: "next", ArrowUp: "previous", PageDown: "nextPage", PageUp: "previousPage",
  ArrowRight: "nextSample", ArrowLeft: "previousSample", Enter: "clipsOfVoice",
  " ": "play", x: "switch", g: "spot", a: "auto",
  k: "keep", r: "reject", t: "take", e: "edit", n: "name", u: "undo",
  Digit1: "clips", Digit2: "voices", Digit3: "cuts", h: "help", "?": "help",
};
const FIELDS = { s: "#search", "/": "#search", f: "#where" };

function run(command) {
  if (isDeaf) return;
  const restores = command === "keep" && list()?.row?.cells?.outcome === "dropped";
  isDeaf = restores || ["take", "edit", "name"].includes(command);
  inTurn(COMMANDS[command]);
  if (isDeaf) inTurn(() => (isDeaf = false));
}

document.addEventListener("keydown", (event) => {
  const { target } = event;
  const key = keyOf(event);
  const isUndo = (event.ctrlKey || event.metaKey) && !event.shiftKey && key === "z";
  const command = isUndo ? "undo" : (KEYS[key] ?? KEYS[event.code]);
  const isTyping = target.matches("textarea, input[type=search]") || $("dialog[open]");
  if (isTyping || (!isUndo && (event.ctrlKey || event.metaKey || event.altKey))) return;
  // These keys have a meaning of their own there.
  if (target.matches("button, input") && (key === " " || key === "Enter")) return;
  if (key.match(/^(Arrow|Page)/) && (!list() || (list() === lists.clips && key.match(/Left|Right/)))) return;
  if (!command && !FIELDS[key]) return;
  event.preventDefault();
  if (FIELDS[key]) isDeaf || $(FIELDS[key]).focus();
  else if (!event.repeat || (["next", "previous"].includes(command) && !queued)) run(command);
});

document.addEventListener("click", (event) => {
  const command = event.target.closest("[data-command]")?.dataset.command;
  if (command) run(command);
  // After a click with the mouse, Space should play, and not press that button again.
  if (event.detail && document.activeElement.matches("#app button")) document.activeElement.blur();
});
$("#ask").onclose = () => document.activeElement.blur();

countDecisions(facts.decisions);
inTurn(() => applyFilter());
