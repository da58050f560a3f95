book: model
data: cohort.csv
outcome: y
id: id
predictors: all
keep: [crp, stage, smoker, flag]
ordinal: {stage: [I, II, III]}
recode: {smoker: {yes: [Y], no: [N]}}
derive: {crp: log(crp)}
settings: {budget: smoke}
