# `make help` lists the targets. Each does its own set-up.
# Paths reach the shell through the environment, so that they may hold any character.

PYTHON ?= python3
DB ?= cormel-db
CSV ?= import
CONF ?= conf/neo4j.conf

# The variables that each target takes. One that no target on the command line takes is refused.
takes.always := ARGS PYTHON BIN RUN INSTALLED DEV_INSTALLED SHELL
takes.help := DB CSV CONF
takes.demo := CONF
takes.demo-traces := CONF
takes.demo-tables := CONF
takes.import := INCIDENT EVENTS DB CONF FILTER REPLACE
takes.csv := INCIDENT EVENTS CSV FILTER
takes.report := INCIDENT EVENTS
takes.status := INCIDENT EVENTS DB $(if $(value INCIDENT)$(value EVENTS),REPLACE)
takes.stop := DB
GOALS := $(or $(MAKECMDGOALS),help)
GIVEN := $(foreach name,$(.VARIABLES),$(if $(filter command,$(origin $(name))),$(name)))
UNUSED := $(filter-out $(foreach goal,always $(GOALS),$(takes.$(goal))),$(GIVEN))
# Another make that runs this one hands down variables of its own.
$(if $(and $(UNUSED),$(filter 0,$(MAKELEVEL))),\
  $(error make $(GOALS) has no use for $(UNUSED) here; see make help))

CONF_IS_OURS := $(filter file,$(origin CONF))
DB_IS_OURS := $(filter file,$(origin DB))
# Make would read a dollar sign in a path as the start of a variable.
$(foreach name,INCIDENT EVENTS DB CSV CONF,$(eval override $(name) := $$(value $(name))))
export INCIDENT EVENTS DB CSV CONF

BIN := .venv/bin
RUN := $(BIN)/cormel-import
INSTALLED := .venv/installed
DEV_INSTALLED := .venv/dev-installed
lower = $(subst A,a,$(subst E,e,$(subst F,f,$(subst L,l,$(subst N,n,$(subst O,o,$(subst R,r,\
  $(subst S,s,$(subst T,t,$(subst U,u,$(subst Y,y,$(1))))))))))))
YES := 1 y yes true on
NO := 0 n no false off
# Whether the variable of this name says yes, in any letter case.
on = $(if $(filter-out $(YES) $(NO),$(call lower,$($(1))))$(word 2,$($(1))),$(error \
  $(1)=$($(1)) is neither yes nor no),$(filter $(YES),$(call lower,$($(1)))))
need = $(if $($(1)),,$(error Name it: make $@ $(1)=path))
# While our own file sets nothing, it must not displace the settings that a database already has.
is_blank = $(shell test -z "$$(grep -Ev '^[[:space:]]*(\#|$$)' conf/neo4j.conf)" && echo yes)
SETTINGS = $(if $(and $(CONF_IS_OURS),$(is_blank)),,--conf "$$CONF")
INPUT = "$$INCIDENT" $(if $(EVENTS),--events "$$EVENTS") $(if $(call on,FILTER),--filter-first)
# A --uri in ARGS takes the place of the default folder.
DATABASE = $(if $(and $(DB_IS_OURS),$(filter --uri --uri=%,$(ARGS))),,--db "$$DB")

.PHONY: help setup setup-dev demo demo-traces demo-tables import csv report status stop
.PHONY: test test-fast test-all test-podman generated bench bench-targets lint

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1|\2/p' Makefile | awk -F'|' '{printf "  %-13s %s\n", $$1, $$2}'
	@echo "Variables: DB=$$DB CSV=$$CSV CONF=$$CONF, and ARGS for further options."

setup: $(INSTALLED) ## Install the product into .venv

setup-dev: $(DEV_INSTALLED) ## Also install the tools for tests and linting

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[all]'
	$(BIN)/python -m compileall -q cormel_import
	@touch $@

$(DEV_INSTALLED): $(INSTALLED)
	$(BIN)/python -m pip install --quiet --editable '.[all,dev]'
	@touch $@

