// Evaluates formulas for one patient, as riskbook.cohort.formula_evaluation does. A missing value is NaN and propagates.
const roundToPrecision = (x) => Number(x.toPrecision(13));
const OPERATIONS = {
  "+": (a, b) => a + b, "-": (a, b) => a - b, "*": (a, b) => a * b, "/": (a, b) => a / b, "**": Math.pow,
  "<": (a, b) => a < b, "<=": (a, b) => a <= b, ">": (a, b) => a > b, ">=": (a, b) => a >= b,
  "==": (a, b) => a === b, "!=": (a, b) => a !== b,
  log: Math.log, exp: Math.exp, sqrt: Math.sqrt, abs: Math.abs, min: Math.min, max: Math.max,
  logistic: (x) => 1 / (1 + Math.exp(-x)),
};

function applyOperation(operation, ...values) {
  if (values.some(Number.isNaN)) return NaN;
  const result = Number(OPERATIONS[operation](...values));
  if (!Number.isFinite(result)) throw new RangeError("The equation is not defined for these values.");
  return result;
}

function compareValues(operator, a, b) {
  const isText = (value) => typeof value === "string" && Number.isNaN(Number(value));
  const isLevelComparison = isText(a) || isText(b) || (typeof a === "string" && typeof b === "string");
  if ((operator === "==" || operator === "!=") && isLevelComparison) return applyOperation(operator, a, b);
  return applyOperation(operator, roundToPrecision(Number(a)), roundToPrecision(Number(b)));
}

// Three-valued logic: an operand equal to `shortCircuitValue` (0 for `and`, 1 for `or`) is the result, even if another is NaN.
function combineConditions(parts, evaluateCondition, shortCircuitValue) {
  let result = 1 - shortCircuitValue;
  for (const [index, part] of parts.entries()) {
    const value = evaluateCondition(part, index);
    if (value === shortCircuitValue) return shortCircuitValue;
    if (Number.isNaN(value)) result = NaN;
  }
  return result;
}

function evaluateNode(node, values) {
  const evaluateOperand = (part) => evaluateNode(part, values);
  const evaluateNumber = (part) => Number(evaluateOperand(part));
  const evaluateBoolean = (part) => Math.abs(Math.sign(evaluateNumber(part)));
  const [first, ...others] = node.parts;
  switch (node.kind) {
    case "number": return Number(node.text);
    case "level": return node.text || NaN;
    case "name": return values.get(node.text);
    case "negative": return -evaluateNumber(first);
    case "not": return 1 - evaluateBoolean(first);
    case "call": return node.text === "missing" ? Number(Number.isNaN(evaluateOperand(first))) : applyOperation(node.text, ...node.parts.map(evaluateNumber));
    case "arithmetic": return others.reduce((accumulator, part, index) => applyOperation(node.operators[index], accumulator, evaluateNumber(part)), evaluateNumber(first));
    case "if": {
      const condition = evaluateBoolean(others[0]);
      return Number.isNaN(condition) ? NaN : evaluateOperand(condition ? first : others[1]);
    }
    case "compare": {
      const operands = node.parts.map(evaluateOperand);
      return combineConditions(node.operators, (operator, index) => compareValues(operator, operands[index], operands[index + 1]), 0);
    }
    default: return combineConditions(node.parts, evaluateBoolean, Number(node.kind === "or"));
  }
}

function evaluate(formulas, inputs) {
  const values = new Map(inputs);
  for (const { name, tree } of formulas) values.set(name, evaluateNode(tree, values));
  return values;
}
