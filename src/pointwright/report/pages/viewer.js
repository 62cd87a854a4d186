// Connects a page's legends and its readout to the stage.
async function createViewer(root, data) {
  const all = (selector, within = root) => [...within.querySelectorAll(selector)];
  const points = await unpackPoints(decodeBase64(data.packed), data);
  const [keys, radios] = [".key", ".colourings input"].map((one) => all(one));
  const readout = root.querySelector("output");

  // What the first legend hides stays hidden in every colouring.
  function colour(colours, panel) {
    const index = radios.findIndex((radio) => radio.checked);
    const shown = (key) => Uint8Array.from({ length: 256 }, (_, code) => key.elements[code]?.checked ?? true);
    const [filter, own] = [shown(keys[0]), shown(keys[index])];
    const table = Uint32Array.from(data.colourings[index].table, (rgb, code) => own[code] * pixelOf(rgb));
    const [classes, codes] = [points.codes[0], points.codes[index]];
    for (let point = 0; point < points.count; point++) {
      colours[point] = (points.panels[point] >> panel) & filter[classes[point]] ? table[codes[point]] : 0;
    }
    keys.forEach((key, i) => (key.hidden = i !== index && (i > 0 || !key.elements.length)));
    keys[0].classList.toggle("filter", index > 0);
  }

  function describe(point) {
    const named = keys.flatMap((key, index) => {
      const name = all("label span", key)[points.codes[index][point]];
      return name ? [`${data.colourings[index].title}: ${name.textContent}`] : [];
    });
    const own = data.coordinates, at = (axis) => own.origin[axis] + own.step[axis] * points.xyz[3 * point + axis];
    const text = (axis, i) => `${"xyz"[i]} ${(own.signs[i] * at(axis)).toFixed(Math.max(own.decimals[axis], 0))}`;
    const place = own ? own.axes.map(text) : [];
    return [place.join(", "), ...named].join("\n").trim();
  }

  const act = (renderer) => ({
    choose(pixel) {
      const point = renderer.pointAt(...pixel);
      stage.chosen = stage.anchor = point < 0 ? null : stage.placeOf(point);
      readout.value = point < 0 ? "" : describe(point);
      stage.redraw({ moving: false });
    },
  });
  const stage = createStage(root, data, points, { colour, act }), { camera } = stage;
  for (const switches of all(".key, .colourings, .lines")) switches.oninput = stage.recolour;
  stage.recolour();
  stage.settle();

  return {
    camera,
    lookAt(text, distance) {
      const mark = data.marks.find((one) => one.text === text);
      if (!mark) return;
      Object.assign(camera, { target: moved(mark.xyz, [0, 0, 1], -distance / 10), distance });
      root.scrollIntoView({ block: "center" });
      stage.redraw();
    },
  };
}
