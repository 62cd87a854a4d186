// The page of `teach`. The server holds the classes and the marks; the page shows what it last answered,
// and on top of that the strokes that are still on their way.
async function createTeachPage(root, data) {
  const POLL_MS = 1000, NOTICE_MS = 5000, MARK_SHADE = 0.62, STROKE = "A stroke";
  const GONE = "The pointwright server is not answering, so nothing can be marked. The marks that it had stored are safe in "
    + `${data.marksFile}. Run the same command again to go on, in the page that it opens.`;
  const find = (selector) => root.querySelector(selector);
  const [question, saving, radios] = [find("#question"), find("#saving"), [...root.querySelectorAll(".colourings input")]];

  let state = null; // The classes, and `bytes`: each point's mark, as an index into them.
  let labels = null; // `ids`, and `bytes`: each point's index into them, and then each point's confidence.
  let marks = null, pins = [], strokes = [], isFetching = false, problem = "", notice = "", noticeTimer = 0;
  let asked = null, skipped = [], stage = null;
  // What this tab has chosen outlasts a reload and a change of scan.
  const kept = JSON.parse(sessionStorage.getItem(location.pathname)) ?? { cameras: {} };
  let { chosen = null, plain = find(".colourings :checked").value } = kept;
  const hidden = new Set(kept.hidden);

  const connection = new Connection(data.scan, show);
  const findClass = (name) => state.classes.find((one) => one.name === name);
  const getChosen = () => state?.classes.find((one) => one.id === chosen);
  const getColouring = () => radios.find((radio) => radio.checked).value;
  const hasLostStroke = () => problem.startsWith(STROKE);
  const listLabelClasses = () => labels?.ids.map((id) => state.classes.find((one) => one.id === id)) ?? [];

  // ---- Showing

  function colour(colours) {
    const key = getColouring(), own = data.colourings.findIndex((one) => one.key === key), { count } = points;
    const toPixels = (rgbs) => Uint32Array.from({ length: 256 }, (_, code) => pixelOf(rgbs[code] ?? toRgb(data.grey)));
    const listHidden = (classes) => Uint8Array.from({ length: 256 }, (_, code) => hidden.has(classes[code]?.id));
    const predicted = labels?.bytes ?? new Uint8Array(count).fill(NO_CLASS), classes = listLabelClasses();
    const [codes, table] = own >= 0 ? [points.codes[own], data.colourings[own].table]
      : key === "classes" ? [predicted, classes.map((one) => one && toRgb(one.colour))]
        : [predicted.subarray(count), data.confidenceTable];
    // Among the predictions, marks are darker.
    const shade = (rgb) => rgb.map((value) => value * (key === "classes" ? MARK_SHADE : 1));
    const [pixels, markPixels] = [table, state.classes.map((one) => shade(toRgb(one.colour)))].map(toPixels);
    const [isHidden, isMarkHidden] = [classes, state.classes].map(listHidden);
    for (let point = 0; point < count; point++) {
      const mark = marks[point];
      if (mark !== NO_CLASS) colours[point] = isMarkHidden[mark] ? 0 : markPixels[mark];
      else colours[point] = isHidden[predicted[point]] ? 0 : pixels[codes[point]];
    }
    for (const legend of root.querySelectorAll(".key")) legend.hidden = legend.id !== `key-${key}`;
  }

  function setColouring(key) {
    const radio = radios.find((one) => one.value === key && !one.disabled) ?? radios.at(-1);
    radio.checked = true;
    if (radios.indexOf(radio) > 1) plain = radio.value;
    stage.recolour();
  }

  // Starting again shows every class. The marks and the colouring that shows them stay.
  function reset() {
    hidden.clear();
    closeQuestion();
    show();
  }

  function describe(point) {
    if (marks[point] !== NO_CLASS) return `Marked as ${state.classes[marks[point]].name}`;
    const predicted = listLabelClasses()[labels?.bytes[point]];
    return predicted ? `${predicted.name} · confidence ${(labels.bytes[points.count + point] / 255).toFixed(2)}` : "";
  }

  function choosePrompt() {
    const one = getChosen(), waiting = state.classes.find((other) => !other.isKnown);
    const verb = { click: "Click", brush: "Brush over", lasso: "Draw a loop around" }[tools.tool];
    if (!one) return "Start by naming a class on the left.";
    if (tools.erase.checked) return `${verb} the marks to take off.`;
    if (!one.isKnown) return `${verb} something that is “${one.name}”.`;
    if (waiting) return `Next, choose “${waiting.name}” on the left, and mark an example.`;
    if (state.classes.length < 2) return "Add a second class on the left.";
    return labels ? "" : "Studying the scan. The colours will follow, and you can go on marking.";
  }

  function describeStatus() {
    if (connection.isGone) return ["gone", "Not connected"];
    if (hasLostStroke()) return ["gone", "A stroke is missing"];
    if (connection.unanswered) return ["busy", "Storing…"];
    if (!state.isPrepared) return ["busy", "Studying the scan…"];
    if (isFetching) return ["busy", "Learning…"];
    return ["", state.isSaved ? "Model saved" : state.canUndo ? "All marks stored" : "Ready"];
  }

  // Brings all but the points up to date.
  function show() {
    if (!state) return;
    const [className, textContent] = describeStatus(), error = connection.isGone ? `${problem} ${GONE}`.trim() : problem;
    const prompt = notice || (error || asked ? "" : choosePrompt());
    Object.assign(find("#status"), { className, textContent, title: `Marks are stored in ${data.marksFile}` });
    Object.assign(find("#prompt"), { textContent: prompt, hidden: !prompt });
    find("#alert").hidden = !error;
    if (find("#alert p").textContent !== error) find("#alert p").textContent = error;
    find("#alert button").hidden = connection.isGone;
    find("#undo").disabled = connection.isGone || !(state.canUndo || strokes.length);
    find("#save").disabled = find("#unsure").disabled = connection.isGone || !(state.hasLearnt && state.isPrepared);
    find("#save").title = state.hasLearnt ? "" : "First mark an example of two classes";
    sidebar.show(state, chosen, hidden);
  }

  function notify(text) {
    clearTimeout(noticeTimer);
    notice = text;
    if (text) noticeTimer = setTimeout(() => notify(""), NOTICE_MS);
    show();
  }

  function report(error, what) {
    if (!(error instanceof ServerGone) && !hasLostStroke()) problem = `${what}: ${error.message}`;
    show();
  }

  function showMarks() {
    marks = state.bytes.slice();
    for (const stroke of strokes) {
      const index = state.classes.findIndex((one) => one.name === stroke.name);
      for (const point of stroke.points) marks[point] = index < 0 ? NO_CLASS : index;
    }
    pins = findLoneMarks(marks);
    tools.draw();
  }

  // ---- Following the server

  function takeState(answer, { isShown = false } = {}) {
    if (state && answer.revision < state.revision) return;
    const isNew = answer.revision !== state?.revision;
    state = { ...answer, bytes: isNew ? answer.bytes : state.bytes };
    if (!getChosen()) chosen = state.classes[0]?.id ?? null;
    for (const id of hidden) if (!state.classes.some((one) => one.id === id)) hidden.delete(id);
    if (!state.hasLearnt && labels) takeLabels(null);
    if (isNew) showMarks();
    if (isNew && !isShown) stage?.recolour();
    if (isNew && asked) showAnswers();
    if (stage) fetchLabels();
    show();
  }

  function takeLabels(answer) {
    const hadLabels = Boolean(labels);
    labels = answer;
    radios[0].disabled = radios[1].disabled = !labels;
    setColouring(hadLabels === Boolean(labels) ? getColouring() : labels ? "classes" : plain);
  }

  async function fetchLabels() {
    if (isFetching) return;
    isFetching = true;
    try {
      while (state.hasLearnt && state.isPrepared && (labels?.revision ?? -1) < state.revision) {
        const answer = await connection.ask("labels");
        if (state.hasLearnt) takeLabels(answer);
      }
    } catch (error) {
      report(error, "The colours are out of date");
    }
    isFetching = false;
    show();
  }

  async function poll() {
    try {
      if (!document.hidden && !connection.unanswered) takeState(await connection.ask("state", { known: state.revision }));
    } catch (error) {
      report(error, "The page is out of date");
    }
    setTimeout(poll, state.isPrepared ? POLL_MS : POLL_MS / 4);
  }

  // ---- Changing

  // Sends a change, and returns whether it was stored.
  async function edit(action, query, stroke = undefined) {
    let answer = null;
    try {
      answer = await connection.edit(action, query, stroke?.points);
      if (!hasLostStroke()) problem = ""; // A lost stroke is told until the user closes it.
    } catch (error) {
      const what = stroke ? STROKE : "That change";
      problem = error instanceof ServerGone ? `${what} may not have been stored.` : `${what} was not stored: ${error.message}`;
    }
    const before = state.revision;
    strokes = strokes.filter((other) => other !== stroke);
    if (answer) takeState(answer, { isShown: Boolean(stroke) && answer.revision === before + 1 && state.hasLearnt });
    if (stroke && state.revision === before) {
      showMarks();
      stage.recolour();
    }
    show();
    return Boolean(answer);
  }

  function mark(chosenPoints, name) {
    const stroke = { points: chosenPoints, name };
    strokes.push(stroke);
    stage.anchor = stage.placeOf(chosenPoints[0]);
    notify(hidden.has(findClass(name)?.id) ? `“${name}” is hidden, so these points are now hidden too.` : "");
    showMarks();
    if (chosenPoints.length > 1) stage.recolour();
    return edit(name === null ? "unmark" : "mark", name === null ? {} : { name }, stroke);
  }

  function choose(name) {
    chosen = findClass(name).id;
    tools.erase.checked = false;
    notify("");
  }

  async function undo() {
    if (!find("#undo").disabled && (await edit("undo"))) notify("The last change was taken back.");
  }

  async function save() {
    function tell(title, text, files) {
      saving.querySelector("h2").textContent = title;
      saving.querySelector("p").textContent = text;
      saving.querySelector("dl").hidden = !files;
      saving.querySelector("form").hidden = title === "Saving…";
      saving.querySelector("progress").hidden = title !== "Saving…";
      for (const [name, value] of Object.entries(files ?? {})) find(`#saved-${name}`).textContent = [value].flat().join("\n");
      if (!saving.open) saving.showModal();
    }
    tell("Saving…", "A model is being trained from your marks, and every point is being labelled. This can take a minute.");
    const left = state.classes.filter((one) => !one.isKnown).map((one) => `“${one.name}”`).join(", ");
    try {
      const { model, scans } = await connection.edit("save");
      const files = { model, scans, command: `pointwright segment SCAN --model "${model}" --out LABELLED` };
      const warning = left ? `No point was marked as ${left}, so none gets that label. ` : "";
      tell("Saved", `${warning}You can go on marking and save again, or end with Ctrl-C in the terminal.`, files);
    } catch (error) {
      tell("Not saved", error instanceof ServerGone ? GONE : `${error.message}. Your marks are safe in ${data.marksFile}.`);
    }
    saving.querySelector("button").focus();
    show();
  }

  // ---- Asking about the least sure points

  async function openScan(scan, hash = "") {
    await connection.flush();
    location.assign(`?scan=${scan}${hash}`);
  }

  async function askLeastSure() {
    if (find("#unsure").disabled) return;
    try {
      await connection.flush();
      const { places } = await connection.ask("unsure"), isNew = (one) => !skipped.includes(`${one.scan} ${one.point}`);
      if (!places.some(isNew)) skipped = [];
      const fresh = places.filter(isNew), place = fresh.find((one) => one.scan === data.scan) ?? fresh[0];
      if (!place) return notify("There is no point left to ask about.");
      if (place.scan === data.scan) askAbout(place.point);
      else openScan(place.scan, `#${place.point}`);
    } catch (error) {
      report(error, "No point was found");
    }
  }

  function askAbout(point) {
    const [renderer] = stage.renderers, target = stage.placeOf(point);
    const distance = Math.min(stage.slab.extent / 2.5, 200 * data.spacing);
    if (renderer.colours[point] === 0) {
      hidden.clear();
      find("[name=slab][value=off]").click();
    }
    asked = { point };
    skipped.push(`${data.scan} ${point}`);
    stage.chosen = stage.anchor = target;
    Object.assign(stage.camera, findClearView(stage.camera, target, distance, renderer), { target, distance });
    stage.redraw();
    showAnswers();
    notify("");
  }

  function showAnswers() {
    question.hidden = false;
    question.querySelector(".answers").replaceChildren(...state.classes.map((one, index) => {
      const [button, swatch] = ["button", "kbd"].map((tag) => document.createElement(tag));
      paintSwatch(swatch, one.colour, index);
      button.append(swatch, one.name);
      button.onclick = () => answer(one.name);
      return button;
    }));
  }

  async function answer(name) {
    const { point } = asked;
    closeQuestion();
    if (await mark(Uint32Array.of(point), name)) askLeastSure();
  }

  function closeQuestion() {
    if (!asked) return;
    [asked, stage.chosen, question.hidden] = [null, null, true];
    stage.redraw({ moving: false });
    show();
  }

  // ---- Wiring

  const sidebar = new Sidebar(root, {
    choose,
    toggle(name) {
      if (!hidden.delete(findClass(name).id)) hidden.add(findClass(name).id);
      stage.recolour();
      show();
    },
    async add(name) {
      const isStored = await edit("add", { name });
      // While classes are being listed, the first without an example stays chosen.
      if (isStored && findClass(name) && getChosen().isKnown) choose(name);
      return isStored;
    },
    rename: (name, to) => edit("rename", { name, to }),
    remove: async (name) => (await edit("remove", { name })) && notify(`“${name}” and its marks were removed. Undo brings them back.`),
  });
  const tools = new MarkingTools(root, {
    describe,
    onChange: show,
    getColour: () => (tools.erase.checked ? "white" : getChosen()?.colour),
    listPins: () => pins.map((point) => ({ point, colour: state.classes[marks[point]].colour })),
    mayMark() {
      if (!getChosen()) {
        notify("A click marks a point as a class, so name one first.");
        sidebar.input.focus();
      }
      return Boolean(getChosen()) && !connection.isGone;
    },
    mark(found) {
      closeQuestion();
      if (tools.erase.checked) found = found.filter((point) => marks[point] !== NO_CLASS);
      if (found.length) mark(found, tools.erase.checked ? null : getChosen().name);
      else if (tools.erase.checked) notify("There is no mark there.");
      else notify(tools.tool === "lasso" ? "Press and drag to draw a loop around some points." : "There is no point there.");
    },
  });

  function pressKey(event) {
    const key = event.key.toLowerCase(), { target } = event;
    // A digit is read from the key's position, since some keyboards need Shift for it.
    const numbered = state.classes[event.code.match(/^(?:Digit|Numpad)([1-9])$/)?.[1] - 1];
    if (saving.open || target.matches("input:not([type]), select")) return false;
    if (event.ctrlKey || event.metaKey || event.altKey) return key === "z" && !event.shiftKey && !event.altKey && Boolean(undo());
    if (key === " " && target.matches("button, input") && !tools.pointer) return false;
    if (key === " ") stage.renderers[0].canvas.focus(); // Or its release would press a button.
    if (tools.pressKey(key)) return true;
    if (event.repeat || event.defaultPrevented) return false;
    if (numbered) (asked ? answer : choose)(numbered.name);
    else if (key === "n") askLeastSure();
    else if (key === "v") setColouring(getColouring() === "classes" ? plain : "classes");
    else if (key === "escape") closeQuestion();
    else return false;
    return true;
  }

  let points, first;
  try {
    [points, first] = await Promise.all([connection.ask("points").then(({ bytes }) => unpackPoints(bytes, data)), connection.ask("state")]);
  } catch (error) {
    find("#alert").hidden = false;
    find("#alert p").textContent = error instanceof ServerGone ? GONE : error.message;
    return null;
  }
  takeState(first);
  stage = createStage(root, data, points, { colour, reset, act: () => tools.gestures, drawn: () => tools.draw() });
  tools.attach(stage);
  tools.tool = kept.tool ?? "click";
  if (kept.cameras[data.scan]) {
    Object.assign(stage.camera, kept.cameras[data.scan]);
    stage.redraw();
  }
  setColouring(plain);
  stage.settle();

  addEventListener("keydown", (event) => pressKey(event) && event.preventDefault());
  addEventListener("pagehide", () => {
    const cameras = { ...kept.cameras, [data.scan]: stage.camera };
    sessionStorage.setItem(location.pathname, JSON.stringify({ chosen, plain, cameras, hidden: [...hidden], tool: tools.tool }));
  });
  find(".colourings").oninput = ({ target }) => setColouring(target.value);
  find("#alert button").onclick = () => {
    problem = "";
    show();
  };
  find("#scans")?.addEventListener("change", ({ target }) => openScan(target.selectedIndex));
  find("#undo").onclick = undo;
  find("#save").onclick = save;
  find("#unsure").onclick = question.querySelector("[name=skip]").onclick = askLeastSure;
  question.querySelector("[name=close]").onclick = closeQuestion;
  if (!state.classes.length) sidebar.input.focus();
  if (/^#\d+$/.test(location.hash) && location.hash.slice(1) < points.count) askAbout(Number(location.hash.slice(1)));
  history.replaceState(null, "", location.pathname + location.search);
  poll();
  return { stage };
}
