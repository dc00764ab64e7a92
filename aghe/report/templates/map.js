(() => {
  const byId = (id) => document.getElementById(id);
  const atlas = JSON.parse(byId("atlas").textContent);
  const [canvas, panel, search, legend] = ["canvas", "panel", "search", "legend"].map(byId);
  const pen = canvas.getContext("2d");
  const all = atlas.ids.map((_, item) => item);

  const PALETTE = ["#1f83c4", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#9467bd", "#a07d3a", "#b5b500"];
  const UNLABELLED = "#98a4ae";
  const GOLDEN_ANGLE = 137.508;
  const MAX_PICTURES = 150;
  const MAX_ZOOM = 200;

  const view = { zoom: 1, x: 0.5, y: 0.5 };
  let chosen = null;
  let matches = null;

  // Colours

  const sizes = new Map();
  for (const label of atlas.labels.flat()) sizes.set(label, (sizes.get(label) ?? 0) + 1);
  const commonestFirst = [...sizes.keys()].sort((a, b) => sizes.get(b) - sizes.get(a));
  const ink = (index) => PALETTE[index] ?? `hsl(${(index * GOLDEN_ANGLE) % 360} 65% ${[42, 55, 68][index % 3]}%)`;
  const colours = new Map(commonestFirst.map((label, index) => [label, ink(index)]));

  function coloursOf(item) {
    if (atlas.labels[item].length) return atlas.labels[item].map((label) => colours.get(label));
    return [colours.size ? UNLABELLED : PALETTE[0]];
  }

  // Drawing

  const scale = () => [0.94 * canvas.clientWidth * view.zoom, 0.94 * canvas.clientHeight * view.zoom];

  // Returns a function from an item to its place on the canvas, for the view as it is now.
  function projection() {
    const [wide, high] = scale();
    const middleX = canvas.clientWidth / 2;
    const middleY = canvas.clientHeight / 2;
    return (item) => [(atlas.points[item][0] - view.x) * wide + middleX, (atlas.points[item][1] - view.y) * high + middleY];
  }

  // A node with several labels has a slice for each.
  function drawDot(item, [x, y], radius) {
    const inks = coloursOf(item);
    const slice = (2 * Math.PI) / inks.length;
    inks.forEach((colour, index) => {
      pen.beginPath();
      pen.moveTo(x, y);
      pen.arc(x, y, radius, index * slice, (index + 1) * slice);
      pen.fillStyle = colour;
      pen.fill();
    });
  }

  const images = new Map();
  function drawPicture(item, [x, y]) {
    if (!images.has(item)) images.set(item, Object.assign(new Image(), { onload: redraw, src: atlas.pictures[item] }));
    const image = images.get(item);
    if (image.complete) pen.drawImage(image, x - image.width / 3, y - image.height / 3, image.width / 1.5, image.height / 1.5);
  }

  function drawNeighbours(place) {
    pen.globalAlpha = 1;
    pen.strokeStyle = getComputedStyle(canvas).color;
    for (const item of [...atlas.neighbours[chosen], chosen]) {
      pen.beginPath();
      pen.moveTo(...place(chosen));
      pen.lineTo(...place(item));
      pen.stroke();
      drawDot(item, place(item), item === chosen ? 8 : 5);
    }
  }

  function draw() {
    const { clientWidth: width, clientHeight: height } = canvas;
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    const place = projection();
    const inView = ([x, y]) => x > -30 && x < width + 30 && y > -30 && y < height + 30;
    const visible = all.filter((item) => inView(place(item)));
    const radius = visible.length > 1000 ? 2.2 : 4;
    for (const item of visible) {
      pen.globalAlpha = matches && !matches.has(item) ? 0.12 : 0.85;
      drawDot(item, place(item), matches?.has(item) ? radius + 1.5 : radius);
      if (view.zoom > 1 && visible.length <= MAX_PICTURES && atlas.pictures[item]) drawPicture(item, place(item));
    }
    if (chosen !== null) drawNeighbours(place);
  }

  let frame = 0;
  function redraw() {
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(draw);
  }
  addEventListener("resize", redraw);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);

  // The side panel. Names are only ever set as textContent, so they stay text.

  const make = (tag, parent, text = "") => parent.appendChild(Object.assign(document.createElement(tag), { textContent: text }));

  function addCard(item) {
    const button = make("button", panel);
    if (atlas.pictures[item]) Object.assign(make("img", button), { src: atlas.pictures[item], alt: "" });
    const name = make("span", button, atlas.names[item]);
    make("small", name, [atlas.ids[item], ...atlas.labels[item]].join(", "));
    button.addEventListener("click", () => {
      if (view.zoom > 1) [view.x, view.y] = atlas.points[item];
      const hadFocus = document.activeElement === button;
      choose(item);
      if (hadFocus) panel.querySelector("button").focus({ preventScroll: true });
    });
    return button;
  }

  function show(item, found) {
    chosen = item;
    matches = found && new Set(found);
    panel.replaceChildren();
    for (const entry of legend.children) entry.setAttribute("aria-pressed", false);
    redraw();
  }

  function choose(item) {
    show(item, null);
    addCard(item).className = "chosen";
    make("small", panel, "Nearest neighbours");
    atlas.neighbours[item].forEach(addCard);
  }

  function highlight(found) {
    show(null, found);
    make("small", panel, found.length + " found");
    found.slice(0, 30).forEach(addCard);
  }

  for (const [label, colour] of colours) {
    const entry = make("button", legend);
    make("i", entry).style.background = colour;
    entry.append(label);
    entry.addEventListener("click", () => {
      if (entry.getAttribute("aria-pressed") === "true") return choose(0);
      highlight(all.filter((item) => atlas.labels[item].includes(label)));
      entry.setAttribute("aria-pressed", true);
    });
  }

  // Search

  // Unicode does not take these apart into a letter and a mark.
  const LETTERS = { ø: "o", ł: "l", đ: "d", ð: "d", ħ: "h", ı: "i", ß: "ss", æ: "ae", œ: "oe", þ: "th", ς: "σ" };
  const plain = (text) => [...text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase()].map((c) => LETTERS[c] ?? c).join("");
  const searchable = all.map((item) => plain(atlas.names[item] + " " + atlas.ids[item]));

  search.addEventListener("input", () => {
    const query = plain(search.value.trim());
    if (!query) return choose(chosen ?? 0);
    const found = all.filter((item) => searchable[item].includes(query));
    highlight(found.sort((a, b) => searchable[a].length - searchable[b].length));
  });
  search.addEventListener("keydown", (event) => {
    if (event.key === "Enter") panel.querySelector("button")?.click();
  });

  // Moving the view, by pixels on the canvas

  function pan(right, down) {
    view.x -= right / scale()[0];
    view.y -= down / scale()[1];
    redraw();
  }

  function reset() {
    Object.assign(view, { zoom: 1, x: 0.5, y: 0.5 });
    redraw();
  }

  // What is at (x, y) stays there.
  function zoom(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
    if (view.zoom * factor <= 1 && factor < 1) return reset();
    const right = x - canvas.clientWidth / 2;
    const down = y - canvas.clientHeight / 2;
    pan(-right, -down);
    view.zoom = Math.min(MAX_ZOOM, view.zoom * factor);
    pan(right, down);
  }

  byId("zoom-in").addEventListener("click", () => zoom(2));
  byId("zoom-out").addEventListener("click", () => zoom(0.5));
  byId("reset").addEventListener("click", reset);

  const KEYS = {
    ArrowLeft: () => pan(60, 0),
    ArrowRight: () => pan(-60, 0),
    ArrowUp: () => pan(0, 60),
    ArrowDown: () => pan(0, -60),
    "+": () => zoom(2),
    "-": () => zoom(0.5),
    0: reset,
  };
  canvas.addEventListener("keydown", (event) => {
    if (!Object.hasOwn(KEYS, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    KEYS[event.key]();
  });

  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    zoom(Math.exp(-event.deltaY / 400), event.offsetX, event.offsetY);
  }, { passive: false });

  // One pointer drags or chooses, and two pinch.

  const pointers = new Map();
  let travelled = 0;
  const at = (event) => ({ x: event.offsetX, y: event.offsetY });
  const gap = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);

  function itemAt(point) {
    const place = projection();
    const distances = all.map(place).map(([x, y]) => gap({ x, y }, point));
    const least = Math.min(...distances);
    return least < 20 ? distances.indexOf(least) : null;
  }

  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, at(event));
    travelled = pointers.size > 1 ? Infinity : 0;
  });

  canvas.addEventListener("pointermove", (event) => {
    const before = pointers.get(event.pointerId);
    const now = at(event);
    if (!before) {
      canvas.title = atlas.names[itemAt(now)] ?? "";
      return;
    }
    pointers.set(event.pointerId, now);
    travelled += gap(before, now);
    const other = [...pointers.values()].find((pointer) => pointer !== now);
    if (!other) pan(now.x - before.x, now.y - before.y);
    else if (gap(before, other)) zoom(gap(now, other) / gap(before, other), other.x, other.y);
  });

  canvas.addEventListener("pointerup", (event) => {
    const item = pointers.delete(event.pointerId) && travelled < 6 ? itemAt(at(event)) : null;
    if (item !== null) choose(item);
  });
  canvas.addEventListener("pointercancel", (event) => pointers.delete(event.pointerId));
  // Despite touch-action, Chromium takes a quick swipe for a fling, and would spend the next tap on stopping it.
  canvas.addEventListener("touchmove", (event) => event.preventDefault(), { passive: false });

  choose(0);
})();
