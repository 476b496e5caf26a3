// Saves a chart for a paper: black on white whatever the theme, with the labels and size asked for.

import { asText } from "./plots.js";

const dialog = document.getElementById("figure");
const fields = dialog.querySelector("form").elements;

/** Quotes a value. Text that begins like a formula gets an apostrophe, or a spreadsheet would run it. */
function csvCell(value) {
  if (typeof value !== "string") return value ?? "";
  const escaped = value.replace(/^(?=[=+\-@\t\r])/, "'").replaceAll('"', '""');
  return `"${escaped}"`;
}

function asCsv(plot) {
  const lines = plot.data.filter((trace) => trace.meta);
  const header = ["line", fields.x.value, ...Object.keys(lines[0]?.meta.columns ?? {})];
  const rows = lines.flatMap(({ x, meta }) =>
    x.map((position, at) => [meta.label, position, ...Object.values(meta.columns).map((column) => column[at])])
  );
  return URL.createObjectURL(
    new Blob([[header, ...rows].map((row) => `${row.map(csvCell)}\r\n`).join("")], { type: "text/csv" }),
  );
}

function asImage(plot, format) {
  const axis = (name, text) => ({
    ...plot.layout[name],
    title: { text: asText(text), standoff: 8 },
    gridcolor: "#e6e6e6",
    zerolinecolor: "#e6e6e6",
    linecolor: "#000",
    showline: true,
    ticks: "outside",
  });
  const size = Number(fields.font.value);
  const layout = {
    title: { text: asText(fields.title.value) },
    font: { family: "Helvetica, Arial, sans-serif", size, color: "#000" },
    paper_bgcolor: "#fff",
    plot_bgcolor: "#fff",
    margin: { l: 20, r: 16, t: fields.title.value ? 3.5 * size : 12, b: 20 },
    showlegend: true,
    legend: { orientation: "h", yref: "container", y: 0, tracegroupgap: 0, maxheight: 1 },
    xaxis: axis("xaxis", fields.x.value),
    yaxis: axis("yaxis", fields.y.value),
  };
  const [width, height] = [fields.width.value, fields.height.value].map(Number);
  const names = fields.legend.value.split("\n");
  const data = plot.data.map((trace) => {
    const name = trace.meta && names.shift()?.trim();
    return { ...trace, name: asText(name ?? ""), showlegend: Boolean(name) };
  });
  return Plotly.toImage({ data, layout }, { format, width, height, scale: format === "png" ? 3 : 1 });
}

export function offerDownload(plot, metric) {
  fields.x.value = plot.layout.xaxis.title.text;
  fields.y.value = metric;
  const lines = plot.layout.showlegend ? plot.data.filter((trace) => trace.meta) : [];
  fields.legend.value = lines.map(({ meta }) => (meta.legend ?? meta.label).replaceAll("\n", " ")).join("\n");
  dialog.returnValue = "";
  dialog.onclose = async () => {
    const format = dialog.returnValue;
    if (!format) return;
    const href = format === "csv" ? asCsv(plot) : await asImage(plot, format);
    Object.assign(document.createElement("a"), { href, download: `${metric.replace(/\W+/g, "-")}.${format}` }).click();
  };
  dialog.showModal();
}
