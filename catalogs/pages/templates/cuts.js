// A cut that is dragged over a histogram, and tells how much audio it keeps.

/** Quoted so that a shell passes the condition on as it is. */
function whereOption(condition) {
  const isPlain = !/["$`\\]|!(?!=)/.test(condition);
  return `--where ${isPlain ? `"${condition}"` : `'${condition.replaceAll("'", "'\\''")}'`}`;
}

function setUpCuts(part) {
  for (const panel of part.querySelectorAll(".cut")) {
    const cut = JSON.parse(panel.dataset.cut);
    const svg = panel.parentNode.querySelector("svg");
    const slider = panel.querySelector("input");
    const side = panel.querySelector(".side");
    const [left, right] = [cut.edges[0].x, cut.edges.at(-1).x];
    let keepsAbove = true;

    const show = () => {
      const edge = cut.edges[slider.value];
      const condition = `${cut.column} ${keepsAbove ? ">=" : "<"} ${edge.value}`;
      const shade = svg.querySelector(".shade");
      shade.setAttribute("x", keepsAbove ? left : edge.x);
      shade.setAttribute("width", keepsAbove ? edge.x - left : right - edge.x);
      svg.querySelector(".knife").setAttribute("d", `M${edge.x} 2V${cut.baseline}`);
      side.textContent = keepsAbove ? "≥" : "<";
      panel.querySelector("output").textContent = `Keeps ${keepsAbove ? edge.above : edge.below}`;
      panel.querySelector("code").textContent = whereOption(condition);
      panel.dataset.condition = condition;
    };
    const drag = (event) => {
      if (!(event.buttons & 1)) return;
      const box = svg.getBoundingClientRect();
      const x = ((event.clientX - box.left) / box.width) * svg.viewBox.baseVal.width;
      slider.value = Math.round(((x - left) / (right - left)) * slider.max);
      show();
    };
    svg.onpointerdown = (event) => (svg.setPointerCapture(event.pointerId), drag(event));
    svg.onpointermove = drag;
    slider.oninput = show;
    side.onclick = () => ((keepsAbove = !keepsAbove), show());
    show();
  }
}
