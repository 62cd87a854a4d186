const pixelOf = ([red, green, blue]) => 0xff000000 | (blue << 16) | (green << 8) | red;

// Draws the points in the panels of `root`, and connects their shared camera, the slab and the view's
// buttons. `root.ariaBusy` is "false" once all is drawn. The page supplies:
//   colour(colours, panel)   fills in each point's pixel, or 0 to hide it
//   act(renderer)            returns its own answers to gestures; see gestures.js
//   reset()                  restores its own controls, when the user starts again
//   drawn()                  optional: is called after each frame
function createStage(root, data, points, page) {
  const FRAME_MS = 14, SETTLE_MS = 150, MOST_PIXELS = 3e6;
  const renderers = [...root.querySelectorAll("canvas[role=img]")].map((canvas) => new Renderer(canvas, points, data.step));
  const lineSwitches = root.querySelectorAll(".lines input"), dots = root.querySelector("[name=dots]");
  const slab = new Slab(root.querySelector(".slab"), points, data), { extent } = slab, [low, high] = data.box;
  const camera = Object.assign(new Camera(), { nearest: Math.min(data.spacing, extent / 100), farthest: 2000 * extent });
  const view = renderers[0].canvas;
  let untouched = true, coarseness = 1, frame = 0, settling = 0;

  const placeOf = (point) => data.step.map((step, axis) => step * points.xyz[3 * point + axis]);
  // `chosen` is a place with a ring around it. A new slab goes through `anchor`, if there is one.
  // `outline` holds the ends of lines that are drawn in front of everything.
  const stage = { camera, renderers, slab, chosen: null, anchor: null, outline: [], placeOf, recolour, redraw, settle };

  function recolour() {
    renderers.forEach(({ colours }, panel) => {
      page.colour(colours, panel);
      slab.cut(colours);
    });
    redraw({ moving: false });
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
      renderer.drawLines(camera, stage.outline, pixelOf(toRgb(CHOSEN_COLOUR)), Math.ceil(3 / k), Infinity);
      drawOverlay(renderer.present(), camera, data.marks, stage.chosen, data.coordinates);
    }
    // Adapts the next frame's coarseness, so that motion stays smooth on this machine.
    const wanted = k * Math.sqrt((performance.now() - started) / FRAME_MS);
    if (k === 1 || Math.abs(wanted / k - 1) > 0.15) coarseness = Math.max(1, Math.min(wanted, 4));
    page.drawn?.();
  }

  function cancelFrames() {
    clearTimeout(settling);
    cancelAnimationFrame(frame);
  }

  // Draws all points now, unless they are drawn already.
  function settle() {
    if (root.ariaBusy === "false") return;
    cancelFrames();
    draw(1);
    root.ariaBusy = "false";
  }

  function redraw({ moving = true } = {}) {
    root.ariaBusy = "true";
    untouched &&= !moving;
    cancelFrames();
    frame = requestAnimationFrame(() => {
      if (!moving || coarseness === 1) return settle();
      draw(coarseness);
      settling = setTimeout(settle, SETTLE_MS);
    });
  }

  // Frames the scene, or what the slab leaves of it.
  function takeInAll() {
    const stride = Math.ceil(points.count / 4000), slack = Math.max(...data.step);
    const places = Array.from({ length: Math.ceil(points.count / stride) }, (_, i) => placeOf(i * stride));
    const within = places.filter((xyz) => xyz.every((at, i) => at >= low[i] - slack && at <= high[i] + slack));
    const inSlab = within.filter((xyz) => slab.holds(xyz));
    camera.frame(inSlab.length ? inSlab : within, view.clientWidth || 1, view.clientHeight || 1);
  }

  function reset() {
    Object.assign(stage, { chosen: null, anchor: null });
    dots.value = dots.defaultValue;
    slab.reset();
    page.reset();
    recolour();
    resetCamera();
  }

  function resetCamera() {
    Object.assign(camera, data.camera);
    if (!camera.target) takeInAll();
    untouched = true;
    redraw({ moving: false });
  }

  function placeUnder(renderer, pixel) {
    const point = pixel ? renderer.pointAt(...pixel) : -1;
    return point < 0 ? undefined : placeOf(point);
  }

  const moving = (change) => (...given) => {
    change(...given);
    redraw();
  };
  for (const renderer of renderers) {
    const focal = () => Camera.focal(view.clientWidth, view.clientHeight);
    followGestures(renderer.canvas, {
      reset,
      turn: moving((right, down) => camera.turn(-0.3 * right, 0.3 * down)),
      pan: moving((right, down) => camera.pan(right / focal(), down / focal())),
      zoom: moving((factor, pixel) => camera.zoom(factor, placeUnder(renderer, pixel))),
      goTo: moving((pixel) => {
        camera.target = placeUnder(renderer, pixel) ?? camera.target;
        camera.zoom(0.5);
      }),
      ...page.act(renderer),
    });
  }
  root.querySelector("[name=reset]").onclick = reset;
  root.querySelector("[name=above]").onclick = moving(() => {
    Object.assign(camera, { azimuth: data.camera.plan_azimuth, elevation: 90 });
    takeInAll();
  });
  dots.oninput = () => redraw();
  slab.controls.face.onclick = moving(() => {
    slab.face(camera);
    if (untouched) takeInAll();
  });
  slab.controls.position.oninput = slab.controls.thickness.oninput = moving(recolour);
  // A click, unlike a change, also comes from the button that is on, which lays the slab anew.
  for (const radio of root.querySelectorAll("[name=slab]")) {
    radio.onclick = () => {
      const middle = placeUnder(renderers[0], [view.clientWidth / 2, view.clientHeight / 2]);
      slab.place(camera, stage.anchor ?? middle ?? camera.target);
      recolour();
    };
  }
  addEventListener("resize", () => (untouched ? resetCamera() : redraw()));
  resetCamera();
  return stage;
}
