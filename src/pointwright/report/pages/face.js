// Marks the chosen support all over the report, and draws a picture of every fault for paper.
async function connectReport(ready, { supports, distance, faultViews }) {
  const DOT_REACH = 22;
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const [bar, root, printed] = ["chosen", "viewer", "printed"].map((id) => document.getElementById(id));
  const canvas = root.querySelector("canvas"), numbers = Object.keys(supports);
  const { stage, camera, marks, lines } = await ready;
  let chosen = null;

  function markInView(number) {
    const [index, first, end] = supports[number]?.outline ?? [];
    stage.outline = lines[index]?.ends.slice(3 * first, 3 * end) ?? [];
    for (const mark of marks) {
      Object.assign(mark, { isChosen: mark.text === number, isUrgent: supports[mark.text].status === "fail" });
    }
    stage.redraw({ moving: false });
  }

  function choose(number) {
    const support = supports[(chosen = number)];
    for (const one of all(".chosen")) one.classList.remove("chosen");
    for (const one of all(`[data-support="${number}"]`)) one.classList.add("chosen");
    for (const line of all(".trend.chosen")) line.parentNode.append(line); // The last is drawn on top.
    for (const cursor of support ? all(".cursor") : []) {
      for (const end of ["x1", "x2"]) cursor.setAttribute(end, `${support.x}%`);
      cursor.classList.add("chosen");
    }
    for (const row of all(".scroll tr.chosen")) {
      const box = row.closest(".scroll");
      box.scrollTop = row.offsetTop - box.clientHeight / 2;
    }
    bar.hidden = !support;
    if (support) bar.querySelector("p").textContent = `Support ${number}: ${[support.status, support.why].filter(Boolean).join(" · ")}`;
    markInView(number);
  }

  function lookAtChosen() {
    const mark = marks.find((one) => one.isChosen);
    if (!mark) return;
    Object.assign(camera, { target: moved(mark.xyz, [0, 0, 1], -distance / 8), distance });
    stage.redraw();
  }

  // The 3D view takes the wheel and the keys only while it is in sight.
  function show(id) {
    const section = document.getElementById(id), isRow = id === "plan" || id === "supports";
    const part = id === "view" ? canvas : isRow && section.querySelector("a.chosen");
    (part || section).scrollIntoView({ block: part ? "center" : "start" });
    if (id === "view") canvas.focus({ preventScroll: true });
  }

  // A finger need not hit a dot exactly.
  function findDot({ target, clientX, clientY }) {
    let found, least = DOT_REACH;
    for (const circle of target.closest("#plots svg")?.querySelectorAll("circle") ?? []) {
      const { x, y, width, height } = circle.getBoundingClientRect();
      const away = Math.hypot(x + width / 2 - clientX, y + height / 2 - clientY);
      if (away < least) [found, least] = [circle.parentNode, away];
    }
    return found;
  }

  document.addEventListener("click", (event) => {
    const source = event.target.closest("[data-support]") ?? findDot(event);
    if (!source || (source.matches("tr") && !getSelection().isCollapsed)) return; // Text is being copied.
    event.preventDefault();
    const box = source.closest(".scroll"), scrolled = box?.scrollTop;
    choose(source.dataset.support);
    if (box) box.scrollTop = scrolled;
    lookAtChosen();
    if (!source.matches(".trend")) show("view");
  });
  bar.onclick = ({ target: { dataset } }) => {
    if (dataset.show) show(dataset.show);
    if ("clear" in dataset) choose(null);
    if (!dataset.step) return;
    choose(numbers[numbers.indexOf(chosen) + Number(dataset.step)] ?? chosen);
    lookAtChosen();
  };
  addEventListener("keydown", ({ key }) => key === "Escape" && choose(null));
  root.addEventListener("mark", ({ detail }) => choose(detail));
  root.addEventListener("restart", () => choose(null));

  addEventListener("beforeprint", () => {
    if (printed.children.length) return;
    const before = { ...camera }, { chosen: ring, slab } = stage, { normal } = slab;
    markInView(null);
    [stage.chosen, slab.normal] = [null, null];
    stage.recolour();
    for (const view of faultViews) {
      Object.assign(camera, view.camera);
      stage.redraw({ moving: false });
      stage.settle();
      const [figure, copy, caption] = ["figure", "canvas", "figcaption"].map((tag) => document.createElement(tag));
      Object.assign(copy, { width: canvas.width, height: canvas.height }).getContext("2d").drawImage(canvas, 0, 0);
      figure.append(Object.assign(caption, { textContent: view.caption }), copy);
      printed.append(figure);
    }
    Object.assign(camera, before);
    [stage.chosen, slab.normal] = [ring, normal];
    markInView(chosen);
    stage.recolour();
    stage.settle();
    root.classList.toggle("on-screen", faultViews.length > 0);
  });
  addEventListener("afterprint", () => printed.replaceChildren());
  markInView(null);
}
