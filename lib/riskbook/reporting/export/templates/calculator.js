const byId = (id) => document.getElementById(id);
const MAX_CONTRIBUTIONS = 5, MIN_CONTRIBUTION = 0.0005;

function setChildren(parent, tag, texts, className = "") {
  parent.replaceChildren(...texts.map((textContent) => Object.assign(document.createElement(tag), { textContent, className })));
}

function getRawValue(index) {
  const field = byId(`input-${index}`);
  field.disabled = Boolean(byId(`input-${index}-gap`)?.checked);
  return field.disabled || field.selectedOptions?.[0]?.hasAttribute("data-missing") ? NaN : field.value;
}

function formatValue(input, value) {
  if (Number.isNaN(value)) return "not recorded";
  return input.options.find(([level]) => (input.isNumber ? Number(level) : level) === value)?.[1] ?? value;
}

function listContributions(inputValues, risk) {
  const changes = model.inputs.filter((input) => input.typical !== null).map((input) => {
    try {
      // A typical value is already recoded.
      const formulas = model.formulas.filter(({ name, isRule }) => !isRule || name !== input.name);
      return [input, risk - evaluate(formulas, new Map(inputValues).set(input.name, input.typical)).get(model.risk)];
    } catch {
      return [input, 0];  // the equation is not defined for this combination of values
    }
  });
  return changes
    .filter(([, change]) => Math.abs(change) >= MIN_CONTRIBUTION)
    .sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]))
    .slice(0, MAX_CONTRIBUTIONS)
    .map(([input, change]) => `${input.label}: ${formatValue(input, inputValues.get(input.name))} (typically ` +
      `${formatValue(input, input.typical)}) ${change > 0 ? "raised" : "lowered"} it by ${Math.abs(100 * change).toFixed(1)}`);
}

function formatRisk(risk) {
  return risk < 0.0001 ? "under 0.01%" : risk > 0.999 ? "over 99.9%" : `${(100 * risk).toFixed(risk < 0.01 ? 2 : 1)}%`;
}

function describeInterval({ low, high, similarCount }) {
  const count = Math.max(1, Math.round(Number(similarCount.toPrecision(2))));
  const support = Number.isFinite(count) ? ` It rests on the equivalent of about ${count.toLocaleString("en")} similar patient${count === 1 ? "" : "s"}.` : "";
  return `95% interval: ${formatRisk(low)} to ${formatRisk(high)}.${support}`;
}

function describeDecision(risk, interval) {
  if (model.threshold === null) return "";
  const isSpanned = interval && interval.low < model.threshold && interval.high >= model.threshold;
  return `That is ${risk >= model.threshold ? "at or above" : "below"} the study's threshold of ${roundToPrecision(100 * model.threshold)}%.` +
    (isSpanned ? " The interval spans the threshold, so the true risk may be on either side of it." : "");
}

function drawCurve(curve, horizonRisks) {
  const [lastTime, lastRisk] = curve.at(-1), top = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1].find((limit) => limit >= lastRisk);
  const getX = (time) => 40 + 245 * time / lastTime, getY = (risk) => 110 - 100 * risk / top;
  byId("curve-line").setAttribute("points", curve.map(([time, risk]) => `${getX(time)},${getY(risk)}`).join(" "));
  byId("curve-top").textContent = `${100 * top}%`;
  byId("curve-middle").textContent = `${50 * top}%`;
  model.horizons.forEach(({ time }, index) => {
    byId(`curve-point-${index}`).setAttribute("cx", getX(time));
    byId(`curve-point-${index}`).setAttribute("cy", getY(horizonRisks[index]));
    byId(`curve-time-${index}`).setAttribute("x", getX(time));
  });
}

function showRisk({ inputValues, risk, interval, horizonRisks, curve }) {
  const horizonTexts = model.horizons.map(({ label }, index) => `Within ${label}: ${formatRisk(horizonRisks[index])}`);
  setChildren(byId("horizons"), "li", horizonTexts.length > 1 ? horizonTexts : []);
  if (curve.length) drawCurve(curve, horizonRisks);
  const affectedCount = Math.round(100 * risk);
  byId("risk").textContent = formatRisk(risk);
  byId("interval").textContent = interval ? describeInterval(interval) : "";
  byId("risk").dataset.risk = risk;
  byId("people").textContent = `Of 100 people like this, ${affectedCount === 0 ? "fewer than 1" : affectedCount === 100 ? "nearly all" : `about ${affectedCount}`} would`;
  [...byId("crowd").children].forEach((icon, index) => icon.classList.toggle("affected", index < affectedCount));
  byId("decision").textContent = describeDecision(risk, interval);
  const contributions = listContributions(inputValues, risk);
  setChildren(byId("drivers"), "li", contributions.length ? contributions : ["Nothing moved it from a typical patient's."]);
}

function updatePage() {
  const rawValuesByName = new Map(model.inputs.map((input, index) => [input.name, getRawValue(index)]));
  const assessment = assessPatient(rawValuesByName), { readings, error } = assessment, summary = [], warnings = [];
  model.inputs.forEach((input, index) => {
    const reading = readings.get(input.name), rawValue = rawValuesByName.get(input.name);
    Object.assign(byId(`input-${index}-message`), {
      textContent: reading.error || reading.warning || reading.note || "",
      className: reading.error ? "message error" : reading.warning ? "message warning" : "message note",
    });
    byId(`input-${index}`).setAttribute("aria-invalid", Boolean(reading.error));
    summary.push(`${input.label}: ${reading.value === undefined ? rawValue || "not entered" : formatValue(input, reading.value)}`);
    if (reading.warning) warnings.push(`${input.label}: ${reading.warning}`);
  });
  setChildren(byId("summary"), "li", summary);
  setChildren(byId("warnings"), "p", error ? [] : warnings, "warning");
  byId("detail").hidden = byId("copy").disabled = byId("print").disabled = Boolean(error);
  byId("copy-status").textContent = byId("interval").textContent = "";
  delete byId("risk").dataset.risk;
  if (error) byId("risk").textContent = error;
  else showRisk(assessment);
}

function copyResult() {
  const getTexts = (selector) => [...document.querySelectorAll(selector)].map((element) => element.textContent);
  const text = [
    document.title,
    `Risk of ${byId("event").textContent}: ${byId("risk").textContent}`,
    ...getTexts("#interval, #horizons li, #decision, #summary li"),
    ...getTexts("#warnings p, #simulated, #main-limit"),
    "For research use; not a medical device.",
  ].filter(Boolean).join("\n");
  // Unlike navigator.clipboard, this also works on a page that is served without HTTPS.
  const writeText = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", writeText);
  byId("copy-status").textContent = document.execCommand("copy") ? "Copied." : "This browser refused to copy.";
  document.removeEventListener("copy", writeText);
}

const form = document.querySelector("form");
for (const event of ["input", "change"]) form.addEventListener(event, updatePage);
form.addEventListener("reset", () => setTimeout(updatePage));
form.addEventListener("submit", (event) => event.preventDefault());
byId("copy").addEventListener("click", copyResult);
byId("print").addEventListener("click", () => window.print());
updatePage();
