// Parses and validates the inputs, and computes the risk or a message for each input. No function here accesses the DOM.
const DECIMAL_NUMBER = /^[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,3})?$/i;
const AMBIGUOUS_COMMA = /^[+-]?[1-9]\d{0,2},\d{3}$/;

// Returns { value }, with a note if the text was reinterpreted, or { error }.
function parseNumber(rawValue) {
  const text = rawValue.normalize("NFKC").trim().replace(/^[−–]/, "-"), value = Number(text.replace(",", "."));
  if (AMBIGUOUS_COMMA.test(text)) return { error: `Type either ${text.replace(",", ".")} or ${text.replace(",", "")}.` };
  if (!DECIMAL_NUMBER.test(text) || !Number.isFinite(value)) return { error: `“${text}” is not a number.` };
  return { value, note: /[,e]/i.test(text) ? `Read as ${value}.` : "" };
}

// Returns { error }, { warning } or {}, for an input or a derived column.
function checkValue(column, value, subject) {
  if (Number.isNaN(value)) return {};
  if (column.levels?.length && !column.levels.some((level) => compareValues("==", level, value))) {
    return { error: `${subject} is a level that the model cannot score.` };
  }
  const exclusion = column.exclusions?.find(({ tree }) => evaluateNode(tree, new Map([[column.name, value]])) === 1);
  const eligibilityWarning = exclusion && { warning: `The study left out patients with such a value (${exclusion.text}), so the risk may not apply.` };
  if (!column.range) return eligibilityWarning ?? {};
  const isOutside = ([low, high]) => roundToPrecision(Number(value)) < low || roundToPrecision(Number(value)) > high;
  const range = `the range that the model has seen (${column.range.join(" to ")})`;
  if (column.codes.includes(value)) return { error: `${subject} looks like a code for unknown, outside ${range}.` };
  if (isOutside(column.limits)) return { error: `${subject} is too far outside ${range}. Check it and its unit.` };
  if (eligibilityWarning) return eligibilityWarning;
  return isOutside(column.range) ? { warning: `${subject} is outside ${range}. Check it and its unit: the risk may be wrong.` } : {};
}

// `rawValue` is the text of a field or the value of a <select>, or NaN for "not recorded".
function readInput(input, rawValue) {
  if (Number.isNaN(rawValue)) return { value: NaN, note: model.interval ? "Not recorded, so the interval allows for it." : "" };
  if (rawValue.trim() === "") return {};
  if (input.options.length) return { value: input.isNumber ? Number(rawValue) : rawValue };
  const parsed = parseNumber(rawValue);
  if (parsed.error) return parsed;
  const rules = model.formulas.filter(({ name, isRule }) => isRule && name === input.name);
  const recoded = evaluate(rules, [[input.name, parsed.value]]).get(input.name);
  if (Number.isNaN(recoded)) return { ...parsed, warning: `In this study ${parsed.value} means not recorded, so it counts as missing.` };
  const note = recoded === parsed.value ? parsed.note : `The study recodes ${parsed.value} as ${recoded}.`;
  return { ...parsed, note, ...checkValue(input, recoded, "This") };
}

// Returns { low, high, similarCount }, or null if the interval is not defined for `values`.
// `similarCount` is the effective sample size: the number of patients whose observed rate would be as precise.
function computeInterval(values, risk) {
  const { term, variance, columns, factor, quantile, patients } = model.interval;
  try {
    const cells = columns.map((tree) => evaluateNode(tree, values));
    const components = (factor[0] ?? []).map((_, index) => cells.reduce((sum, cell, row) => sum + cell * factor[row][index], 0));
    const margin = quantile * Math.sqrt(components.reduce((sum, component) => sum + component ** 2, evaluateNode(variance, values)));
    const ends = [-margin, margin].map((shift) => evaluateNode(model.interval.risk, new Map([[term, values.get(term) + shift]])));
    const low = Math.max(Math.min(...ends), 0), high = Math.min(Math.max(...ends), 1);
    const toLogOdds = (probability) => Math.log(Math.max(probability, 1e-12) / Math.max(1 - probability, 1e-12));
    const count = (2 * quantile / (toLogOdds(high) - toLogOdds(low))) ** 2 / (risk * (1 - risk));
    return Number.isNaN(low) ? null : { low, high, similarCount: Math.min(count, patients ?? Infinity) };
  } catch {
    return null;
  }
}

// Returns [time, risk] points from 0 to the last horizon. Between horizons, the cumulative hazard follows the baseline's.
function computeCurve(horizonRisks) {
  const baseline = new Map([[0, 0], ...model.baselineHazard]);
  const anchors = [[0, 0], ...model.horizons.map(({ time }, index) => [time, -Math.log1p(-Math.min(horizonRisks[index], 1 - 1e-12))])];
  return baseline.size === 1 ? [] : [...baseline].filter(([time]) => time <= anchors[anchors.length - 1][0]).map(([time, hazard]) => {
    const next = Math.max(1, anchors.findIndex(([end]) => end >= time)), [[start, low], [end, high]] = anchors.slice(next - 1, next + 1);
    const proportion = (hazard - baseline.get(start)) / (baseline.get(end) - baseline.get(start) || 1);
    return [time, -Math.expm1(-low - proportion * (high - low))];
  });
}

// Returns each input's reading, and either `risk` or `error`. `rawValuesByName` maps names to what `readInput` takes.
function assessPatient(rawValuesByName) {
  const readings = new Map(model.inputs.map((input) => [input.name, readInput(input, rawValuesByName.get(input.name))]));
  const rejection = { readings, error: "No risk until the marked values are corrected." };
  if ([...readings.values()].some((reading) => reading.error)) return rejection;
  const pending = model.inputs.filter((input) => readings.get(input.name).value === undefined).map((input) => input.label);
  if (pending.length) return { readings, error: pending.length > 3 ? `${pending.length} values to go.` : `Still needed: ${pending.join(", ")}.` };

  const inputValues = new Map([...readings].map(([name, reading]) => [name, reading.value])), values = new Map(inputValues);
  for (const formula of model.formulas) {
    let diagnostic;
    try {
      values.set(formula.name, evaluateNode(formula.tree, values));
      diagnostic = checkValue(formula, values.get(formula.name), formula.label);
    } catch (error) {
      diagnostic = { error: error.message };
    }
    for (const name of formula.inputs ?? []) readings.set(name, { ...diagnostic, ...readings.get(name) });
    if (diagnostic.error) return rejection;
  }
  const risk = Number(values.get(model.risk));
  if (Number.isNaN(risk) || model.used.filter((name) => Number.isNaN(values.get(name))).length > model.maxMissing) {
    return { readings, error: "Too much is not recorded for the model to give a risk." };
  }
  const horizonRisks = model.horizons.map(({ name }) => Number(values.get(name)));
  if (horizonRisks.some((value, index) => value < horizonRisks[index - 1] - 1e-9)) return { readings, error: "The equation gives a risk that falls with time." };
  if ([risk, ...horizonRisks].some((value) => value < 0 || value > 1)) return { readings, error: "The equation gives no risk between 0 and 100% for these values." };
  return { readings, inputValues, risk, horizonRisks, curve: computeCurve(horizonRisks), interval: model.interval && computeInterval(values, risk) };
}
