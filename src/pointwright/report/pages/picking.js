// Finds the points that the user sees under a click or a shape, from a renderer's depth buffer.
class Picker {
  static DIRECTIONS = [[1, 0], [1, 1], [0, 1], [-1, 1], [-1, 0], [-1, -1], [0, -1], [1, -1]];
  static MOST_OPEN_DIRECTIONS = 2; // Beside an edge or a wire, at least three are open.
  static GAP_DOTS = 3; // The widest gap between the dots of one surface.
  static IN_FRONT_DOTS = 4; // A surface that is less far in front may be the point's own.

  constructor(renderer) {
    this.renderer = renderer;
  }

  // Returns a test of whether a pixel belongs to the surface in view. It fails for what only shows through
  // the gaps between the dots of a nearer surface: that has nearer pixels close by in nearly all directions.
  #makeFrontTest() {
    const { depths, dotSize, canvas, image: { width, height } } = this.renderer;
    const focal = Camera.focal(width, height), scale = width / canvas.clientWidth;
    const { DIRECTIONS, MOST_OPEN_DIRECTIONS, GAP_DOTS, IN_FRONT_DOTS } = Picker, reach = Math.ceil(24 * scale);

    function isCovered(column, line, depth, right, down) {
      const pixel = depth / focal;
      for (let away = 1; away <= reach; away += 1 + (away >> 3)) {
        const x = column + away * right, y = line + away * down;
        if (x < 0 || y < 0 || x >= width || y >= height) return true; // Unknown, so it does not count as open.
        const other = depths[y * width + x];
        const isInFront = depth - other > IN_FRONT_DOTS * Math.max(dotSize, away * pixel);
        if (isInFront && away <= GAP_DOTS * ((dotSize * focal) / other + scale)) return true;
      }
      return false;
    }

    return (column, line) => {
      const depth = depths[line * width + column];
      let open = 0;
      for (const [right, down] of DIRECTIONS) {
        if (!isCovered(column, line, depth, right, down) && ++open > MOST_OPEN_DIRECTIONS) return true;
      }
      return false;
    };
  }

  // Returns the index of the point in view at or near a pixel of the page, or -1.
  pointAt(pixel) {
    return this.renderer.pointAt(...pixel, this.#makeFrontTest());
  }

  // Returns the indices of the points in view under what `paint` draws, in the page's pixels, on a context.
  pointsUnder(paint) {
    const { depths, owners, canvas, points, image: { width, height } } = this.renderer;
    const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
    context.scale(width / canvas.clientWidth, height / canvas.clientHeight);
    paint(context);
    const mask = context.getImageData(0, 0, width, height).data, isInFront = this.#makeFrontTest();
    const isTested = new Uint8Array(points.count), found = [];
    for (let at = 0; at < width * height; at++) {
      if (mask[4 * at + 3] < 128 || depths[at] === Infinity || isTested[owners[at]]) continue;
      isTested[owners[at]] = 1;
      if (isInFront(at % width, Math.floor(at / width))) found.push(owners[at]);
    }
    return Uint32Array.from(found);
  }

  // Returns whether a position, as the camera has projected it to the page, is in the picture and not covered.
  isInView([x, y, depth]) {
    const { depths, dotSize, canvas, image: { width, height } } = this.renderer, scale = width / canvas.clientWidth;
    const [column, line] = [x, y].map((n) => Math.floor(n * scale));
    if (depth <= 0 || column < 0 || line < 0 || column >= width || line >= height) return false;
    return depth - depths[line * width + column] < Picker.IN_FRONT_DOTS * dotSize + 0.03 * depth;
  }
}

// Returns the camera angles from which the fewest of the shown points lie in front of `target`.
function findClearView(camera, target, distance, { points, step, colours, dotSize }) {
  const turns = [0, 90, -90, 180].map((turn) => camera.azimuth + turn);
  const views = [camera.elevation, 60, 15, 89].flatMap((elevation) => turns.map((azimuth) => ({ azimuth, elevation })));
  const directions = views.map((angles) => Object.assign(new Camera(), angles).axes[2]);
  const counts = views.map(() => 0), radius = 1.5 * dotSize, { xyz } = points;
  for (let point = 0; point < points.count; point++) {
    const x = target[0] - step[0] * xyz[3 * point], y = target[1] - step[1] * xyz[3 * point + 1];
    const z = target[2] - step[2] * xyz[3 * point + 2], squared = x * x + y * y + z * z;
    if (colours[point] === 0 || squared > distance ** 2) continue;
    for (let view = 0; view < views.length; view++) {
      const ahead = directions[view], along = x * ahead[0] + y * ahead[1] + z * ahead[2];
      if (along > 2 * radius && squared - along * along < radius * radius) counts[view]++;
    }
  }
  return views[counts.indexOf(Math.min(...counts))];
}
