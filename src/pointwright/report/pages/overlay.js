const CHOSEN_COLOUR = "#1a3fd0";
const toRgb = (hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));

// Returns white or black, whichever has the greater contrast with a colour of the form #RRGGBB.
function chooseInk(hex) {
  const luminance = dot([0.2126, 0.7152, 0.0722], toRgb(hex).map((value) => (value / 255) ** 2.2));
  return luminance < 0.18 ? "white" : "black";
}

// Draws over the points: the markers, a ring around the chosen point, the axes and a scale bar.
// Each marker that is drawn gets its `pixel`. One that `isChosen` or `isUrgent` gives way to no other.
function drawOverlay(context, camera, marks, chosen, own) {
  const { clientWidth: width, clientHeight: height } = context.canvas, project = camera.projector(width, height);
  Object.assign(context, { font: "600 12px sans-serif", textAlign: "center", textBaseline: "middle", lineJoin: "round" });

  // A white outline keeps these readable on any colour.
  function haloed(trace, text, x, y) {
    context.beginPath();
    trace();
    Object.assign(context, { strokeStyle: "white", lineWidth: 4 });
    context.stroke();
    if (text) context.strokeText(text, x, y);
    Object.assign(context, { strokeStyle: "#1d242c", fillStyle: "#1d242c", lineWidth: 1.5 });
    context.stroke();
    if (text) context.fillText(text, x, y);
  }
  const line = (...corners) => () => corners.forEach((corner) => context.lineTo(...corner));

  const taken = [];
  for (const mark of [...marks.filter((one) => one.isChosen), ...marks.filter((one) => !one.isChosen)]) {
    let [x, y, depth] = project(mark.xyz);
    const across = context.measureText(mark.text).width + 12;
    const isCovered = () => taken.some(([u, v]) => Math.abs(u - x) < across && Math.abs(v - y) < 18);
    for (let row = 0; mark.isUrgent && row < 3 && isCovered(); row++) y -= 19;
    mark.pixel = depth <= 0 || isCovered() ? null : [x, y];
    if (!mark.pixel) continue;
    taken.push(mark.pixel);
    context.beginPath();
    context.roundRect(x - across / 2, y - 9, across, 18, 4);
    for (const [strokeStyle, lineWidth] of mark.isChosen ? [[CHOSEN_COLOUR, 10], ["white", 4]] : []) {
      Object.assign(context, { strokeStyle, lineWidth }).stroke();
    }
    Object.assign(context, { fillStyle: mark.colour }).fill();
    Object.assign(context, { fillStyle: chooseInk(mark.colour) }).fillText(mark.text, x, y + 1);
  }

  if (chosen) {
    const [x, y, depth] = project(chosen);
    if (depth > 0) haloed(() => context.arc(x, y, 7, 0, 2 * Math.PI));
  }

  const [right, up] = camera.axes, base = height - 40;
  // The scan's own axes, whichever of them is up.
  own?.rotation.forEach((_, i) => {
    const [across, rise] = [right, up].map((side) => dot(side, own.rotation.map((row) => row[i])));
    const at = (length) => [40 + length * across, base - length * rise];
    if (Math.hypot(across, rise) > 0.2) haloed(line(at(0), at(20)), "xyz"[i], ...at(29));
  });

  // In perspective, the scale bar is right only at the depth of the camera's target.
  const pixelsAMetre = Camera.focal(width, height) / camera.distance;
  const power = 10 ** Math.floor(Math.log10(120 / pixelsAMetre));
  const metres = [5, 2, 1].map((factor) => factor * power).find((length) => length * pixelsAMetre <= 120.01);
  const [left, length, level] = [own ? 90 : 16, metres * pixelsAMetre, height - 16];
  const bar = line([left, level - 4], [left, level], [left + length, level], [left + length, level - 4]);
  haloed(bar, `${Number(metres.toPrecision(1))} m`, left + length / 2, level - 11);
}
