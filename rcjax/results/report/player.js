// Plays each row of recordings on plain canvases, so it needs no WebGL and fetches nothing.
// Every solid is convex: the hull of some points, grown by a radius. player.py makes the data.
"use strict";

const HOLD_SECONDS = 1.5;
const CIRCLE = Array.from({ length: 20 }, (_, n) => [Math.cos(n * Math.PI / 10), Math.sin(n * Math.PI / 10)]);

const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const plus = (a, b, times = 1) => [a[0] + times * b[0], a[1] + times * b[1], a[2] + times * b[2]];
const cross = (a, b) => [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];

function placed(pose, point) {
  const axis = pose.slice(4);
  return plus(plus(pose, point), cross(axis, plus(cross(axis, point), point, pose[3])), 2);
}

// Andrew's monotone chain.
function hull(points) {
  if (points.length < 3) return points;
  const sorted = [...points].sort((a, b) => a[0] - b[0] || a[1] - b[1]);
  const turn = (a, b, c) => (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0]);
  const half = (row) => {
    const kept = [];
    for (const point of row) {
      while (kept.length > 1 && turn(kept.at(-2), kept.at(-1), point) <= 0) kept.pop();
      kept.push(point);
    }
    return kept.slice(0, -1);
  };
  return [...half(sorted), ...half(sorted.reverse())];
}

function trace(pen, points, wide = 0, tall = wide) {
  const grown = wide ? points.flatMap(([x, y]) => CIRCLE.map(([c, s]) => [x + wide * c, y + tall * s])) : points;
  pen.beginPath();
  for (const [x, y] of hull(grown)) pen.lineTo(x, y);
  pen.closePath();
}

// Looks at `centre` with parallel rays. `project` gives a point's pixels and its depth.
function makeCamera(canvas, view, halfHeight, centre) {
  const [azimuth, elevation] = view.map((degrees) => degrees * Math.PI / 180);
  const level = Math.cos(elevation);
  const forward = [level * Math.cos(azimuth), level * Math.sin(azimuth), Math.sin(elevation)];
  const right = [Math.sin(azimuth), -Math.cos(azimuth), 0];
  const up = cross(right, forward);
  const scale = canvas.height / 2 / halfHeight;
  const project = (point) => {
    const offset = plus(point, centre, -1);
    const [x, y] = [scale * dot(offset, right), scale * dot(offset, up)];
    return [canvas.width / 2 + x, canvas.height / 2 - y, dot(offset, forward)];
  };
  return { project, scale, forward, centre, halfHeight };
}

// A chequerboard, against which motion shows. It fades away from the camera's centre.
function drawFloor(pen, camera, [origin, along, across]) {
  const tile = 2 ** Math.round(Math.log2(camera.halfHeight / 2.5));
  const tiles = Math.ceil(2.5 * camera.halfHeight / tile);
  const [u, v] = [along, across].map((axis) => dot(plus(camera.centre, origin, -1), axis) / tile);
  const corner = (i, j) => camera.project(plus(plus(origin, along, i * tile), across, j * tile));
  for (let i = Math.floor(u) - tiles; i <= u + tiles; i++) {
    for (let j = Math.floor(v) - tiles; j <= v + tiles; j++) {
      const strength = Math.min(1, 2 - 2 * Math.hypot(i + 0.5 - u, j + 0.5 - v) / tiles);
      if (strength <= 0) continue;
      trace(pen, [corner(i, j), corner(i + 1, j), corner(i + 1, j + 1), corner(i, j + 1)]);
      pen.fillStyle = `rgba(110, 130, 150, ${strength * ((i + j) % 2 ? 0.3 : 0.15)})`;
      pen.fill();
    }
  }
}

function drawShadow(pen, camera, solid, [origin, , , normal]) {
  const below = (point) => camera.project(plus(point, normal, -dot(plus(point, origin, -1), normal)));
  const radius = camera.scale * solid.radius;
  trace(pen, solid.world.map(below), radius, radius * Math.abs(dot(camera.forward, normal)));
  pen.fillStyle = "rgba(30, 40, 50, 0.16)";
  pen.fill();
}

