// Draws points and lines into a depth buffer, and shades the edges in it so that shapes stand out.
function createViewer(root, scene) {
  const BACKGROUND = [243, 245, 247];
  const NEAREST = 0.05;
  const canvas = root.querySelector("canvas");
  const context = canvas.getContext("2d");
  const switches = [...root.querySelectorAll("input")];
  const layers = scene.layers.map((layer) => ({
    xyz: unpack(layer.xyz),
    lineWidth: layer.line_width,
    rgb: [1, 3, 5].map((at) => parseInt(layer.colour.slice(at, at + 2), 16)),
  }));
  let camera = structuredClone(scene.camera);
  let waiting = false;

  function unpack(text) {
    const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
    return Float32Array.from(new Uint16Array(bytes.buffer), (n, i) => n * scene.step[i % 3]);
  }

  // The screen's right, its up, and the direction of view.
  function axes() {
    const [turn, rise] = [camera.azimuth, camera.elevation].map((angle) => (angle * Math.PI) / 180);
    const [c, s, level, up] = [Math.cos(turn), Math.sin(turn), Math.cos(rise), Math.sin(rise)];
    return [[-s, c, 0], [-c * up, -s * up, level], [-c * level, -s * level, -up]];
  }

  const focalLength = () => 1.2 * canvas.width;

  // Gives a function that leaves a point's pixel and depth in `out`, and says if it is in front.
  function projector() {
    const [[rx, ry], [ux, uy, uz], [fx, fy, fz]] = axes();
    const [tx, ty, tz] = camera.target;
    const [focal, midX, midY, distance] = [focalLength(), canvas.width / 2, canvas.height / 2, camera.distance];
    return (xyz, at, out) => {
      const x = xyz[at] - tx, y = xyz[at + 1] - ty, z = xyz[at + 2] - tz;
      const depth = x * fx + y * fy + z * fz + distance;
      out[0] = midX + (focal * (x * rx + y * ry)) / depth;
      out[1] = midY - (focal * (x * ux + y * uy + z * uz)) / depth;
      out[2] = depth;
      return depth > NEAREST;
    };
  }

  function rasterise(project) {
    const { width, height } = canvas;
    const depths = new Float32Array(width * height).fill(Infinity);
    const owners = new Int16Array(width * height).fill(-1);
    const from = new Float64Array(3), to = new Float64Array(3);
    const pixelsAtOne = focalLength() * scene.pointSize;

    function dot(x, y, depth, size, owner) {
      const left = Math.round(x - size / 2), top = Math.round(y - size / 2);
      const right = Math.min(left + size, width), bottom = Math.min(top + size, height);
      for (let row = Math.max(top, 0); row < bottom; row++) {
        for (let at = row * width + Math.max(left, 0); at < row * width + right; at++) {
          if (depth < depths[at]) {
            depths[at] = depth;
            owners[at] = owner;
          }
        }
      }
    }

    layers.forEach(({ xyz, lineWidth }, owner) => {
      if (!switches[owner].checked) return;
      for (let at = 0; at < xyz.length; at += lineWidth ? 6 : 3) {
        if (!project(xyz, at, from)) continue;
        if (!lineWidth) {
          dot(from[0], from[1], from[2], Math.min(Math.ceil(pixelsAtOne / from[2]), 12), owner);
        } else if (project(xyz, at + 3, to)) {
          const steps = Math.min(Math.ceil(Math.hypot(to[0] - from[0], to[1] - from[1])) + 1, 4000);
          for (let step = 0; step <= steps; step++) {
            const t = step / steps, s = 1 - t;
            // A line lies on the surface that the points scatter about, so it is brought forward.
            const depth = 1 / (s / from[2] + t / to[2]) - 2 * scene.pointSize;
            dot(s * from[0] + t * to[0], s * from[1] + t * to[1], depth, lineWidth, owner);
          }
        }
      }
    });
    return { depths, owners };
  }

  function shade({ depths, owners }) {
    const image = context.createImageData(canvas.width, canvas.height);
    const reaches = [-2, 2, -2 * canvas.width, 2 * canvas.width];
    for (let at = 0; at < owners.length; at++) {
      const layer = owners[at] < 0 ? null : layers[owners[at]];
      let behind = 0;
      if (layer && !layer.lineWidth) {
        for (const reach of reaches) {
          if (depths[at + reach] < depths[at]) behind += depths[at] - depths[at + reach];
        }
      }
      const light = 0.45 + 0.55 / (1 + behind / (8 * scene.pointSize));
      const rgb = layer ? layer.rgb : BACKGROUND;
      for (let channel = 0; channel < 3; channel++) image.data[4 * at + channel] = rgb[channel] * light;
      image.data[4 * at + 3] = 255;
    }
    context.putImageData(image, 0, 0);
  }

  function drawMarks(project) {
    const size = Math.max(canvas.width / 90, 11), pixel = [], drawn = [];
    Object.assign(context, { font: `600 ${size}px sans-serif`, textAlign: "center", textBaseline: "middle" });
    for (const mark of scene.marks) {
      if (!project(mark.xyz, 0, pixel)) continue;
      const [x, y] = pixel, width = context.measureText(mark.text).width + size;
      if (drawn.some(([u, v]) => Math.abs(u - x) < width && Math.abs(v - y) < 1.5 * size)) continue;
      drawn.push([x, y]);
      context.fillStyle = mark.colour;
      context.beginPath();
      context.roundRect(x - width / 2, y - 0.75 * size, width, 1.5 * size, size / 3);
      context.fill();
      context.fillStyle = "white";
      context.fillText(mark.text, x, y + 1);
    }
  }

  function draw() {
    waiting = false;
    if (!canvas.clientWidth) return;
    canvas.width = Math.min(Math.round(1.5 * canvas.clientWidth), 1800);
    canvas.height = Math.max(Math.round((canvas.width * canvas.clientHeight) / canvas.clientWidth), 1);
    const project = projector();
    shade(rasterise(project));
    drawMarks(project);
  }

  function redraw() {
    if (!waiting) requestAnimationFrame(draw);
    waiting = true;
  }

  canvas.tabIndex = 0;
  canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.onpointermove = ({ buttons, shiftKey, movementX, movementY }) => {
    if (!buttons) return;
    if (buttons === 1 && !shiftKey) {
      camera.azimuth -= 0.3 * movementX;
      camera.elevation = Math.max(-90, Math.min(90, camera.elevation + 0.3 * movementY));
    } else {
      const [right, up] = axes();
      const scale = (camera.distance * canvas.width) / (focalLength() * canvas.clientWidth);
      camera.target = camera.target.map((at, i) => at + scale * (movementY * up[i] - movementX * right[i]));
    }
    redraw();
  };
  // Until it is clicked, the view lets the page scroll past it.
  canvas.onwheel = (event) => {
    if (document.activeElement !== canvas) return;
    event.preventDefault();
    camera.distance *= event.deltaY > 0 ? 1.12 : 1 / 1.12;
    redraw();
  };
  canvas.ondblclick = () => {
    camera = structuredClone(scene.camera);
    redraw();
  };
  root.onchange = redraw;
  addEventListener("resize", redraw);
  draw();

  return {
    lookAt(text, distance) {
      const mark = scene.marks.find((one) => one.text === text);
      if (!mark) return;
      camera = { ...camera, target: [mark.xyz[0], mark.xyz[1], mark.xyz[2] - distance / 10], distance };
      root.scrollIntoView({ block: "center" });
      redraw();
    },
  };
}
