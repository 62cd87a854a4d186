// Connects the panels, their shared camera and the legends. `root.ariaBusy` is "false" once all is drawn.
async function createViewer(root, data) {
  const FRAME_MS = 14, SETTLE_MS = 150, MOST_PIXELS = 3e6;
  const all = (selector, within = root) => [...within.querySelectorAll(selector)];
  const points = await unpackPoints(data);
  const renderers = all("canvas").map((canvas) => new Renderer(canvas, points, data.step));
  const [keys, radios, lineSwitches] = [".key", ".colourings input", ".lines input"].map((one) => all(one));
  const [dots, readout] = ["[name=dots]", "output"].map((one) => root.querySelector(one));
  const [low, high] = data.box, extent = Math.hypot(...moved(high, low, -1)) || 1;
  const camera = Object.assign(new Camera(), { nearest: Math.min(data.spacing, extent / 100), farthest: 2000 * extent });
  const view = renderers[0].canvas;
  let chosen = null, untouched = true, coarseness = 1, frame = 0, settling = 0;

  const placeOf = (point) => data.step.map((step, axis) => step * points.xyz[3 * point + axis]);
  const pixelOf = ([red, green, blue]) => 0xff000000 | (blue << 16) | (green << 8) | red;

  // What the first legend hides stays hidden in every colouring.
  function recolour() {
    const index = radios.findIndex((radio) => radio.checked);
    const shown = (key) => Uint8Array.from({ length: 256 }, (_, code) => key.elements[code]?.checked ?? true);
    const [filter, own] = [shown(keys[0]), shown(keys[index])];
    const table = Uint32Array.from(data.colourings[index].table, (rgb, code) => own[code] * pixelOf(rgb));
    const [classes, codes] = [points.codes[0], points.codes[index]];
    renderers.forEach(({ colours }, panel) => {
      for (let point = 0; point < points.count; point++) {
        colours[point] = (points.panels[point] >> panel) & filter[classes[point]] ? table[codes[point]] : 0;
      }
    });
    keys.forEach((key, i) => (key.hidden = i !== index && (i > 0 || !key.elements.length)));
    keys[0].classList.toggle("filter", index > 0);
  }

  // At a coarseness of k, pixels and dots are k times as wide, and there are 1 / k² as many.
  function draw(k) {
    const started = performance.now(), area = renderers.length * view.clientWidth * view.clientHeight;
    if (!area) return;
    const scale = Math.min(Math.max(devicePixelRatio, 1.5), Math.sqrt(MOST_PIXELS / area)) / k;
    const stride = Math.max(Math.min(Math.round(k * k), Math.floor(points.count / 50_000)), 1);
    for (const renderer of renderers) {
      renderer.draw(camera, scale, stride, data.spacing * 2 ** Number(dots.value) * Math.sqrt(stride));
      data.lines.forEach(({ ends, colour, pixels }, index) => {
        const pixel = pixelOf(colour), thickness = Math.ceil(pixels / k);
        if (lineSwitches[index].checked) renderer.drawLines(camera, ends, pixel, thickness, 2 * data.spacing);
      });
      drawOverlay(renderer.present(), camera, data.marks, chosen, data.coordinates);
    }
    // Adapts the next frame's coarseness, so that motion stays smooth on this machine.
    const wanted = k * Math.sqrt((performance.now() - started) / FRAME_MS);
    if (k === 1 || Math.abs(wanted / k - 1) > 0.15) coarseness = Math.max(1, Math.min(wanted, 4));
  }

  function drawInFull() {
    draw(1);
    root.ariaBusy = "false";
  }

  function redraw({ moving = true } = {}) {
    root.ariaBusy = "true";
    untouched &&= !moving;
    clearTimeout(settling);
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(() => {
      if (!moving || coarseness === 1) return drawInFull();
      draw(coarseness);
      settling = setTimeout(drawInFull, SETTLE_MS);
    });
  }

  function takeInAll() {
    const stride = Math.ceil(points.count / 4000), slack = Math.max(...data.step);
    const places = Array.from({ length: Math.ceil(points.count / stride) }, (_, i) => placeOf(i * stride));
    const within = places.filter((xyz) => xyz.every((at, i) => at >= low[i] - slack && at <= high[i] + slack));
    camera.frame(within, view.clientWidth || 1, view.clientHeight || 1);
  }

  function reset() {
    Object.assign(camera, data.camera);
    if (!camera.target) takeInAll();
    untouched = true;
    redraw({ moving: false });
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

  for (const renderer of renderers) {
    const under = (place) => {
      const point = place ? renderer.pointAt(...place) : -1;
      return point < 0 ? undefined : placeOf(point);
    };
    const moving = (change) => (...given) => {
      change(...given);
      redraw();
    };
    const focal = () => Camera.focal(view.clientWidth, view.clientHeight);
    followGestures(renderer.canvas, {
      reset,
      turn: moving((right, down) => camera.turn(-0.3 * right, 0.3 * down)),
      pan: moving((right, down) => camera.pan(right / focal(), down / focal())),
      zoom: moving((factor, place) => camera.zoom(factor, under(place))),
      goTo: moving((place) => {
        camera.target = under(place) ?? camera.target;
        camera.zoom(0.5);
      }),
      choose(place) {
        chosen = under(place);
        readout.value = chosen ? describe(renderer.pointAt(...place)) : "";
        redraw({ moving: false });
      },
    });
  }
  root.querySelector("[name=reset]").onclick = reset;
  root.querySelector("[name=above]").onclick = () => {
    Object.assign(camera, { azimuth: data.camera.plan_azimuth, elevation: 90 });
    takeInAll();
    redraw();
  };
  root.oninput = ({ target }) => {
    if (target !== dots) recolour();
    redraw({ moving: target === dots });
  };
  recolour();
  reset();
  drawInFull();
  addEventListener("resize", () => (untouched ? reset() : redraw()));

  return {
    camera,
    lookAt(text, distance) {
      const mark = data.marks.find((one) => one.text === text);
      if (!mark) return;
      Object.assign(camera, { target: moved(mark.xyz, [0, 0, 1], -distance / 10), distance });
      root.scrollIntoView({ block: "center" });
      redraw();
    },
  };
}
