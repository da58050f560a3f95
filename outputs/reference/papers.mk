# How each reference paper is made. The Makefile at the top includes this.
PAPERS := lymphedema duke heart rotterdam gbsg synthesis
.PHONY: $(PAPERS:%=reference-%)
reference: $(PAPERS:%=reference-%)

# $(call keep,FOLDER,FILES) copies a paper with more of its files.
define keep
	rm -rf outputs/reference/$(@:reference-%=%) && mkdir outputs/reference/$(@:reference-%=%)
	cd $(1) && cp -R paper.html summary.json tables $(2) "$(CURDIR)/outputs/reference/$(@:reference-%=%)"
endef

reference-lymphedema: .venv/has-public
	$(BIN)/riskbook run lymphedema
	$(call keep,outputs/lymphedema,notebooks manuscript.docx)

reference-duke: data/cohorts/duke
	$(BIN)/riskbook run $</duke_alnm.yaml
	$(call keep,outputs/duke_alnm,)

reference-heart: data/cohorts/heart
	$(BIN)/riskbook run $</heart_four_centres.yaml --book model
	$(call keep,outputs/heart_four_centres,model manuscript.docx)

reference-rotterdam: data/cohorts/rotterdam
	$(BIN)/riskbook run $</rotterdam.yaml
	$(call keep,outputs/rotterdam,model)

reference-gbsg: data/cohorts/gbsg reference-rotterdam
	$(BIN)/riskbook validate outputs/rotterdam $</gbsg.yaml --out outputs/gbsg
	$(call keep,outputs/gbsg,)

# With the files of each run that the synthesis reads, so that a reader can pool them with their own.
reference-synthesis: $(POOLED:%=data/cohorts/%) synthesis
	$(call keep,outputs/synthesis,figures/forest_custom_best.png)
	cd outputs/synthesis && tar -cf - runs/*/*/summary.json runs/*/*/tables/claim*.csv runs/*/*/tables/test_performance.csv \
	  | tar -xf - -C ../reference/synthesis
