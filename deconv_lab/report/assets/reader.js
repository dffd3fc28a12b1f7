// The threshold reader and the bandwidth slider: curves worked out beforehand, drawn here as SVG.
"use strict";
{
  const all = JSON.parse(document.getElementById("curves").textContent);
  const [choice, threshold, slider, chart] = ["series", "threshold", "bandwidth", "chart"].map(byId);
  const box = { left: 44, right: 0, top: 10, bottom: 0 }; // In pixels, so that text keeps its size at any width.
  const chosen = new Map(); // The reader's own threshold, by column.
  let series;

  function byId(id) {
    return document.getElementById(id);
  }

  const across = (x) => box.left + ((x - series.low) / (series.high - series.low)) * (box.right - box.left);
  const up = (share) => box.bottom - share * (box.bottom - box.top);
  const sided = (below) => (series.side === "above" ? 1 - below : below); // The curves hold the share below.
  const points = (xs, shares) => xs.map((x, i) => `${across(x).toFixed(1)},${up(sided(shares[i])).toFixed(1)}`);
  const number = (x) => x.toLocaleString("en", { maximumSignificantDigits: 15 });
  const percent = (share) => `${(100 * share).toFixed(1)}%`;

  function add(tag, attributes, text = "") {
    const node = chart.appendChild(document.createElementNS(chart.namespaceURI, tag));
    Object.entries(attributes).forEach(([name, value]) => node.setAttribute(name, value));
    node.textContent = text;
  }

  function interpolate(xs, ys, x) {
    const next = xs.findIndex((value) => value > x);
    if (next <= 0) return ys.at(next);
    return ys[next - 1] + ((ys[next] - ys[next - 1]) * (x - xs[next - 1])) / (xs[next] - xs[next - 1]);
  }

  function drawAxes() {
    for (const share of [0, 0.25, 0.5, 0.75, 1]) {
      add("line", { class: "grid", x1: box.left, x2: box.right, y1: up(share), y2: up(share) });
      add("text", { x: box.left - 8, y: up(share) + 4, "text-anchor": "end" }, `${100 * share}%`);
    }
    for (const [x, text] of series.ticks[box.right < 520 ? 1 : 0]) {
      add("line", { class: "grid", x1: across(x), x2: across(x), y1: box.top, y2: box.bottom });
      add("text", { x: across(x), y: box.bottom + 18, "text-anchor": "middle" }, text);
    }
    byId("label").textContent = series.label;
  }

  function draw() {
    const { x, shares, interval, edges, mass } = series;
    const stop = series.stops[slider.valueAsNumber];
    const moved = stop !== undefined && slider.valueAsNumber !== series.start;
    const other = moved || !series.own ? stop : undefined;
    const { width, height } = chart.getBoundingClientRect();
    Object.assign(box, { right: width - 20, bottom: height - 24 });
    chart.replaceChildren();
    drawAxes();
    add("polygon", { class: "interval", points: [...points(x, interval[0]), ...points(x, interval[1]).reverse()] });
    const within = edges.map((edge) => Math.min(Math.max(edge, series.low), series.high));
    const raw = within.map((edge) => interpolate(edges, series.observed, edge));
    add("polyline", { class: "observed", points: points(within, raw) });
    add("polyline", { class: "corrected", points: points(x, shares) });
    if (other) add("polyline", { class: "other", points: points(x, other.shares) });
    byId("setting").textContent = stop ? stop.bandwidth + (series.own && !moved ? " (as reported)" : "") : "";
    byId("reset").disabled = !moved;
    byId("other").hidden = !other;
    byId("other").textContent = other ? `Kernel estimate with bandwidth ${other.bandwidth}` : "";

    const at = threshold.valueAsNumber;
    if (!(at >= series.low && at <= series.high)) {
      byId("reading").textContent = `Give a threshold from ${number(series.low)} to ${number(series.high)}.`;
      return;
    }
    const exact = at === series.threshold ? series.atThreshold : null;
    const read = (curve) => sided(interpolate(x, curve, at));
    const [corrected, observed] = [read(shares), sided(exact ?? interpolate(edges, series.observed, at))];
    const compared = other && read(other.shares);
    add("line", { class: "threshold", x1: across(at), x2: across(at), y1: box.top, y2: box.bottom });
    for (const [name, share] of Object.entries({ observed, corrected, other: compared })) {
      if (share !== undefined) add("circle", { class: name, cx: across(at), cy: up(share), r: 5 });
    }
    const range = interval.map(read).sort((a, b) => a - b).map(percent).join(" to ");
    const side = series.side === "below" && mass?.place === at ? "at or below" : series.side;
    byId("reading").textContent =
      `${percent(corrected)} (${range}) lie ${side} ${number(at)}; ` +
      `the raw data say ${exact === null ? "about " : ""}${percent(observed)}.` +
      (mass ? ` ${percent(mass.share)} are exactly ${number(mass.place)}.` : "") +
      (other ? ` The kernel estimate with bandwidth ${other.bandwidth} says ${percent(compared)}.` : "");
  }

  function show() {
    series = all[choice.selectedIndex];
    threshold.value = chosen.get(series.column) ?? series.threshold;
    slider.max = Math.max(series.stops.length - 1, 0);
    slider.value = series.start;
    byId("slider").hidden = series.stops.length < 2;
    draw();
  }

  function point(event) {
    if (!(event.buttons & 1)) return;
    chart.setPointerCapture(event.pointerId);
    const x = event.clientX - chart.getBoundingClientRect().left;
    const fraction = Math.min(Math.max((x - box.left) / (box.right - box.left), 0), 1);
    const steps = Math.round((series.low + fraction * (series.high - series.low)) / series.step);
    threshold.value = Math.min(Math.max(Number((steps * series.step).toPrecision(15)), series.low), series.high);
    choose();
  }

  function choose() {
    if (threshold.value) chosen.set(series.column, threshold.value);
    else chosen.delete(series.column);
    draw();
  }

  choice.addEventListener("change", show);
  threshold.addEventListener("input", choose);
  addEventListener("resize", draw);
  slider.addEventListener("input", draw);
  chart.addEventListener("pointerdown", point);
  chart.addEventListener("pointermove", point);
  byId("reset").addEventListener("click", () => {
    slider.value = series.start;
    draw();
  });
  byId("reader").hidden = false;
  show();
}
