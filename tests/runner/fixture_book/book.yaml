# The `fixture_book` fixture installs this directory in place of the compendium.
kicker: A fixture book · {budget} budget
summary: [rows, events]
manuscript:
  methods:
    Analysis: [analysis]
  results:
    Sums: [results.sums, table sums]
