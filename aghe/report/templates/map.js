(() => {
  const atlas = JSON.parse(document.getElementById("atlas").textContent);
  const [canvas, panel, search, legend] = ["canvas", "panel", "search", "legend"].map((id) => document.getElementById(id));
  const pen = canvas.getContext("2d");
  const all = atlas.ids.map((_, item) => item);
  const PALETTE = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#7a5195", "#8c6d31", "#b5b500", "#222222"];
  const MAX_PICTURES = 150;
  const view = { zoom: 1, x: 0.5, y: 0.5 };
  const pictures = new Map();
  let chosen = null, matches = null, drag = null;

  const sizes = new Map();
  atlas.labels.forEach((label) => label !== null && sizes.set(label, (sizes.get(label) || 0) + 1));
  const commonest = [...sizes.keys()].sort((a, b) => sizes.get(b) - sizes.get(a)).slice(0, PALETTE.length);
  const colours = new Map(commonest.map((label, index) => [label, PALETTE[index]]));
  const colour = (item) => colours.get(atlas.labels[item]) || (colours.size ? "#b4bec6" : PALETTE[0]);

  // Names are only ever set as textContent, so they stay text.
  const make = (tag, parent, text = "") => parent.appendChild(Object.assign(document.createElement(tag), { textContent: text }));
  const source = (item) => "data:image/webp;base64," + atlas.pictures[item];
  const scale = () => [0.94 * canvas.clientWidth * view.zoom, 0.94 * canvas.clientHeight * view.zoom];

  function place(item) {
    const [x, y] = atlas.points[item], [wide, high] = scale();
    return [(x - view.x) * wide + canvas.clientWidth / 2, (y - view.y) * high + canvas.clientHeight / 2];
  }

  function picture(item) {
    if (!pictures.has(item)) pictures.set(item, Object.assign(new Image(), { onload: redraw, src: source(item) }));
    return pictures.get(item);
  }

  function dot(item, radius) {
    pen.beginPath();
    pen.arc(...place(item), radius, 0, 2 * Math.PI);
    pen.fillStyle = colour(item);
    pen.fill();
  }

  let waiting = false;
  function redraw() {
    if (!waiting) requestAnimationFrame(() => { waiting = false; draw(); });
    waiting = true;
  }

  function draw() {
    const width = canvas.clientWidth, height = canvas.clientHeight;
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    pen.scale(devicePixelRatio, devicePixelRatio);
    const visible = all.filter((item) => place(item).every((at, axis) => at > -30 && at < [width, height][axis] + 30));
    for (const item of visible) {
      pen.globalAlpha = matches && !matches.has(item) ? 0.12 : 0.85;
      dot(item, matches && matches.has(item) ? 5 : visible.length > 1000 ? 2.2 : 4);
      const image = visible.length <= MAX_PICTURES && atlas.pictures[item] && picture(item);
      if (image && image.complete) {
        const [x, y] = place(item);
        pen.drawImage(image, x - image.width / 3, y - image.height / 3, image.width / 1.5, image.height / 1.5);
      }
    }
    if (chosen === null) return;
    pen.globalAlpha = 1;
    pen.strokeStyle = "#1d252c";
    for (const item of [...atlas.neighbours[chosen], chosen]) {
      pen.beginPath();
      pen.moveTo(...place(chosen));
      pen.lineTo(...place(item));
      pen.stroke();
      dot(item, item === chosen ? 8 : 5);
      pen.stroke();
    }
  }

  function card(item) {
    const button = make("button", panel);
    if (atlas.pictures[item]) Object.assign(make("img", button), { src: source(item), alt: "" });
    make("small", make("span", button, atlas.names[item]), [atlas.ids[item], atlas.labels[item]].filter(Boolean).join(", "));
    button.onclick = () => {
      if (view.zoom > 1) [view.x, view.y] = atlas.points[item];
      choose(item);
    };
    return button;
  }

  function choose(item) {
    [chosen, matches] = [item, null];
    panel.replaceChildren();
    card(item).className = "chosen";
    make("small", panel, "Nearest neighbours");
    atlas.neighbours[item].forEach(card);
    redraw();
  }

  function under(event) {
    const distance = (item) => Math.hypot(...place(item).map((at, axis) => at - [event.offsetX, event.offsetY][axis]));
    const item = all.reduce((best, other) => (distance(other) < distance(best) ? other : best));
    return distance(item) < 20 ? item : null;
  }

  const plain = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
  const searchable = all.map((item) => plain(atlas.names[item] + " " + atlas.ids[item]));
  search.oninput = () => {
    const query = plain(search.value.trim());
    if (!query) return choose(chosen ?? 0);
    const found = all.filter((item) => searchable[item].includes(query)).sort((a, b) => searchable[a].length - searchable[b].length);
    [chosen, matches] = [null, new Set(found)];
    panel.replaceChildren();
    make("small", panel, found.length + " found");
    found.slice(0, 30).forEach(card);
    redraw();
  };
  search.onkeydown = (event) => event.key === "Enter" && panel.querySelector("button")?.click();

  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    const before = scale(), offset = [event.offsetX - canvas.clientWidth / 2, event.offsetY - canvas.clientHeight / 2];
    view.zoom = Math.min(200, Math.max(1, view.zoom * Math.exp(-event.deltaY / 400)));
    ["x", "y"].forEach((name, axis) => {
      view[name] = view.zoom === 1 ? 0.5 : view[name] + offset[axis] / before[axis] - offset[axis] / scale()[axis];
    });
    redraw();
  }, { passive: false });
  canvas.onpointerdown = (event) => { drag = { x: event.offsetX, y: event.offsetY, moved: 0 }; };
  canvas.onpointerleave = () => { drag = null; };
  canvas.onpointermove = (event) => {
    if (!drag) return void (canvas.title = atlas.names[under(event)] ?? "");
    const right = event.offsetX - drag.x, down = event.offsetY - drag.y;
    view.x -= right / scale()[0];
    view.y -= down / scale()[1];
    drag = { x: event.offsetX, y: event.offsetY, moved: drag.moved + Math.hypot(right, down) };
    redraw();
  };
  canvas.onpointerup = (event) => {
    if (drag && drag.moved < 4 && under(event) !== null) choose(under(event));
    drag = null;
  };
  addEventListener("resize", redraw);

  for (const [label, ink] of colours) {
    const entry = make("span", legend);
    make("i", entry).style.background = ink;
    entry.append(label);
  }
  choose(0);
})();
