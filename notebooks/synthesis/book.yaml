# Whether a finding holds across cohorts and seeds. docs/architecture.md explains each key.
kicker: A synthesis of runs · riskbook · {budget} budget
runs_last: ["00"]
summary: [cohorts, runs, claims]
