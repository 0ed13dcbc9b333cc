// Runs a shotgap ONNX file with onnxruntime-web, on photos of eight bits.

const METADATA = 14; // the number of that field in an ONNX file
const FILTERS = {
  bilinear: { reach: 1, at: (x) => 1 - x },
  bicubic: { reach: 2, at: (x) => (x < 1 ? (1.5 * x - 2.5) * x * x + 1 : ((2.5 - 0.5 * x) * x - 4) * x + 2) },
};

// Gives a function from a photo, as a Blob, to its label and that label's confidence.
export async function classifierOf(ort, bytes) {
  const session = await ort.InferenceSession.create(bytes);
  const metadata = metadataOf(bytes);
  return async (photo) => {
    const image = await createImageBitmap(photo); // upright, and in sRGB
    const feed = session.inputNames.map((name) => {
      const { pixels, width, height } = resized(image, metadata[name.replace("pixels", "resize")]);
      return [name, new ort.Tensor("uint8", Uint8Array.from(pixels), [1, height, width, 3])];
    });
    const { probabilities } = await session.run(Object.fromEntries(feed));
    return answerOf([...probabilities.data], metadata);
  };
}

function answerOf(probabilities, { classes, thresholds }) {
  if (!thresholds) {
    const confidence = Math.max(...probabilities);
    return { label: classes[probabilities.indexOf(confidence)], confidence };
  }
  const isGiven = probabilities.map((own, place) => own >= thresholds[place]); // a multi-label model
  const confidence = probabilities.reduce((all, own, place) => all * (isGiven[place] ? own : 1 - own), 1);
  return { label: classes.filter((_, place) => isGiven[place]).join(";"), confidence };
}

// Its region, if there is one: squashed, padded or cropped.
function resized(image, rule) {
  if (rule.bands || !FILTERS[rule.interpolation]) throw new Error("The model's pixels need run_onnx.py.");
  const [left, top, ...sides] = rule.region ?? [0, 0, image.width, image.height];
  if (left + sides[0] > image.width || top + sides[1] > image.height) throw new Error("The region is outside it.");
  const canvas = new OffscreenCanvas(...sides).getContext("2d");
  canvas.fillStyle = "white"; // behind what is transparent
  canvas.fillRect(0, 0, ...sides);
  canvas.drawImage(image, -left, -top);
  const source = canvas.getImageData(0, 0, ...sides).data.filter((_, place) => place % 4 < 3);

  const [width, height] = rule.canvas ?? [rule.size, rule.size];
  const round = (value) => (value % 2 === 0.5 ? Math.floor(value) : Math.round(value)); // halves to even, as in Python
  const inner = {
    squash: [width, height],
    pad: sides.map((side) => Math.max(1, round((side * rule.size) / Math.max(...sides)))),
    crop: sides.map((side) => Math.floor((side * (rule.crop_from ?? rule.size)) / Math.min(...sides))),
  }[rule.resize];
  const margin = (spare) => (spare < 0 || rule.crop_rounds_down ? Math.trunc : round)(spare / 2);
  const [across, down] = [margin(inner[0] - width), margin(inner[1] - height)];
  const filter = FILTERS[rule.interpolation];
  const scaled = resampled(resampled(source, sides[0], inner[0], filter), sides[1], inner[1], filter);
  const pixels = Array.from({ length: 3 * width * height }, (_, place) => {
    const [x, y] = [(Math.floor(place / 3) % width) + across, Math.floor(place / 3 / width) + down];
    const isInside = x >= 0 && y >= 0 && x < inner[0] && y < inner[1];
    return isInside ? scaled[3 * (y * inner[0] + x) + (place % 3)] : rule.pad_colour[place % 3];
  });
  return { pixels, width, height };
}

// Each row at a new length, as a column. It filters as Pillow does: a canvas's own scaling would change some labels.
function resampled(pixels, from, to, filter) {
  const [rows, stretch] = [pixels.length / 3 / from, Math.max(1, from / to)];
  const result = new Uint8ClampedArray(3 * rows * to);
  for (let place = 0; place < to; place++) {
    const centre = ((place + 0.5) * from) / to;
    const first = Math.max(0, Math.round(centre - filter.reach * stretch));
    const length = Math.min(from, Math.round(centre + filter.reach * stretch)) - first;
    const weights = Array.from({ length }, (_, step) => filter.at(Math.abs(first + step + 0.5 - centre) / stretch));
    const total = weights.reduce((sum, weight) => sum + weight);
    for (let row = 0; row < rows; row++) {
      for (let band = 0; band < 3; band++) {
        const sum = weights.reduce((all, own, step) => all + own * pixels[3 * (row * from + first + step) + band], 0);
        result[3 * (place * rows + row) + band] = Math.round(sum / total);
      }
    }
  }
  return result;
}

// onnxruntime-web does not give a file's metadata.
function metadataOf(bytes) {
  const entries = [...fields(bytes)].filter(([number]) => number === METADATA);
  const texts = entries.map(([, entry]) => [...fields(entry)].map(([, text]) => new TextDecoder().decode(text)));
  return Object.fromEntries(texts.map(([key, value]) => [key, JSON.parse(value)]));
}

// Each field of a protobuf message that holds bytes, with its number.
function* fields(message) {
  let place = 0;
  const number = () => {
    const byte = message[place++];
    return byte >= 128 ? byte - 128 + 128 * number() : byte;
  };
  while (place < message.length) {
    const [tag, size] = [number(), number()];
    if (tag % 8 === 2) yield [tag >> 3, message.subarray(place, (place += size))];
  }
}
