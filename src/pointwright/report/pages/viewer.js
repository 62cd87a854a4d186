// Connects a page's legends and its readout to the stage.
// `root` gets the events "mark", whose detail is the text of a marker that was clicked, and "restart".
async function createViewer(root, data) {
  const MARK_REACH = 14, NO_VALUE = 255;
  const all = (selector, within = root) => [...within.querySelectorAll(selector)];
  const points = await unpackPoints(decodeBase64(data.packed), data);
  const [keys, radios] = [".key", ".colourings input"].map((one) => all(one));
  const readout = root.querySelector("output");

  // What any legend hides stays hidden in every colouring, and that legend stays in sight.
  function colour(colours, panel) {
    const index = radios.findIndex((radio) => radio.checked);
    const table = Uint32Array.from(data.colourings[index].table, pixelOf), codes = points.codes[index];
    for (let point = 0; point < points.count; point++) {
      colours[point] = (points.panels[point] >> panel) & 1 ? table[codes[point]] : 0;
    }
    keys.forEach((key, i) => {
      const isHidden = Uint8Array.from(key.elements, (box) => !box.checked), hides = isHidden.includes(1);
      const own = points.codes[i];
      for (let point = 0; hides && point < points.count; point++) if (isHidden[own[point]]) colours[point] = 0;
      key.hidden = !(i === index || hides || (i === 0 && isHidden.length) || key.contains(document.activeElement));
      key.classList.toggle("filter", i !== index);
    });
  }

  function describePlace(point) {
    const { origin, step, rotation, decimals } = data.coordinates;
    const upright = origin.map((start, axis) => start + step[axis] * points.xyz[3 * point + axis]);
    return rotation.map((_, i) => {
      const column = rotation.map((row) => row[i]), weights = column.map(Math.abs);
      const digits = Math.max(decimals[weights.indexOf(Math.max(...weights))], 0);
      return `${"xyz"[i]} ${dot(upright, column).toFixed(digits)}`;
    }).join(", ");
  }

  function describeValue(code, key, { ends: [low, high] }) {
    if (code === NO_VALUE) return "none";
    const ticks = all(".ticks span", key), end = { 0: ticks[0], [NO_VALUE - 1]: ticks.at(-1) }[code]?.textContent ?? "";
    const digits = Math.max(Math.ceil(2 - Math.log10(high - low)), 0);
    return (end.match(/^[≤≥] /) ?? "") + (low + ((high - low) * code) / (NO_VALUE - 1)).toFixed(digits);
  }

  function describe(point) {
    const named = data.colourings.flatMap((colouring, index) => {
      const code = points.codes[index][point], key = keys[index];
      const text = colouring.key === "confidence" ? describeValue(code, key, colouring) : all("label span", key)[code]?.textContent;
      return text ? [`${colouring.title}: ${text}`] : [];
    });
    return [data.coordinates ? describePlace(point) : "", ...named].join("\n").trim();
  }

  function reset() {
    for (const input of all(":is(.key, .colourings, .lines) input")) input.checked = input.defaultChecked;
    readout.value = "";
    root.dispatchEvent(new Event("restart"));
  }

  const act = (renderer) => ({
    choose([x, y]) {
      const mark = data.marks.find(({ pixel }) => pixel && Math.hypot(pixel[0] - x, pixel[1] - y) < MARK_REACH);
      if (mark) root.dispatchEvent(new CustomEvent("mark", { detail: mark.text }));
      const point = mark ? -1 : renderer.pointAt(x, y);
      stage.chosen = stage.anchor = point < 0 ? null : stage.placeOf(point);
      readout.value = point < 0 ? "" : describe(point);
      stage.redraw({ moving: false });
    },
  });
  const stage = createStage(root, data, points, { colour, reset, act });
  for (const switches of all(".key, .colourings, .lines")) switches.oninput = stage.recolour;
  stage.recolour();
  stage.settle();
  return { camera: stage.camera, stage, marks: data.marks, lines: data.lines };
}