function drawSolid(pen, camera, solid) {
  const [red, green, blue, opacity] = solid.colour;
  const shade = (light) => `rgba(${light * red}, ${light * green}, ${light * blue}, ${opacity})`;
  const radius = camera.scale * solid.radius;
  const heights = solid.seen.map((point) => point[1]);
  const fill = pen.createLinearGradient(0, Math.min(...heights) - radius, 0, Math.max(...heights) + radius + 1);
  fill.addColorStop(0, shade(1.1));
  fill.addColorStop(1, shade(0.85));
  trace(pen, solid.seen, radius);
  [pen.fillStyle, pen.strokeStyle] = [fill, shade(0.6)];
  pen.fill();
  pen.stroke();
}

function draw(canvas, film, frame, view, halfHeight) {
  const ratio = window.devicePixelRatio;
  [canvas.width, canvas.height] = [ratio * canvas.clientWidth, ratio * canvas.clientHeight];
  const pen = canvas.getContext("2d");
  const camera = makeCamera(canvas, view, halfHeight, film.centres[frame]);
  const solids = film.solids.map((solid) => {
    const world = solid.points.map((point) => placed(film.poses[frame][solid.body], point));
    const seen = world.map(camera.project);
    return { ...solid, world, seen, depth: seen.reduce((sum, point) => sum + point[2], 0) / seen.length };
  });
  // The world goes first, so that nothing in it hides the robot. Then far goes before near.
  solids.sort((a, b) => Math.sign(a.body) - Math.sign(b.body) || b.depth - a.depth);
  [pen.lineWidth, pen.lineJoin] = [0.8 * ratio, "round"];
  if (film.floor) {
    drawFloor(pen, camera, film.floor);
    for (const solid of solids) if (solid.body) drawShadow(pen, camera, solid, film.floor);
  }
  for (const solid of solids) drawSolid(pen, camera, solid);

  const step = film.steps[frame];
  const clock = film.timed ? `${(step * film.pace).toFixed(2)} s` : `step ${step}`;
  [pen.font, pen.fillStyle] = [`${13 * ratio}px system-ui, sans-serif`, "#1b1f24"];
  pen.fillText(frame === film.steps.length - 1 ? `${clock}, ended` : clock, 8 * ratio, 18 * ratio);
  canvas.dataset.step = step;
}

function play(player) {
  const { films, view, height } = JSON.parse(player.querySelector("script").textContent);
  const [button, slider, speed] = player.querySelector(".controls").children;
  const canvases = [...player.querySelectorAll("canvas")];
  const length = Math.max(...films.map((film) => film.pace * film.steps.at(-1)));
  let [time, before, playing, visible] = [0, null, true, true];
  const drawn = [];

  function setPlaying(value) {
    playing = value;
    button.textContent = playing ? "Pause" : "Play";
  }

  function tick(now) {
    if (playing && visible) {
      // A tab that was hidden goes on from where it was.
      time += Math.min(now - (before ?? now), 250) / 1000 * (time < length ? speed.value : 1);
      time = time > length + HOLD_SECONDS ? 0 : time;
      slider.value = time;
    }
    before = now;
    films.forEach((film, at) => {
      const frame = film.steps.findLastIndex((step) => step * film.pace <= time + 1e-9);
      const state = `${frame} ${view} ${canvases[at].clientWidth}`;
      if (state !== drawn[at]) draw(canvases[at], film, frame, view, height);
      drawn[at] = state;
    });
    requestAnimationFrame(tick);
  }

  slider.max = length;
  slider.oninput = () => {
    time = Number(slider.value);
    setPlaying(false);
  };
  button.onclick = () => setPlaying(!playing);
  for (const canvas of canvases) {
    canvas.onpointermove = (event) => {
      if (!event.buttons) return;
      view[0] -= event.movementX / 2;
      view[1] = Math.max(-90, Math.min(0, view[1] - event.movementY / 2));
    };
  }
  new IntersectionObserver((entries) => { visible = entries.at(-1).isIntersecting; }).observe(player);
  setPlaying(!window.matchMedia("(prefers-reduced-motion: reduce)").matches);
  requestAnimationFrame(tick);
}

document.querySelectorAll(".player").forEach(play);
