// Makes a <kbd> show a class's colour, and its key if it has one.
function paintSwatch(swatch, colour, index) {
  Object.assign(swatch, { className: "swatch", textContent: index < 9 ? index + 1 : "" });
  Object.assign(swatch.style, { background: colour, color: chooseInk(colour) });
}

// The steps, the list of classes and the estimate of quality. Names only ever go into `textContent`.
class Sidebar {
  #drawn = "";

  // `act` has `choose`, `toggle`, `add`, `rename` and `remove`, which take a class's name.
  constructor(root, act) {
    Object.assign(this, { act, find: (selector) => root.querySelector(selector) });
    this.input = this.find("#add input");
    this.find("#add").onsubmit = async (event) => {
      event.preventDefault();
      const name = this.input.value.trim();
      this.input.value = "";
      if (name && !(await act.add(name))) this.input.value ||= name;
    };
    this.find("#suggestions").onclick = ({ target }) => target.value && act.add(target.value);
  }

  show(state, chosen, hidden) {
    const { classes } = state, step = classes.length < 2 ? 0 : state.hasLearnt && classes.every((one) => one.isKnown) ? 2 : 1;
    [...this.find("#steps").children].forEach((item, index) => {
      item.classList.toggle("done", index < step);
      item.ariaCurrent = index === step ? "step" : null;
    });
    for (const button of this.find("#suggestions").children) {
      button.hidden = state.hasLearnt || classes.some((one) => one.name === button.value);
    }
    this.#showQuality(state);

    // Rows are rebuilt only when they differ, and not under a name that is being typed.
    const wanted = JSON.stringify([classes, chosen, [...hidden]]), list = this.find("#classes");
    if (wanted === this.#drawn || list.querySelector("input")) return;
    const buttons = () => [...list.querySelectorAll("button")], focused = buttons().indexOf(document.activeElement);
    list.replaceChildren(...classes.map((one, index) => this.#makeRow(one, index, one.id === chosen, hidden.has(one.id))));
    buttons()[focused]?.focus();
    this.#drawn = wanted;
  }

  #showQuality({ hasLearnt, quality: { checked, correct, accuracy } }) {
    this.find("#progress").hidden = !hasLearnt;
    Object.assign(this.find("meter"), { hidden: accuracy === null, value: accuracy ?? 0 });
    this.find("#quality").textContent = accuracy === null
      ? "Too few marks to tell. Each new mark is compared with what was predicted there before."
      : `It had ${correct} of your last ${checked} marks right before it learnt them. `
        + "That is no score for the whole scan: it is low if you mostly mark mistakes.";
  }

  #makeRow({ name, id, colour, marks }, index, isChosen, isHidden) {
    const row = this.find("#class-row").content.firstElementChild.cloneNode(true);
    const [choose, show, rename, remove] = row.children, [swatch, text, count] = choose.children;
    paintSwatch(swatch, colour, index);
    text.textContent = name;
    count.textContent = marks.toLocaleString("en", { notation: "compact" });
    row.classList.toggle("hidden", isHidden);
    Object.assign(choose, { ariaPressed: isChosen, title: `${name}: label ${id}, marked points: ${marks}`, onclick: () => this.act.choose(name) });
    for (const [button, verb, onclick] of [
      [show, isHidden ? "Show" : "Hide", () => this.act.toggle(name)],
      [rename, "Rename", () => this.#startRenaming(row, name)],
      [remove, "Remove", () => this.act.remove(name)],
    ]) Object.assign(button, { title: `${verb} ${name}`, ariaLabel: `${verb} ${name}`, onclick });
    return row;
  }

  #startRenaming(row, name) {
    const input = Object.assign(document.createElement("input"), { value: name, maxLength: this.input.maxLength, ariaLabel: `New name for ${name}` });
    const parts = [...row.children];
    input.onkeydown = (event) => {
      if (event.key === "Escape") input.value = name;
      if (["Escape", "Enter"].includes(event.key) && !event.isComposing) input.blur();
    };
    input.onblur = () => {
      input.onblur = null;
      row.replaceChildren(...parts);
      if (![name, ""].includes(input.value.trim())) this.act.rename(name, input.value.trim());
    };
    row.replaceChildren(input);
    input.focus();
    input.select();
  }
}
