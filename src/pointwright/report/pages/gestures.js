// Turns the mouse, fingers and keys on a canvas into calls of `act`. Places are in its pixels.
// If `act.startStroke(event, place)` returns a stroke, that drag goes to its `add`, and then its `end` or `cancel`.
function followGestures(canvas, act) {
  const pointers = new Map();
  let travelled = 0, stroke;

  const place = (event) => [event.offsetX, event.offsetY];
  function grip() {
    const [a, b = a] = pointers.values();
    return { x: (a[0] + b[0]) / 2, y: (a[1] + b[1]) / 2, span: Math.hypot(a[0] - b[0], a[1] - b[1]) };
  }

  canvas.onpointerdown = (event) => {
    travelled = pointers.size ? Infinity : 0;
    pointers.set(event.pointerId, place(event));
    canvas.setPointerCapture(event.pointerId);
    stroke?.cancel(); // A second finger moves the view instead.
    stroke = pointers.size === 1 ? act.startStroke?.(event, place(event)) : undefined;
  };
  canvas.onpointermove = (event) => {
    if (!pointers.has(event.pointerId)) return;
    const before = grip();
    pointers.set(event.pointerId, place(event));
    const now = grip(), [right, down] = [now.x - before.x, now.y - before.y];
    travelled += Math.hypot(right, down);
    if (stroke) return stroke.add(place(event));
    if (pointers.size === 1 && event.buttons === 1 && !event.shiftKey) return act.turn(right, down);
    act.pan(right, down);
    if (before.span && now.span) act.zoom(before.span / now.span, [now.x, now.y]);
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    pointers.delete(event.pointerId);
    if (!stroke) return;
    if (event.type === "pointerup") stroke.end();
    else stroke.cancel();
    [stroke, travelled] = [undefined, Infinity];
  };
  canvas.onclick = (event) => {
    canvas.focus({ preventScroll: true, focusVisible: false }); // A tap does not focus it in every browser.
    if (travelled < 5) act.choose(place(event), event);
  };
  canvas.ondblclick = (event) => act.goTo(place(event));
  canvas.oncontextmenu = (event) => event.preventDefault();

  // On a page that scrolls, the view lets it do so until it is clicked.
  const scrolls = () => document.documentElement.scrollHeight > innerHeight + 1;
  canvas.onwheel = (event) => {
    if (scrolls() && document.activeElement !== canvas) return;
    event.preventDefault();
    if (stroke) return;
    const pixels = event.deltaY * (event.deltaMode ? 33 : 1) * (event.ctrlKey ? 5 : 1); // Ctrl: a touchpad's pinch.
    act.zoom(Math.exp(0.0015 * Math.max(-300, Math.min(300, pixels))), place(event));
  };

  canvas.onkeydown = (event) => {
    if (stroke || event.ctrlKey || event.metaKey || event.altKey) return;
    const arrow = { ArrowLeft: [-20, 0], ArrowRight: [20, 0], ArrowUp: [0, -20], ArrowDown: [0, 20] }[event.key];
    const factor = { "+": 0.8, "=": 0.8, "-": 1.25 }[event.key];
    if (arrow) (event.shiftKey ? act.pan : act.turn)(...arrow);
    else if (factor) act.zoom(factor);
    else if (event.key === "0" || event.key === "Home") act.reset();
    else return;
    event.preventDefault();
  };
  // A finger, too, scrolls the page until the view is tapped.
  canvas.onfocus = canvas.onblur = () => {
    canvas.style.touchAction = scrolls() && document.activeElement !== canvas ? "pan-y" : "";
  };
  canvas.onblur();
  if (!scrolls() && document.activeElement === document.body) canvas.focus({ focusVisible: false });
}
