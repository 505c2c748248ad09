function showSpace(view) {
  const canvas = document.querySelector("#view canvas"), tip = document.getElementById("tip");
  const pen = canvas.getContext("2d");
  const radii = view.members.concat(view.users).map(point => Math.hypot(...point)).sort((a, b) => a - b);
  const reach = radii[Math.floor(0.97 * (radii.length - 1))] || 1;
  let yaw = 0.5, pitch = 0.35, members = [], marked = new Set();

  const between = (low, value, high) => Math.max(low, Math.min(value, high));

  function mark(x, y, name, width, height) {
    [x, y] = [between(10, x, width - 10), between(10, y, height - 10)];  // one who lies outside is shown at the edge
    const size = pen.measureText(name).width + 8, left = between(0, x - size / 2, width - size), top = y < 34 ? y + 13 : y - 32;
    Object.assign(pen, { strokeStyle: "#000", fillStyle: "#1b1b1b", lineWidth: 2.5 });
    pen.beginPath();
    pen.arc(x, y, 9, 0, 2 * Math.PI);
    pen.stroke();
    pen.fillRect(left, top, size, 19);
    pen.fillStyle = "#fff";
    pen.fillText(name, left + 4, top + 14);
  }

  function draw() {
    const width = canvas.clientWidth, height = Math.round((width < 600 ? 1.1 : 0.62) * width), dots = window.devicePixelRatio;
    canvas.width = width * dots;
    canvas.height = height * dots;
    pen.scale(dots, dots);
    pen.font = "13px system-ui, sans-serif";
    const scale = 0.5 * Math.min(height, 0.85 * width) / reach;
    const project = ([x, y, z]) => {
      const across = x * Math.cos(yaw) + z * Math.sin(yaw), deep = z * Math.cos(yaw) - x * Math.sin(yaw);
      const up = y * Math.cos(pitch) - deep * Math.sin(pitch);
      return [width / 2 + scale * across, height / 2 - scale * up, y * Math.sin(pitch) + deep * Math.cos(pitch)];
    };
    const dot = (x, y, party) => {
      pen.fillStyle = view.colours[party];
      pen.beginPath();
      if (party % 2) [[0, -4.5], [4, 3], [-4, 3]].forEach(([dx, dy]) => pen.lineTo(x + dx, y + dy));
      else pen.arc(x, y, 3.2, 0, 2 * Math.PI);
      pen.fill();
    };
    const labels = [];
    const line = (direction, name, stroke, length) => {
      const [from, to] = [-length, length].map(end => project(direction.map(part => part * end * reach)));
      pen.strokeStyle = pen.fillStyle = stroke;
      pen.beginPath();
      pen.moveTo(from[0], from[1]);
      pen.lineTo(to[0], to[1]);
      const size = pen.measureText(name).width, left = between(2, to[0] + (to[0] < width / 2 ? -8 - size : 8), width - size - 2);
      const clash = y => labels.some(([a, b, at]) => a < left + size && left < b && Math.abs(at - y) < 15);
      let y = to[1];
      for (let step = 1; clash(y); step++) y += step % 2 ? 15 * step : -15 * step;
      labels.push([left, left + size, y]);
      pen.lineTo(to[0] < width / 2 ? left + size + 2 : left - 2, y);
      pen.stroke();
      pen.fillText(name, left, y + 4);
    };

    pen.fillStyle = "rgba(90, 90, 90, 0.28)";
    view.users.map(project).forEach(([x, y]) => pen.fillRect(x - 1, y - 1, 2, 2));
    members = view.members.map((point, k) => [...project(point), k]).filter(([, , , k]) => k < view.drawn || marked.has(view.ids[k]));
    members.sort((a, b) => a[2] - b[2]);
    members.forEach(([x, y, , k]) => dot(x, y, view.party[k]));
    view.axes.forEach((name, axis) => line([0, 1, 2].map(k => Number(k === axis)), name, "#000", 0.95));
    view.issues.forEach((name, k) => line(view.directions[k], name, "#00704f", 0.9));
    [...new Set(view.party)].sort((a, b) => a - b).forEach((party, row) => {
      dot(16, 18 + 18 * row, party);
      pen.fillStyle = "#000";
      pen.fillText(view.parties[party], 28, 22 + 18 * row);
    });
    members.filter(([, , , k]) => marked.has(view.ids[k])).forEach(([x, y, , k]) => mark(x, y, view.names[k], width, height));
  }

  function turn(sideways, down) {
    yaw += sideways / 150;
    pitch = Math.max(-1.5, Math.min(1.5, pitch + down / 150));
    draw();
  }

  function showTip(event) {
    const distance = ([x, y]) => Math.hypot(x - event.offsetX, y - event.offsetY);
    const [near] = members.filter(member => distance(member) < (event.pointerType === "touch" ? 20 : 6)).sort((a, b) => distance(a) - distance(b));
    tip.hidden = !near;
    if (!near) return;
    const [x, y, , k] = near;
    tip.textContent = `${view.names[k]} (${view.affiliations[k] || "no party"}): ${view.first_axis[k]} on dim1`;
    tip.style.left = "0";
    Object.assign(tip.style, { left: `${between(0, x + 10, canvas.clientWidth - tip.offsetWidth)}px`, top: `${y - 34}px` });
  }

  let held = null;
  canvas.onpointerdown = event => {
    held = event;
    canvas.setPointerCapture(event.pointerId);
    showTip(event);
  };
  canvas.onpointerup = canvas.onpointercancel = () => { held = null; };
  canvas.onpointerleave = event => { tip.hidden ||= event.pointerType !== "touch"; };
  canvas.onpointermove = event => {
    if (!held) return showTip(event);
    turn(event.clientX - held.clientX, event.clientY - held.clientY);
    tip.hidden = true;
    held = event;
  };
  document.addEventListener("found", event => {
    marked = new Set(event.detail);
    draw();
  });
  canvas.onkeydown = event => {
    const step = { ArrowLeft: [-15, 0], ArrowRight: [15, 0], ArrowUp: [0, -15], ArrowDown: [0, 15] }[event.key];
    if (step) {
      event.preventDefault();
      turn(...step);
    }
  };
  window.addEventListener("resize", draw);
  draw();
}

showSpace(data.view);
