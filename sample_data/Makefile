# A batch job: factorize every matrix here, and check each result. Run it with `make -j`.
# Outputs appear whole or not at all, so an interrupted run is safe to repeat.

MMF ?= mmf
OUT ?= build
MATRICES = $(wildcard *.mtx *.npz *.h5)

all: $(MATRICES:%=$(OUT)/%.check.json)

$(OUT)/%.factors.h5: % | $(OUT)
	$(MMF) factorize $< --tol 0.1 --threads 1 -q -o $@ > /dev/null

$(OUT)/%.check.json: $(OUT)/%.factors.h5 %
	$(MMF) reconstruct $< --against $* --threads 1 -q --report $@ > /dev/null

$(OUT):
	mkdir -p $@

.PHONY: all
.SECONDARY:
