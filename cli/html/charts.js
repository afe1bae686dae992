"use strict";
// Canvas charts. Text from a model goes only through textContent and fillText.

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue("--" + name);
const most = (values) => values.reduce((a, b) => Math.max(a, b), 0);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function bytes(count) {
  const unit = clamp(Math.floor(Math.log2(count || 1) / 10), 0, 4);
  return +(count / 1024 ** unit).toFixed(unit > 2 ? 2 : 1) + " " + ["B", "KiB", "MiB", "GiB", "TiB"][unit];
}

function element(parent, tag, text = "") {
  const made = parent.appendChild(document.createElement(tag));
  made.textContent = text;
  return made;
}

function ticks({ low, high, isBytes }) {
  const rough = (high - low) / 6;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(isBytes ? 2 ** Math.ceil(Math.log2(rough)) : [1, 2, 5, 10].find((m) => m * power >= rough) * power, 1);
  const values = [];
  for (let value = Math.ceil(low / step) * step; value <= high; value += step) values.push(value);
  return values;
}

// An axis is {name, low, high, isBytes}. `draw` gets a pen in the axes' units; `describe` gives the text under the chart.
function chart({ id, title, caption, wide, x, y, start, draw, describe }) {
  const section = element(document.getElementById("charts"), "section");
  Object.assign(section, { id, className: wide ? "wide" : "" });
  element(section, "h2", title);
  element(section, "p", caption);
  const canvas = element(section, "canvas");
  canvas.tabIndex = 0;
  canvas.setAttribute("role", "img");
  canvas.setAttribute("aria-label", title);
  const detail = element(section, "pre");
  detail.className = "detail";
  const frame = { left: 66, right: 12, top: 18, bottom: 38 };
  const width = () => canvas.clientWidth - frame.left - frame.right;
  const height = () => canvas.clientHeight - frame.top - frame.bottom;
  const px = (value) => frame.left + ((value - x.low) / (x.high - x.low)) * width();
  const py = (value) => frame.top + (1 - (value - y.low) / (y.high - y.low)) * height();
  let pointer = start;

  function paint() {
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    const c = canvas.getContext("2d");
    c.scale(devicePixelRatio, devicePixelRatio);
    c.font = "11px system-ui, sans-serif";
    c.textBaseline = "middle";
    const ink = (name, alpha) => Object.assign(c, { fillStyle: colour(name), strokeStyle: colour(name), globalAlpha: alpha });
    const pen = {
      pixels: width(),
      box(x0, y0, x1, y1, name, alpha = 1) {
        ink(name, alpha).fillRect(px(x0), py(y1), px(x1) - px(x0), py(y0) - py(y1));
      },
      path(points, name, fill = 0) {
        ink(name, 1).beginPath();
        for (const [a, b] of points) c.lineTo(px(a), py(b));
        c.stroke();
        if (fill === 0) return;
        c.lineTo(px(points.at(-1)[0]), py(y.low));
        c.lineTo(px(points[0][0]), py(y.low));
        ink(name, fill).fill();
      },
      dot(a, b, radius, name, alpha = 1) {
        ink(name, alpha).beginPath();
        c.arc(px(a), py(b), radius, 0, 2 * Math.PI);
        c.fill();
      },
      text(text, a, b, name, align = "center", right = 0, down = 0) {
        Object.assign(ink(name, 1), { textAlign: align }).fillText(text, px(a) + right, py(b) + down);
      },
    };
    for (const value of y.name ? ticks(y) : []) {
      pen.path([[x.low, value], [x.high, value]], "grid");
      pen.text(y.isBytes ? bytes(value) : value, x.low, value, "soft", "right", -6);
    }
    for (const value of ticks(x)) pen.text(value, value, y.low, "soft", "center", 0, 12);
    pen.text(x.name, (x.low + x.high) / 2, y.low, "soft", "center", 0, 29);
    if (y.name && !y.isBytes) pen.text(y.name, x.low, y.high, "soft", "left", -frame.left + 4, -11);
    draw(pen, pointer);
    detail.textContent = describe(pointer);
  }

  canvas.addEventListener("pointermove", (event) => {
    pointer = {
      x: x.low + clamp((event.offsetX - frame.left) / width(), 0, 1) * (x.high - x.low),
      y: y.high - clamp((event.offsetY - frame.top) / height(), 0, 1) * (y.high - y.low),
    };
    paint();
  });
  canvas.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key] ?? 0;
    pointer = { ...pointer, x: clamp(pointer.x + step, x.low, x.high) };
    paint();
  });
  new ResizeObserver(paint).observe(canvas);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", paint);
}

// A step line with at most two steps for each pixel. Each shows the highest of the values that it stands for.
function steps(values, pixels) {
  const span = Math.ceil(values.length / (2 * pixels));
  const points = [];
  for (let i = 0; i < values.length; i += span) {
    const top = most(values.slice(i, i + span));
    points.push([i + 0.5, top], [Math.min(i + span, values.length) + 0.5, top]);
  }
  return points;
}
