
const nearest = (values, target) => values.reduce((best, value, i) => (Math.abs(value - target) < Math.abs(values[best] - target) ? i : best), 0);
const indexAt = (pointer, count) => clamp(Math.round(pointer.x) - 1, 0, count - 1);

function nodeChart({ shape, weights, live, moments, names, tensors, workspace }) {
  const inUse = live.map((size, i) => size + workspace[i]);
  const top = most(inUse);
  tensors.sort((a, b) => b[1] - a[1]);
  chart({
    id: "nodes",
    wide: true,
    title: "Live memory over the nodes",
    caption: `${shape ? "At " + shape + ". " : ""}The grey band is the weights${most(workspace) ? ", and the pale peaks the most workspace that cuDNN takes" : ""}. Point at a node for the tensors alive there.`,
    x: { name: "nodes that allocate, in the order that they run", low: 0.5, high: live.length + 0.5 },
    y: { name: "live", low: 0, high: top * 1.05 || 1, isBytes: true },
    start: { x: inUse.indexOf(top) + 1 },
    draw(pen, pointer) {
      const i = indexAt(pointer, live.length);
      if (most(workspace)) pen.path(steps(inUse, pen.pixels), "soft", 0.12);
      pen.path(steps(live, pen.pixels), "live", 0.3);
      pen.box(0.5, 0, live.length + 0.5, weights, "weights");
      pen.path([[i + 1, 0], [i + 1, top * 1.05]], "soft");
      pen.dot(i + 1, live[i], 4, "reserved");
    },
    describe(pointer) {
      const i = indexAt(pointer, live.length);
      const alive = tensors.filter(([, , from, to]) => from <= moments[i] && moments[i] < to);
      const rows = alive.slice(0, 5).map(([name, size]) => bytes(size).padStart(12) + "  " + name);
      const rest = alive.length > 5 ? [" ".repeat(14) + `and ${alive.length - 5} smaller`] : [];
      return [`${bytes(live[i])} live at ${names[i]}${workspace[i] ? `, and up to ${bytes(workspace[i])} of workspace` : ""}`, ...rows, ...rest].join("\n");
    },
  });
}

function mapChart({ x, y, batches }) {
  const axisOf = ({ name, range }) => ({ name, low: range[0] - 0.5, high: range[1] + 0.5 });
  // A cell is planned at its upper corner, which is the safe one.
  const edge = (axis, i) => (i < 0 ? axis.range[0] - 0.5 : axis.values[i] + 0.5);
  const cellAt = (axis, value) => Math.max(axis.values.findIndex((v) => v + 0.5 >= value), value > axis.values.at(-1) ? axis.values.length - 1 : 0);
  const accepts = (axis, value) => axis.accepted.some(([low, high]) => low <= value && value <= high);
  const gaps = (axis) => {
    const ends = [axis.range[0] - 1, ...axis.accepted.flat(), axis.range[1] + 1];
    return ends.flatMap((end, i) => (i % 2 === 0 && ends[i + 1] > end + 1 ? [[end + 0.5, ends[i + 1] - 0.5]] : []));
  };
  const rows = y ?? { range: [1, 1], values: [1], accepted: [[1, 1]] };
  const top = most(batches);
  chart({
    id: "map",
    title: "The largest batch at each size",
    caption: "For a process that is sent that one size, and at most that of any smaller size; mixed sizes allow less. Red marks rejected sizes.",
    x: axisOf(x),
    y: axisOf(rows),
    start: { x: x.values.at(-1), y: rows.values.at(-1) },
    draw(pen) {
      for (const [low, high] of gaps(x)) pen.box(low, edge(rows, -1), high, rows.range[1] + 0.5, "bad", 0.25);
      for (const [low, high] of gaps(rows)) pen.box(edge(x, -1), low, x.range[1] + 0.5, high, "bad", 0.25);
      batches.forEach((batch, cell) => {
        const [i, j] = [cell % x.values.length, Math.floor(cell / x.values.length)];
        const [x0, y0, x1, y1] = [edge(x, i - 1), edge(rows, j - 1), edge(x, i), edge(rows, j)];
        pen.box(x0, y0, x1, y1, batch < 0 ? "bad" : "live", batch < 0 ? 0.45 : 0.6 * Math.sqrt(batch / (top || 1)));
        const room = ((x1 - x0) / (x.range[1] - x.range[0] + 1)) * pen.pixels;
        const isTall = y1 - y0 >= (rows.range[1] - rows.range[0]) / 24;
        if (batch >= 0 && isTall && room > 6.5 * String(batch).length) pen.text(batch, (x0 + x1) / 2, (y0 + y1) / 2, "text");
      });
    },
    describe(pointer) {
      const [a, b] = [clamp(Math.round(pointer.x), ...x.range), clamp(Math.round(pointer.y), ...rows.range)];
      const [i, j] = [cellAt(x, a), cellAt(rows, b)];
      const batch = batches[j * x.values.length + i];
      const place = (first, second) => (y ? `${y.name} ${second}, ` : "") + `${x.name} ${first}`;
      if (batch < 0 || !accepts(x, a) || !accepts(rows, b)) return place(a, b) + ": rejected";
      return `${place(x.values[i], rows.values[j])}: ${batch > 0 ? "batch " + batch : "does not fit"}`;
    },
  });
}

