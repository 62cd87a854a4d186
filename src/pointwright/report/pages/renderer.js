const behind = (depth, other) => (depth > other ? depth - other : 0);

// Draws one panel's points into a depth buffer, and shades the edges in it so that shapes stand out.
class Renderer {
  static BACKGROUND = 0xfff8f6f4;

  constructor(canvas, points, step) {
    Object.assign(this, { canvas, points, step, context: canvas.getContext("2d") });
    this.colours = new Uint32Array(points.count); // As the canvas stores them; 0 hides a point.
    this.depths = new Float32Array(0);
  }

  // Draws every `stride`-th point, `size` metres across, at `scale` pixels to the page's one.
  draw(camera, scale, stride, size) {
    const { canvas, context } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((n) => Math.ceil(n * scale) || 1);
    if (this.image?.width !== width || this.image.height !== height) {
      Object.assign(canvas, { width, height });
      this.image = context.createImageData(width, height);
      this.pixels = new Uint32Array(this.image.data.buffer);
    }
    if (this.depths.length < width * height) {
      [this.depths, this.owners] = [new Float32Array(width * height), new Int32Array(width * height)];
    }
    this.depths.fill(Infinity, 0, width * height);
    this.dotSize = size;
    this.#splat(camera, stride, size, Math.round(scale) || 1, Math.ceil(14 * scale * Math.sqrt(stride)));
    this.#shade(Math.max(Math.round(1.4 * scale), 1));
  }

  #splat(camera, stride, size, smallest, largest) {
    const { colours, depths, owners } = this, { count, xyz } = this.points, { width, height } = this.image;
    const focal = Camera.focal(width, height), eye = camera.eye, nearest = camera.nearest / 2;
    const row = (axis, by) => [...axis.map((value, i) => by * value * this.step[i]), -by * dot(axis, eye)];
    const [right, up, ahead] = camera.axes;
    const [ax, ay, , a] = row(right, focal), [bx, by, bz, b] = row(up, -focal), [cx, cy, cz, c] = row(ahead, 1);
    const across = size * focal, midX = width / 2 + 0.5, midY = height / 2 + 0.5;
    for (let point = 0; point < count; point += stride) {
      if (colours[point] === 0) continue;
      const x = xyz[3 * point], y = xyz[3 * point + 1], z = xyz[3 * point + 2];
      const depth = cx * x + cy * y + cz * z + c;
      if (depth < nearest) continue;
      const inverse = 1 / depth;
      const u = midX + (ax * x + ay * y + a) * inverse, v = midY + (bx * x + by * y + bz * z + b) * inverse;
      if (u < 0 || v < 0 || u >= width || v >= height) continue;
      const pixels = Math.max(Math.min((across * inverse + 1) | 0, largest), smallest);
      const left = (u - pixels / 2) | 0, top = (v - pixels / 2) | 0;
      const end = Math.min(left + pixels, width), bottom = Math.min(top + pixels, height);
      const corner = (0.3 * pixels) | 0;
      for (let line = Math.max(top, 0); line < bottom; line++) {
        // Without its corners, a large dot looks round.
        const inset = Math.max(corner - Math.min(line - top, top + pixels - 1 - line), 0);
        for (let at = line * width + Math.max(left + inset, 0), last = line * width + end - inset; at < last; at++) {
          if (depth < depths[at]) {
            depths[at] = depth;
            owners[at] = point;
          }
        }
      }
    }
  }

  // Eye-dome lighting: a pixel is darker behind its close neighbours, which outlines objects, and
  // behind pixels farther up and to the left, which looks like a shadow.
  #shade(reach) {
    const { colours, depths, owners, pixels } = this, { width, height } = this.image;
    const steep = reach / Camera.focal(width, height);
    pixels.fill(Renderer.BACKGROUND);
    for (let y = 0; y < height; y++) {
      const lineAt = (reaches) => Math.min(Math.max(y + reaches * reach, 0), height - 1) * width;
      const line = lineAt(0), below = lineAt(1), above = lineAt(-1), high = lineAt(-2), higher = lineAt(-4);
      for (let x = 0; x < width; x++) {
        const depth = depths[line + x];
        if (depth === Infinity) continue;
        const left = x < 4 * reach ? 0 : reach, right = x + reach < width ? reach : 0;
        const edge = behind(depth, depths[line + x - left]) + behind(depth, depths[line + x + right])
          + behind(depth, depths[above + x]) + behind(depth, depths[below + x]);
        const cast = behind(depth, depths[high + x - 2 * left]) + behind(depth, depths[higher + x - 4 * left]);
        const slope = steep * depth, colour = colours[owners[line + x]];
        const light = (256 - (100 * edge) / (edge + 12 * slope) - (70 * cast) / (cast + 10 * slope)) | 0;
        const redAndBlue = (Math.imul(colour & 0xff00ff, light) >>> 8) & 0xff00ff;
        pixels[line + x] = 0xff000000 | redAndBlue | ((((colour & 0xff00) * light) >>> 8) & 0xff00);
      }
    }
  }

  // Each six numbers of `ends` are a line. It is moved `forward`, or noisy points would hide it.
  drawLines(camera, ends, colour, thickness, forward) {
    const { depths, pixels } = this, { width, height } = this.image, project = camera.projector(width, height);
    for (let first = 0; first < ends.length; first += 6) {
      const [from, to] = [first, first + 3].map((at) => project(ends.slice(at, at + 3)));
      const outside = (axis, size) => Math.max(from[axis], to[axis]) < 0 || Math.min(from[axis], to[axis]) > size;
      if (Math.min(from[2], to[2]) < camera.nearest || outside(0, width) || outside(1, height)) continue;
      const steps = Math.min(Math.ceil(Math.hypot(to[0] - from[0], to[1] - from[1])) + 1, 4000);
      for (let step = 0; step <= steps; step++) {
        const t = step / steps, s = 1 - t, depth = 1 / (s / from[2] + t / to[2]) - forward;
        const left = Math.round(s * from[0] + t * to[0] - thickness / 2), top = Math.round(s * from[1] + t * to[1] - thickness / 2);
        for (let y = Math.max(top, 0); y < Math.min(top + thickness, height); y++) {
          for (let x = Math.max(left, 0); x < Math.min(left + thickness, width); x++) {
            if (depth < depths[y * width + x]) pixels[y * width + x] = colour;
          }
        }
      }
    }
  }

  // Shows the image, and returns the context for drawing over it in the page's pixels.
  present() {
    const scale = this.image.width / (this.canvas.clientWidth || 1);
    this.context.putImageData(this.image, 0, 0);
    this.context.setTransform(scale, 0, 0, scale, 0, 0);
    return this.context;
  }

  // Returns the index of the point that shows at or near this pixel of the page, or -1.
  // `accepts(column, line)` may rule out pixels of the image.
  pointAt(x, y, accepts = () => true) {
    const { width, height } = this.image, scale = width / this.canvas.clientWidth, reach = Math.ceil(8 * scale);
    const [u, v] = [x, y].map((n) => Math.floor(n * scale));
    let found = -1, least = Infinity;
    for (let line = Math.max(v - reach, 0); line < Math.min(v + reach, height); line++) {
      for (let column = Math.max(u - reach, 0); column < Math.min(u + reach, width); column++) {
        const at = line * width + column, away = Math.hypot(column - u, line - v);
        if (this.depths[at] < Infinity && away < least && accepts(column, line)) [found, least] = [this.owners[at], away];
      }
    }
    return found;
  }
}
