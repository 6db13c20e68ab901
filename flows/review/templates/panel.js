// The clip that is shown in full.

const panel = {
  box: $("#panel"),
  place: null,
  clip: null,
  loading: Promise.resolve(),
  enhancing: Promise.resolve(), // Apart from `loading`, since it may take seconds.
  playsAtOnce: false,
  turn: 0, // Tells an answer that is still wanted from one that the reviewer has moved on from.

  show(place, { plays = this.playsAtOnce } = {}) {
    const turn = ++this.turn;
    forgetPlayers(this.box);
    [this.place, this.clip] = [place, null];
    this.box.ariaBusy = place !== null;
    if (place === null) return this.box.replaceChildren();
    // One request at a time: a held arrow key must not have the server read every clip on the way.
    this.loading = this.loading.then(async () => {
      if (turn === this.turn) await this.load(turn, plays, false);
    });
  },

  async load(turn, plays, may_enhance) {
    let clip;
    try {
      clip = await request("clip", { place: this.place, may_enhance });
    } catch (error) {
      if (turn !== this.turn) return;
      this.box.ariaBusy = false;
      return this.box.replaceChildren(element("p", { className: "hint" }, error.message));
    }
    if (turn !== this.turn) return;
    // The server has escaped every text in this.
    const made = element("template", { innerHTML: clip.html }).content;
    const playing = current && !audioOf(current).paused ? audioOf(current) : null;
    const instant = playing?.currentTime; // It goes on when the second take arrives.
    forgetPlayers(this.box);
    this.box.replaceChildren(made);
    [this.clip, this.box.ariaBusy] = [clip, false];
    if (this.chosenTake() && (plays || (may_enhance && playing))) {
      play(this.chosenTake(), may_enhance ? instant : 0);
    }
    if (!clip.pending) return;
    this.enhancing = this.enhancing.then(() => turn === this.turn && this.load(turn, false, true));
  },

  /** The version that is in the dataset, or else the source. */
  chosenTake() {
    return this.box.querySelector(".take.stored") ?? this.box.querySelector(".take");
  },

  async whenShown(action) {
    await this.loading;
    if (this.clip) await action(this.clip);
  },
};