function sizeChart({ first, second, samples, buckets }) {
  const all = [...samples, ...buckets];
  const tallest = most(samples.map((sample) => sample[2])) || 1;
  const xOf = (item) => item[second ? 1 : 0];
  const bucketAt = (pointer) => buckets.find((bucket) => xOf(bucket) >= pointer.x && (!second || bucket[0] >= pointer.y));
  chart({
    id: "sizes",
    title: buckets.length > 0 ? "The data's sizes, and the buckets" : "The data's sizes",
    caption: buckets.length > 0 ? "A sample is padded to the smallest bucket that holds it." : "A larger mark stands for more samples.",
    x: { name: second ?? first, low: 0, high: most(all.map(xOf)) * 1.06 },
    y: { name: second ? first : "samples", low: 0, high: (second ? most(all.map((item) => item[0])) : tallest) * 1.08 },
    start: { x: 0, y: 0 },
    draw(pen, pointer) {
      for (const [a, b, count] of samples) {
        if (second) pen.dot(b, a, 1.2 + 7 * Math.sqrt(count / tallest), "live", 0.55);
        else pen.path([[a, 0], [a, count]], "live");
      }
      for (const bucket of buckets) {
        const [right, top] = [xOf(bucket), second ? bucket[0] : tallest];
        pen.path([[second ? 0 : right, top], [right, top], [right, 0]], "reserved", bucket === bucketAt(pointer) ? 0.12 : 0);
        pen.text("batch " + bucket[3], right, top, "text", "right", -3, -7);
      }
    },
    describe(pointer) {
      const bucket = bucketAt(pointer);
      if (bucket) return `${bucket[0]}${second ? " x " + bucket[1] : ""}: ${bucket[2]} samples, batch ${bucket[3]}`;
      const sample = samples[nearest(samples.map(([a, b]) => Math.hypot(xOf([a, b]) - pointer.x, second ? a - pointer.y : 0)), 0)];
      return sample ? `about ${sample[0]}${second ? " x " + sample[1] : ""}: ${sample[2]} samples` : "";
    },
  });
}

function timelineChart({ title, capacity, points }) {
  const [live, reserved] = [points.map((point) => point.live), points.map((point) => point.reserved)];
  const top = Math.max(most(live), most(reserved), capacity < 4 * most(reserved) ? capacity : 0) * 1.08 || 1;
  chart({
    id: "timeline",
    title,
    caption: "Blue is live, orange is reserved, and a dot marks a jump." + (capacity && capacity < top ? " The red line is the capacity." : ""),
    x: { name: "in order", low: 0.5, high: points.length + 0.5 },
    y: { name: "memory", low: 0, high: top, isBytes: true },
    start: { x: reserved.indexOf(most(reserved)) + 1 },
    draw(pen, pointer) {
      const i = indexAt(pointer, points.length);
      pen.path(steps(reserved, pen.pixels), "reserved", 0.15);
      pen.path(steps(live, pen.pixels), "live", 0.35);
      if (capacity && capacity < top) pen.path([[0.5, capacity], [points.length + 0.5, capacity]], "bad");
      pen.path([[i + 1, 0], [i + 1, top]], "soft");
      points.forEach(({ mark }, k) => mark && pen.dot(k + 1, reserved[k], 4, mark.startsWith("out of") ? "bad" : "reserved"));
    },
    describe(pointer) {
      const point = points[indexAt(pointer, points.length)];
      return `${point.label}: ${bytes(point.live)} live, ${bytes(point.reserved)} reserved\n${point.mark}`;
    },
  });
}

const data = JSON.parse(document.getElementById("data").textContent);
const [headline, ...lead] = data.report.split("\n\n")[0].split("\n");
document.title = "memplan: " + headline;
Object.assign(document.getElementById("headline"), {
  textContent: headline,
  className: /^Fits/.test(headline) ? "good" : /^(Does not fit|Rejected|Out of memory)/.test(headline) ? "bad" : "",
});
document.getElementById("lead").textContent = lead.join("\n");
document.getElementById("report").textContent = data.report;
if (data.nodes?.live.length > 0) nodeChart(data.nodes);
if (data.map) mapChart(data.map);
if (data.sizes && data.sizes.samples.length + data.sizes.buckets.length > 0) sizeChart(data.sizes);
if (data.timeline) timelineChart(data.timeline);
