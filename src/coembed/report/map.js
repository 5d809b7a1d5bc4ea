// The map and its search. Names reach the page only as textContent or canvas text.
"use strict";
(() => {
  const byId = (id) => document.getElementById(id);
  const maps = JSON.parse(byId("maps").textContent);
  const [canvas, search, found, chooser] = ["canvas", "search", "found", "space"].map(byId);
  const pen = canvas.getContext("2d");
  const MOST_LISTED = 40, MOST_LABELS = 24, MARGIN = 28;
  const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
  let map, points, view, selected, hovered, marked, drag;

  function element(tag, className, text) {
    return Object.assign(document.createElement(tag), { className, textContent: text });
  }

  function dot(layer) {
    const mark = element("span", "dot", "");
    mark.style.background = layer.colour;
    return mark;
  }

  for (const layer of maps.flatMap((each) => each.layers)) {
    const top = layer.counts ? Math.max(layer.counts[0], 1) : 1;
    layer.points = layer.places.map(([x, y], k) => ({
      layer, k, x, y, name: layer.names[k], key: folded(layer.names[k]),
      radius: layer.counts ? 2.2 + 4.5 * Math.sqrt(layer.counts[k] / top) : 4,
    }));
  }

  function open(number) {
    map = maps[number];
    points = [...map.layers].reverse().flatMap((layer) => layer.points);
    const legend = map.layers.flatMap((layer) => {
      const n = layer.points.length, total = layer.total.toLocaleString("en");
      const share = n < layer.total ? `${n.toLocaleString("en")} of ${total}` : `all ${total}`;
      return [dot(layer), ` ${layer.side}: ${share}. `];
    });
    const cut = map.layers.some((layer) => layer.points.length < layer.total);
    const which = cut ? "The most frequent are shown; a grey neighbour is not on the map. " : "";
    const hint = `${which}Laid out by ${map.method}. Drag to move, Ctrl and scroll to zoom.`;
    byId("legend").replaceChildren(...legend, hint);
    chooser.selectedIndex = number;
    view = { x: 0.5, y: 0.5, zoom: 1 };
    hovered = null;
    list();
  }

  function row(layer, k, note) {
    const button = element("button", "", ""), point = layer.points[k];
    button.append(dot(layer), element("span", "name", layer.names[k]), element("span", "small", note));
    button.disabled = !point;
    button.onclick = () => select(point);
    button.onmouseenter = () => hover(point);
    button.onmouseleave = () => hover(null);
    return button;
  }

  function list() {
    const wanted = folded(search.value.trim());
    const closeness = ({ key }) =>
      key === wanted || key.endsWith(`[${wanted}]`) ? 0 : key.startsWith(wanted) ? 1 : 2;
    const matches = points.filter((point) => point.key.includes(wanted));
    if (wanted) matches.sort((a, b) => closeness(a) - closeness(b));
    selected = null;
    marked = wanted ? matches : null;
    const heading = wanted ? `${matches.length || "None"} on the map` : "Start with one of these";
    const rows = matches.slice(0, MOST_LISTED).map((p) => row(p.layer, p.k, p.layer.side));
    found.replaceChildren(element("h4", "", heading), ...rows);
    draw();
  }

  function select(point) {
    const { layer, k } = point, measure = map.geometry === "distance" ? "distance" : "cosine";
    const seen = layer.counts ? `, seen ${layer.counts[k].toLocaleString("en")} times in training` : "";
    found.replaceChildren(element("h3", "", point.name), element("div", "small", layer.side + seen));
    selected = point;
    marked = [point];
    for (let side = map.layers.length - 1; side >= 0; side--) {
      const other = map.layers[side], near = layer.near[side][k];
      found.append(element("h4", "", `Nearest: ${other.side}, by ${measure}`));
      for (let at = 0; at < near.length; at += 2) {
        const score = measure === "distance" ? Math.sqrt(-near[at + 1]) : near[at + 1];
        found.append(row(other, near[at], score.toFixed(2)));
        if (other.points[near[at]]) marked.push(other.points[near[at]]);
      }
    }
    found.scrollTop = 0;
    if (!visible(point)) Object.assign(view, { x: point.x, y: point.y });
    hover(null);
  }

  const scales = () => [canvas.clientWidth, canvas.clientHeight].map((n) => (n - 2 * MARGIN) * view.zoom);

  function place(point) {
    const [wide, high] = scales();
    return [canvas.clientWidth / 2 + (point.x - view.x) * wide, canvas.clientHeight / 2 - (point.y - view.y) * high];
  }

  function visible(point) {
    const [x, y] = place(point);
    return x > 0 && y > 0 && x < canvas.clientWidth && y < canvas.clientHeight;
  }

  function disc(point, alpha, more) {
    pen.globalAlpha = alpha;
    pen.fillStyle = point.layer.colour;
    pen.beginPath();
    pen.arc(...place(point), point.radius + more, 0, 2 * Math.PI);
    pen.fill();
    pen.globalAlpha = 1;
  }

  function draw() {
    const ratio = window.devicePixelRatio || 1;
    canvas.width = canvas.clientWidth * ratio;
    canvas.height = canvas.clientHeight * ratio;
    pen.scale(ratio, ratio);
    for (const point of points) disc(point, marked ? 0.13 : 0.55, 0);
    pen.strokeStyle = "#98a2b0";
    for (const point of selected ? marked : []) {
      pen.beginPath();
      pen.moveTo(...place(selected));
      pen.lineTo(...place(point));
      pen.stroke();
    }
    for (const point of marked || []) disc(point, 1, point === selected ? 4 : 1);
    if (hovered) disc(hovered, 1, 3);
    writeLabels([hovered, ...(marked || points)].filter((point) => point && visible(point)));
  }

  function writeLabels(candidates) {
    const taken = [];
    Object.assign(pen, { font: "12px system-ui, sans-serif", lineWidth: 3.5, lineJoin: "round" });
    Object.assign(pen, { strokeStyle: "#fff", fillStyle: "#1c2430" });
    for (const point of candidates) {
      const letters = [...point.name];
      const text = letters.length > 30 && point !== hovered ? `${letters.slice(0, 29).join("")}…` : point.name;
      const width = pen.measureText(text).width;
      let [x, y] = place(point);
      x = x + 9 + width > canvas.clientWidth ? x - 9 - width : x + 9;
      if (taken.some((box) => Math.abs(box.y - y) < 16 && x < box.x + box.width + 6 && box.x < x + width + 6)) continue;
      pen.strokeText(text, x, y + 4);
      pen.fillText(text, x, y + 4);
      if (taken.push({ x, y, width }) >= MOST_LABELS) break;
    }
  }

  function hover(point) {
    hovered = point;
    canvas.style.cursor = point ? "pointer" : "grab";
    draw();
  }

  function pointAt(event) {
    let best = null, least = 12;
    for (const point of points) {
      const [x, y] = place(point), distance = Math.hypot(x - event.offsetX, y - event.offsetY);
      if (distance < least) [best, least] = [point, distance];
    }
    return best;
  }

  function zoom(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
    const [wide, high] = scales(), before = view.zoom;
    view.zoom = Math.min(Math.max(before * factor, 1), 200);
    view.x += ((x - canvas.clientWidth / 2) / wide) * (1 - before / view.zoom);
    view.y -= ((y - canvas.clientHeight / 2) / high) * (1 - before / view.zoom);
    draw();
  }

  canvas.onpointerdown = (event) => {
    drag = { x: event.clientX, y: event.clientY, from: { ...view }, moved: false };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (!drag) {
      const point = pointAt(event);
      if (point !== hovered) hover(point);
      return;
    }
    const [wide, high] = scales(), dx = event.clientX - drag.x, dy = event.clientY - drag.y;
    drag.moved ||= Math.hypot(dx, dy) > 4;
    if (drag.moved) Object.assign(view, { x: drag.from.x - dx / wide, y: drag.from.y + dy / high });
    draw();
  };
  canvas.onpointerup = (event) => {
    const clicked = drag && !drag.moved, point = pointAt(event);
    drag = null;
    if (clicked) point ? select(point) : list();
  };
  canvas.onpointercancel = () => (drag = null);
  canvas.onpointerleave = () => hover(null);
  canvas.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return; // A plain wheel scrolls the page.
    event.preventDefault();
    zoom(Math.exp(-Math.max(-40, Math.min(event.deltaY, 40)) / 120), event.offsetX, event.offsetY);
  }, { passive: false });
  byId("zoom-in").onclick = () => {
    if (selected) Object.assign(view, { x: selected.x, y: selected.y });
    zoom(2);
  };
  byId("zoom-out").onclick = () => zoom(0.5);
  byId("zoom-all").onclick = () => {
    view = { x: 0.5, y: 0.5, zoom: 1 };
    draw();
  };
  search.oninput = () => { // What this map lacks may be on another.
    const wanted = folded(search.value.trim());
    const has = (each) => each.layers.some((layer) => layer.points.some((p) => p.key.includes(wanted)));
    if (!has(map) && maps.some(has)) open(maps.findIndex(has));
    else list();
  };
  search.onkeydown = (event) => {
    if (event.key === "Enter" && !selected && marked?.length) select(marked[0]);
  };
  chooser.append(...maps.map((each) => element("option", "", each.layers.map((l) => l.side).join(", "))));
  chooser.onchange = () => {
    search.value = "";
    open(chooser.selectedIndex);
  };
  open(maps.length - 1);
  new ResizeObserver(draw).observe(canvas);
})();
