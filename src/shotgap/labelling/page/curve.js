// Accuracy against labels: measured points in a line, forecasts dashed, and the confidence interval of both as a band.

import { element, percent } from "./dom.js";

const WIDTH = 280;
const HEIGHT = 170;
const [LEFT, RIGHT, TOP, BOTTOM] = [38, 262, 10, 132];

export function curve(points) {
  const lowest = Math.min(0.8, Math.floor(5 * Math.min(...points.map(({ accuracy }) => accuracy.low))) / 5);
  const [fewest, most] = [points[0], points.at(-1)].map(({ labels }) => Math.log(labels));
  const x = ({ labels }) => LEFT + ((RIGHT - LEFT) * (Math.log(labels) - fewest)) / (most - fewest);
  const y = (rate) => BOTTOM - ((BOTTOM - TOP) * (rate - lowest)) / (1 - lowest);
  const line = (some, edge) => some.map((point) => `${x(point)},${y(point.accuracy[edge])}`).join(" ");
  const measured = points.filter((point) => point.measured);
  const inWords = (point) => `${point.labels} labels ${point.measured ? "give" : "should give"} ${percent(point.accuracy.mean)}%`;

  return element(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": points.map(inWords).join("; ") },
    [lowest, (1 + lowest) / 2, 1].flatMap((rate) => [
      element("line", { x1: LEFT, x2: RIGHT, y1: y(rate), y2: y(rate) }),
      element("text", { x: LEFT - 6, y: y(rate) + 4, "text-anchor": "end" }, `${percent(rate)}%`),
    ]),
    element("polygon", { points: `${line(points, "high")} ${line(points.toReversed(), "low")}` }),
    element("polyline", { points: line(measured, "mean") }),
    element("polyline", { class: "forecast", points: line(points.slice(measured.length - 1), "mean") }),
    points.flatMap((point) => [
      element(
        "circle",
        { cx: x(point), cy: y(point.accuracy.mean), r: 3.5, class: !point.measured && "forecast" },
        element("title", {}, inWords(point)),
      ),
      element("text", { x: x(point), y: BOTTOM + 15, "text-anchor": "middle" }, point.labels.toLocaleString("en")),
    ]),
    element("text", { x: (LEFT + RIGHT) / 2, y: HEIGHT - 5, "text-anchor": "middle" }, "labels; the dashes are a forecast"),
  );
}
