// Players. They may be added to the page at any time.

let current = null; // The take that is playing or was played last.
const audioOf = (take) => take.querySelector("audio");

/** The Latin letter of a key: its own, or on another script's layout that of its place. */
function keyOf(event) {
  const isForeign = /^[^\p{ASCII}\p{Script=Latin}]+$/u.test(event.key) || event.key === "Process";
  const place = /^Key([A-Z])$/.exec(event.code);
  const key = place && isForeign ? place[1] : event.key;
  return key.length === 1 ? key.toLowerCase() : key;
}

function play(take, seconds) {
  const previous = current;
  current = take;
  if (previous && previous !== take) {
    const together = previous.parentNode === take.parentNode && "aligned" in take.parentNode.dataset;
    const instant = Number(previous.dataset.start) + audioOf(previous).currentTime - take.dataset.start;
    const holdsIt = together && !audioOf(previous).ended && instant < take.dataset.seconds;
    seconds ??= holdsIt ? Math.max(instant, 0) : 0;
    audioOf(previous).pause();
    previous.classList.remove("current");
  }
  if (seconds !== undefined) audioOf(take).currentTime = seconds;
  take.classList.add("current");
  // A pause that comes before playback has begun rejects this promise, and that is no fault.
  audioOf(take).play().catch((error) => error.name === "AbortError" || console.error(error));
}

function toggle(take) {
  if (audioOf(take).paused) play(take);
  else audioOf(take).pause();
}

function switchTake(from) {
  const takes = [...from.parentNode.querySelectorAll(".take")];
  play(takes[(takes.indexOf(from) + 1) % takes.length]);
}

/** Call it on a part of the page that is hidden or taken away. */
function forgetPlayers(part) {
  if (!current || !part.contains(current)) return;
  audioOf(current).pause();
  current.classList.remove("current");
  current = null;
}

function follow(take) {
  const audio = audioOf(take);
  const cursor = take.querySelector(".cursor");
  if (!cursor) return;
  cursor.style.left = `${100 * Math.min(audio.currentTime / take.dataset.seconds, 1)}%`;
  if (!audio.paused) requestAnimationFrame(() => follow(take));
}

document.addEventListener("click", (event) => {
  const take = event.target.closest(".take");
  const picture = event.target.closest(".spectrogram");
  if (picture) {
    const box = picture.getBoundingClientRect();
    take.querySelector("button").focus({ preventScroll: true });
    play(take, ((event.clientX - box.left) / box.width) * take.dataset.seconds);
  } else if (take && event.target.closest("button")) toggle(take);
});

for (const type of ["play", "pause"]) {
  const show = ({ target }) => {
    const take = target.closest(".take");
    take.querySelector("button").ariaPressed = !target.paused;
    follow(take);
  };
  document.addEventListener(type, show, true); // These events do not bubble.
}
