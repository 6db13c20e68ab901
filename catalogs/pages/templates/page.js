// A page to read: links to its sections, tabs, and the keys of its players.

for (const section of document.querySelectorAll("section[id]")) {
  const link = document.createElement("a");
  link.href = `#${section.id}`;
  link.textContent = section.querySelector("h2").textContent;
  document.querySelector("nav div").append(link);
}

for (const group of document.querySelectorAll(".tabs")) {
  const panels = [...group.querySelectorAll(":scope > [data-tab]")];
  const list = document.createElement("div");
  list.role = "tablist";
  const show = (chosen) =>
    panels.forEach((panel, index) => {
      panel.hidden = panel !== chosen;
      if (panel.hidden) forgetPlayers(panel);
      list.children[index].ariaSelected = panel === chosen;
    });
  for (const panel of panels) {
    const tab = document.createElement("button");
    tab.role = "tab";
    tab.textContent = panel.dataset.tab;
    tab.onclick = () => show(panel);
    list.append(tab);
  }
  group.prepend(list);
  show(panels[0]);
}

document.addEventListener("keydown", (event) => {
  if (!current || event.ctrlKey || event.metaKey || event.altKey) return;
  if (keyOf(event) === "x") {
    switchTake(current);
    current.querySelector("button").focus({ preventScroll: true });
  } else if (event.key === " " && !event.target.closest("button, summary")) {
    event.preventDefault();
    toggle(current);
  }
});

setUpCuts(document);
