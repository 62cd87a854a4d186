const NO_CLASS = 255;

// Returns the marked points that have few marks of their class around them, as clicks do.
// The points are in Morton order, so those that are near in the order are near in space.
function findLoneMarks(marks) {
  const NEAR_POINTS = 256, MOST_NEAR = 2, MOST_PINS = 2000;
  const byClass = Array.from({ length: NO_CLASS }, () => []);
  for (let point = 0; point < marks.length; point++) if (marks[point] !== NO_CLASS) byClass[marks[point]].push(point);
  const isLone = (point, at, all) => !(point - all[at - MOST_NEAR - 1] < NEAR_POINTS || all[at + MOST_NEAR + 1] - point < NEAR_POINTS);
  return byClass.flatMap((points) => points.filter(isLone)).slice(0, MOST_PINS);
}

// The click, the brush and the lasso. It draws them, and the pins of marks, on a canvas over the points.
class MarkingTools {
  static PIN_RADIUS = 5.5;

  // `page` has `mayMark()`, `mark(points)`, `getColour()`, `listPins()`, `describe(point)` and `onChange()`.
  constructor(root, page) {
    Object.assign(this, { root, page, pointer: null, path: null, isSpaceDown: false });
    this.canvas = root.querySelector("#pins");
    this.size = root.querySelector("#size input");
    this.erase = root.querySelector("#erase");
    root.querySelector("#toolbar").oninput = () => this.#showChoice();
    addEventListener("keyup", (event) => event.key === " " && this.#holdSpace(false));
    addEventListener("blur", () => this.#holdSpace(false));
  }

  attach(stage) {
    const [renderer] = stage.renderers;
    Object.assign(this, { stage, picker: new Picker(renderer) });
    const follow = (event) => {
      this.pointer = event.type === "pointerleave" ? null : [event.offsetX, event.offsetY];
      this.isPressed = event.buttons > 0;
      this.draw();
    };
    for (const type of ["pointermove", "pointerup", "pointerleave"]) renderer.canvas.addEventListener(type, follow);
    this.#showChoice();
  }

  get tool() {
    return this.root.querySelector("[name=tool]:checked").value;
  }

  set tool(name) {
    this.root.querySelector(`[name=tool][value=${name}]`).checked = true;
    this.#showChoice();
  }

  #showChoice() {
    const turn = this.tool === "click" ? "Drag to turn" : "Space-drag or Alt-drag to turn";
    this.root.querySelector(".hint").textContent = `${turn} · Shift-drag to move · scroll or pinch to zoom`;
    this.size.parentElement.hidden = this.tool !== "brush";
    this.page.onChange();
    this.draw();
  }

  #holdSpace(isDown) {
    this.isSpaceDown = isDown;
    this.root.classList.toggle("turning", isDown);
  }

  // Acts on a key, and returns whether it was one of the tools'.
  pressKey(key) {
    const tool = { c: "click", b: "brush", l: "lasso" }[key], growth = { "[": 0.8, "]": 1.25 }[key];
    if (tool) this.tool = tool;
    else if (growth) this.size.value = Math.round(this.size.value * growth);
    else if (key === "e") this.erase.click();
    else if (key === " ") this.#holdSpace(true);
    else if (key === "escape" && this.path) this.path = null;
    else if (key === "f" && this.hovered >= 0) {
      this.stage.camera.target = this.stage.anchor = this.stage.placeOf(this.hovered);
      this.stage.camera.zoom(0.5);
      this.stage.redraw();
    } else return false;
    this.draw();
    return true;
  }

  // The answers to gestures. A double click goes nowhere, because its first click has made a mark.
  get gestures() {
    const isMarking = (event) => !this.isSpaceDown && !event.shiftKey && !event.altKey && !event.ctrlKey;
    return {
      goTo() {},
      choose: (pixel, event) => {
        if (this.tool !== "click" || event.detail > 1 || !isMarking(event) || !this.page.mayMark()) return;
        this.stage.settle();
        const point = this.#findPinAt(pixel) ?? this.picker.pointAt(pixel);
        this.page.mark(Uint32Array.from(point < 0 ? [] : [point]));
      },
      startStroke: (event, pixel) => {
        if (this.tool === "click" || event.button !== 0 || !isMarking(event) || !this.page.mayMark()) return;
        this.path = [pixel];
        this.draw();
        return { add: (next) => this.path?.push(next), end: () => this.#endStroke(), cancel: () => (this.path = null) };
      },
    };
  }

  #endStroke() {
    if (!this.path) return;
    this.stage.settle();
    const points = this.picker.pointsUnder((context) => this.#paintPath(context));
    this.path = null;
    this.page.mark(points);
    this.draw();
  }

  #paintPath(context) {
    context.beginPath();
    for (const corner of this.path) context.lineTo(...corner);
    if (this.tool === "lasso") return context.fill();
    context.lineTo(this.path.at(-1)[0] + 0.01, this.path.at(-1)[1]); // So that a press without a move leaves a dot.
    Object.assign(context, { lineWidth: 2 * this.size.value, lineCap: "round", lineJoin: "round" });
    context.stroke();
  }

  #listPinsInView() {
    const { stage, canvas, picker } = this, project = stage.camera.projector(canvas.clientWidth, canvas.clientHeight);
    return this.page.listPins()
      .map((pin) => ({ ...pin, pixel: project(stage.placeOf(pin.point)) }))
      .filter((pin) => picker.renderer.colours[pin.point] !== 0 && picker.isInView(pin.pixel));
  }

  // A click on a pin means its point, so that a wrong mark can be changed or erased.
  #findPinAt([x, y]) {
    const isHit = ({ pixel }) => Math.hypot(pixel[0] - x, pixel[1] - y) <= MarkingTools.PIN_RADIUS + 1;
    return this.#listPinsInView().find(isHit)?.point;
  }

  draw() {
    const { canvas, stage } = this, context = canvas.getContext("2d"), colour = this.page.getColour();
    if (!stage?.renderers[0].image) return;
    this.hovered = this.pointer && !this.isPressed ? this.picker.pointAt(this.pointer) : -1;
    this.root.querySelector("output").value = this.hovered < 0 ? "" : this.page.describe(this.hovered);
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio }); // This clears it.
    context.scale(devicePixelRatio, devicePixelRatio);

    // A dark and a white line together show on any colour.
    function outline(dark, light) {
      for (const [strokeStyle, lineWidth] of [["#1d242c", dark], ["white", light]]) {
        Object.assign(context, { strokeStyle, lineWidth }).stroke();
      }
    }
    function ring([x, y], radius, fillStyle, dark = 3.5, light = 1.8) {
      context.beginPath();
      context.arc(x, y, radius, 0, 2 * Math.PI);
      if (fillStyle) Object.assign(context, { fillStyle }).fill();
      outline(dark, light);
    }

    for (const pin of this.#listPinsInView()) ring(pin.pixel, MarkingTools.PIN_RADIUS, pin.colour);
    if (stage.chosen) {
      const pixel = stage.camera.projector(width, height)(stage.chosen);
      if (pixel[2] > 0) ring(pixel, 20, null, 7, 3);
    }
    if (this.path) {
      Object.assign(context, { fillStyle: colour, strokeStyle: colour, globalAlpha: 0.55 });
      this.#paintPath(context);
      context.globalAlpha = 1;
      if (this.tool === "lasso") outline(3, 1.2);
    }
    if (this.pointer && this.tool === "brush") ring(this.pointer, Number(this.size.value), null, 2.5, 1);
  }
}
