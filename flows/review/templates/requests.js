// Talking to the server, and to the reviewer.

const $ = (selector) => document.querySelector(selector);
const facts = JSON.parse($("#app").dataset.facts);
const token = new URLSearchParams(location.search).get("token");

/** An element whose strings stay text. */
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

async function request(name, body = {}) {
  const response = await fetch(`/api/${name}`, {
    method: "POST",
    headers: { Authorization: `Bearer ${token}` },
    body: JSON.stringify(body),
  }).catch(() => {
    throw new Error("speechwash review has stopped. Start it again, and open its new address.");
  });
  if (response.ok) return response.json();
  throw new Error(response.status === 400 ? (await response.json()).error : await response.text());
}

let statusTimer;

function tell(text, { isError = false, stays = false } = {}) {
  Object.assign($("#status"), { textContent: text, hidden: false, className: isError ? "error" : "" });
  clearTimeout(statusTimer);
  if (!stays) statusTimer = setTimeout(() => ($("#status").hidden = true), isError ? 12000 : 2500);
}

const complain = (error) => tell(error.message, { isError: true });

let queue = Promise.resolve();
let queued = 0;

/** Run after all that was asked for earlier, so that quick keys meet the clips they were meant for. */
function inTurn(action) {
  $("#app").ariaBusy = ++queued > 0;
  queue = queue.then(action).catch(complain).finally(() => ($("#app").ariaBusy = --queued > 0));
}

/** Ask for a text. The box stays open, with what was typed, until `save` has succeeded. */
function ask({ title, value = "", hint = "", isLong = false, save }) {
  const dialog = $("#ask");
  const [long, short] = dialog.querySelectorAll("textarea, input");
  const input = isLong ? long : short;
  const note = dialog.querySelector(".hint");
  [long.hidden, short.hidden] = [!isLong, isLong];
  dialog.querySelector("b").textContent = title;
  note.textContent = hint;
  $("#suggestions").replaceChildren();
  input.value = value;
  const submit = () =>
    inTurn(async () => {
      if (!dialog.open) return;
      try {
        await save(input.value);
        dialog.close();
      } catch (error) {
        note.textContent = error.message;
      }
    });
  input.onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing || event.keyCode === 229) return;
    event.preventDefault();
    submit();
  };
  for (const button of dialog.querySelectorAll("button")) {
    button.onclick = button.value ? submit : () => dialog.close();
  }
  dialog.showModal();
  input.focus();
  if (!isLong) input.select();
}
