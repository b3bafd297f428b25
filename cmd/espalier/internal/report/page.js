"use strict";

for (const box of document.querySelectorAll("input[type=checkbox]")) {
  const apply = () => {
    for (const part of document.querySelectorAll(`[data-run="${box.value}"]`)) {
      part.toggleAttribute("hidden", !box.checked);
    }
  };
  box.addEventListener("change", apply);
  window.addEventListener("pageshow", apply); // A browser may restore the boxes.
}

// A table fades out at its right edge while there is more to scroll to.
for (const box of document.querySelectorAll(".scroll")) {
  const mark = () => box.classList.toggle("cut", box.scrollLeft + box.clientWidth < box.scrollWidth - 1);
  box.addEventListener("scroll", mark);
  new ResizeObserver(mark).observe(box);
}

for (const plot of document.querySelectorAll(".plot")) {
  const lines = [...plot.querySelectorAll("g")];
  const readings = JSON.parse(plot.querySelector("script").textContent);
  const ring = plot.querySelector("i");
  const output = plot.querySelector("output");

  const nearest = (event) => {
    const box = plot.getBoundingClientRect();
    let best = null;
    lines.forEach((line, index) => {
      for (const [x, y, words] of line.hasAttribute("hidden") ? [] : readings[index]) {
        const across = box.left + (x * box.width) / 100 - event.clientX;
        const down = box.top + (y * box.height) / 100 - event.clientY;
        const distance = Math.hypot(across, down);
        if (!best || distance < best.distance) best = { line, x, y, words, distance };
      }
    });
    return best;
  };

  const show = (point) => {
    ring.hidden = output.hidden = !point;
    plot.classList.toggle("reading", Boolean(point));
    for (const line of lines) line.classList.toggle("read", line === point?.line);
    if (!point) return;
    output.textContent = `${point.line.dataset.name}\n${point.words}`;
    for (const part of [ring, output]) Object.assign(part.style, { left: `${point.x}%`, top: `${point.y}%` });
    // Shifted by its own share of the way across, the label never leaves the chart.
    output.style.transform = `translate(-${point.x}%, ${point.y < 30 ? "12px" : "calc(-100% - 12px)"})`;
  };

  for (const kind of ["pointermove", "pointerdown"]) plot.addEventListener(kind, (event) => show(nearest(event)));
  plot.addEventListener("pointerleave", (event) => event.pointerType === "touch" || show(null));
}
