// Projects the room's boxes onto its SVG. The view is kept in the address, so that a link shows the same.
const svg = document.getElementById("room");
const filter = document.getElementById("room-filter");
const [solids, relations, names] = [".solid", ".relation", ".name"].map((each) => [...svg.querySelectorAll(each)]);
const rows = [...document.querySelectorAll("#relations tr")];
const address = new URL(location);
const degreesOf = (name, usual) => [parseFloat(address.searchParams.get(name)), usual].find(Number.isFinite);
const view = { turn: degreesOf("turn", 30), tilt: degreesOf("tilt", 35) };

// A corner's number holds a bit for each axis.
const FACES = [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]];
const LABEL_LIFTS = [-8, 17, -22, 31, -36];
const boxes = solids.map((solid) => {
  const [x, y, z, length, width, height, yaw] = solid.dataset.box.split(" ").map(Number);
  const corners = [...Array(8).keys()].map((bits) => {
    const [along, across, up] = [length, width, height].map((size, axis) => (((bits >> axis) & 1) - 0.5) * size);
    return [x + along * Math.cos(yaw) - across * Math.sin(yaw), y + along * Math.sin(yaw) + across * Math.cos(yaw), z + up];
  });
  return { centre: [x, y, z], corners };
});

function project([x, y, z]) {
  const [turn, tilt] = [view.turn, view.tilt].map((degrees) => (degrees * Math.PI) / 180);
  const depth = x * Math.sin(turn) + y * Math.cos(turn);
  return [x * Math.cos(turn) - y * Math.sin(turn), -z * Math.cos(tilt) - depth * Math.sin(tilt)];
}

const facesUs = ([[ax, ay], [bx, by], [cx, cy]]) => (bx - ax) * (cy - ay) > (by - ay) * (cx - ax);

function draw() {
  const flat = boxes.flatMap((box) => box.corners.map(project));
  const spans = [0, 1].map((axis) => [Math.min, Math.max].map((end) => end(...flat.map((point) => point[axis]))));
  const scale = Math.min(...[700, 510].map((room, axis) => room / Math.max(spans[axis][1] - spans[axis][0], 0.1)));
  const place = (point) => project(point).map((value, axis) => (value - (spans[axis][0] + spans[axis][1]) / 2) * scale);
  const labelled = [];
  boxes.forEach(({ centre, corners }, number) => {
    const faces = FACES.map((face) => face.map((corner) => place(corners[corner]))).filter(facesUs);
    solids[number].setAttribute("d", faces.map((face) => `M${face.join("L")}Z`).join(""));
    const [x, y] = place(centre);
    const isFree = (lift) => labelled.every(([ox, oy]) => Math.abs(x - ox) > 66 || Math.abs(y + lift - oy) > 13);
    const lift = LABEL_LIFTS.find(isFree) ?? LABEL_LIFTS[0];
    labelled.push([x, y + lift]);
    names[number].setAttribute("transform", `translate(${x} ${y})`);
    names[number].querySelector("text").setAttribute("y", lift);
  });
  const groups = new FormData(filter).getAll("show");
  const arrowsOfPair = {};
  relations.forEach((path, number) => {
    const { from, to, group } = path.dataset;
    rows[number].hidden = path.toggleAttribute("hidden", !groups.includes(group));
    if (rows[number].hidden) return;
    const [[ax, ay], [bx, by]] = [from, to].map((end) => place(boxes[end].centre));
    const bend = 0.1 * (arrowsOfPair[[from, to]] = (arrowsOfPair[[from, to]] ?? 0) + 1);
    const gap = Math.min(7 / Math.hypot(bx - ax, by - ay), 0.3);
    const middle = [(ax + bx) / 2 + bend * (by - ay), (ay + by) / 2 - bend * (bx - ax)];
    path.setAttribute("d", `M${ax},${ay}Q${middle} ${bx - gap * (bx - ax)},${by - gap * (by - ay)}`);
  });
}

function remember() {
  for (const [name, degrees] of Object.entries(view)) address.searchParams.set(name, Math.round(degrees));
  address.searchParams.set("show", new FormData(filter).getAll("show"));
  history.replaceState(null, "", address);
}

function turnBy(across, down) {
  view.turn = (view.turn + across) % 360;
  view.tilt = Math.min(90, Math.max(0, view.tilt + down));
  draw();
}

svg.addEventListener("pointermove", (event) => event.buttons && turnBy(event.movementX / 2, event.movementY / 2));
svg.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: [-5, 0], ArrowRight: [5, 0], ArrowUp: [0, -5], ArrowDown: [0, 5] }[event.key];
  if (!step) return;
  event.preventDefault();
  turnBy(...step);
});
for (const done of ["pointerup", "pointerleave", "keyup"]) svg.addEventListener(done, remember);
filter.addEventListener("change", () => (draw(), remember()));
rows.forEach((row, number) => {
  for (const name of ["pointerenter", "pointerleave"]) {
    row.addEventListener(name, () => relations[number].classList.toggle("lit", name === "pointerenter"));
  }
});

if (address.searchParams.has("show")) {
  for (const box of filter.elements) box.checked = address.searchParams.get("show").split(",").includes(box.value);
}
draw();
