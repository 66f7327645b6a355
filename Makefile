PYTHON ?= python3
WORKERS ?= 3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: demo test lint servers stop-servers live faults

demo: .venv/.product
	$(BIN)/cellward demo

# Many tests wait for processes of their own, so there are more workers than cores, of a thread each.
test: .venv/.dev
	OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n $(WORKERS) --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs Java 17, Maven and apt, but not root: the servers are unpacked under build/servers.
servers: .venv/.product build/servers/.kafka build/servers/.influxdb build/servers/.alertmanager
	$(BIN)/python -m servers start

live: servers
	$(BIN)/python -m servers live

# Starts a broker and a database of its own. Needs Linux with user namespaces.
faults: .venv/.product build/servers/.kafka build/servers/.influxdb
	$(BIN)/python -m servers.faults $(FAULTS)

stop-servers:
	$(BIN)/python -m servers stop

build/servers/.kafka: servers/pom.xml
	rm -rf build/servers/kafka
	mvn -q -B -f $< org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies \
		-DincludeScope=runtime -DoutputDirectory="$(CURDIR)/build/servers/kafka"
	@touch $@

build/servers/.influxdb:
	mkdir -p $(@D)
	cd $(@D) && apt-get -qq download influxdb influxdb-client \
		&& for deb in influxdb*.deb; do dpkg -x $$deb influxdb && rm $$deb || exit; done
	@touch $@

build/servers/.alertmanager:
	mkdir -p $(@D)
	cd $(@D) && apt-get -qq download prometheus-alertmanager && dpkg -x prometheus-*.deb alertmanager && rm prometheus-*.deb
	@touch $@

# The checkers of deploy/. Their tests are skipped unless build/tools/bin is on the PATH.
build/tools:
	micromamba create -q -y -p "$(CURDIR)/$@" -c conda-forge docker-compose kubernetes-client
	cd $@ && apt-get -qq download prometheus && dpkg -x prometheus_*.deb . && mv usr/bin/promtool bin

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Cellward needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[dashboard]'
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[dev]'
	@touch $@ .venv/.product