demo: setup ## Generate a synthetic incident, load it, show a query and write its report
	$(RUN) generate demo/incident
	$(RUN) load demo/incident --db demo/db --replace $(SETTINGS) $(ARGS)
	$(RUN) query --db demo/db "MATCH (t:Tsegment {TransactionStatus: 'KO'})-[:HAS_T]->(call) \
	  WHERE call.ReplyErrorCode > 0 RETURN call.Initiator, call.Destination, count(*) AS failures"
	$(RUN) report demo/incident --out demo/report.html

demo-traces: setup ## Generate synthetic OpenTelemetry traces, load them, show a query and write their report
	$(RUN) generate demo/traces --format otlp
	$(RUN) load demo/traces --db demo/traces-db --replace $(SETTINGS) $(ARGS)
	$(RUN) query --db demo/traces-db "MATCH (a:Service)-[c:CALLS]->(b) \
	  RETURN a.name AS caller, b.name AS service, c.calls AS calls, c.failed AS failed ORDER BY failed DESC"
	$(RUN) report demo/traces --out demo/traces.html

demo-tables: setup ## Generate a synthetic shop as CSVs, draft a mapping, load it and show a query
	$(RUN) tables generate demo/shop
	$(RUN) tables draft demo/shop --out demo/shop.yaml
	$(RUN) tables load demo/shop.yaml --db demo/shop-db --replace $(SETTINGS) $(ARGS)
	$(RUN) query --db demo/shop-db "MATCH (c:Customer)<-[:HAS_CUSTOMER]-(:Order)-[l:ORDER_LINES]->(p:Product) \
	  RETURN c.country AS country, round(sum(l.quantity * p.price)) AS spent ORDER BY spent DESC LIMIT 3"

import: setup ## Load INCIDENT=dir [EVENTS=file] [FILTER=1] [REPLACE=1]
	$(call need,INCIDENT)$(RUN) load $(INPUT) --db "$$DB" $(SETTINGS) \
	  $(if $(call on,REPLACE),--replace) $(ARGS)

csv: setup ## Only write the CSVs of INCIDENT=dir [EVENTS=file] [FILTER=1]
	$(call need,INCIDENT)$(RUN) build-csv $(INPUT) --out "$$CSV" $(ARGS)

report: setup ## Write report.html for INCIDENT=dir [EVENTS=file]; needs no database
	$(call need,INCIDENT)$(RUN) report "$$INCIDENT" $(if $(EVENTS),--events "$$EVENTS") $(ARGS)

status: setup ## Apply EVENTS=file, or the events of INCIDENT=dir; with neither, show the server
	$(RUN) $(if $(EVENTS)$(INCIDENT),apply-status "$${EVENTS:-$$INCIDENT}" \
	  $(if $(call on,REPLACE),--replace),db status) $(DATABASE) $(ARGS)

stop: setup ## Stop the server
	$(RUN) db stop --db "$$DB" $(ARGS)

test: setup-dev ## Run the tests that need only Python, with a real Neo4j
	$(BIN)/pytest -n 3 -m 'not extended' $(ARGS)

test-fast: setup-dev ## Run those of them that start no server
	$(BIN)/pytest -n 2 -m 'not server and not extended' $(ARGS)

test-all: setup-dev ## Run every test, also the long ones and those that need other programs
	$(BIN)/pytest -n 3 $(ARGS)

test-podman: setup-dev ## Run the Docker runtime's tests on rootless Podman, with no image to pull
	$(BIN)/python scripts/with_podman.py $(BIN)/pytest tests/neo4j/runtime -k docker $(ARGS)

generated: setup-dev ## Rewrite the command reference and the stub, after a change to an option
	$(BIN)/python scripts/command_reference.py
	$(BIN)/python scripts/generate_stub.py

bench: setup-dev ## Compare our speed with other ways to load; writes bench/
	$(BIN)/python -m pip install --quiet --editable '.[bench]'
	$(BIN)/python scripts/bench.py $(ARGS)
	$(BIN)/python scripts/bench_tables.py

bench-targets: setup-dev ## Time every input form against its target, in about an hour
	$(BIN)/python scripts/bench_targets.py $(ARGS)

lint: setup-dev ## Run ruff, mypy and the check of the layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
